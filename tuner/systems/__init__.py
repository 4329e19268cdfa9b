"""Versions: snapshots of the working files, their history, and the evidence about them."""
