"""Coverage-guided fuzzing of tuner's own parsers. A target is a module with `SEEDS`, `WORDS` and `check(data)`."""
