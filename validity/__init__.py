"""Bias and coverage against known truths. `python -m validity` rewrites docs/validity.md."""
