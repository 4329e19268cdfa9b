"""Other processes: isolated ones for code that a model wrote, and plain ones for the user's own programs."""
