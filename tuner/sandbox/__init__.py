"""Isolated processes for code that a model wrote."""
