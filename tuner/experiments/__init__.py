"""Studies of conditions by seeds by frames, beside the working system."""
