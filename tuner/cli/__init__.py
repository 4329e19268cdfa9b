"""The command line: parse arguments, call the library, show the result."""
