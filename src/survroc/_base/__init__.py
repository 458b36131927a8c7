"""Plumbing that knows no statistics: types, limits, threads and file output."""
