"""tuner beside gepa and a single rewrite, with one real analyst, on three tasks made of public rows."""
