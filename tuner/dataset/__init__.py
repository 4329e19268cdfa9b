"""The cases: their store, their splits, and the files that they are imported from."""
