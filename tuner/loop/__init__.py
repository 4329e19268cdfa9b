"""Rounds, steps and retry: the work behind each command."""
