"""Searches for the cheapest or fastest system that scores as well as the one in place."""
