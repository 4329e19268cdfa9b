"""One file for each comparison. It has `run(bench)`, which yields `Table`s, and is found by being here."""
