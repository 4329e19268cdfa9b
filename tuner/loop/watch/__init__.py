"""Unattended runs: what a run tells of itself as it goes, and what is made of its death."""
