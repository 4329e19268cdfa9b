"""The user's own application as the target: run on a copy, with its model calls going through tuner."""
