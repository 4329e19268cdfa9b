"""Running many cases, paired statistics, and the gate."""
