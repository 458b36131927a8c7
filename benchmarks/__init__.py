"""Timings beside the peers. `python -m benchmarks` rewrites docs/benchmark.md and its plot."""
