"""tuner beside its peers, on the same work in one run. `make bench` runs it, and docs/benchmarks.md has results."""
