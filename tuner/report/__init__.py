"""Views of results and events, for terminals and beyond."""
