"""Running one system on one case."""
