"""Cases that are episodes: a repo to mend, a user's own environment, or an OpenEnv server."""
