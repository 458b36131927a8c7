"""Plumbing that knows no statistics: types, limits, threads, kernels and messages."""
