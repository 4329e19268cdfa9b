"""Serves the providers' APIs to applications: passes a request on as it is, or translates it for another API.

`chat`, `responses`, `anthropic` and `gemini` each hold one API as a server needs it; `apis.Dialect` lists what that is.
"""
