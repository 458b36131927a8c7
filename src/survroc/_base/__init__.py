"""Plumbing that knows no statistics: types, limits, threads and file output."""

# The command sets this before it imports any kernel. `compiled.py` says what it changes.
one_off_process = False
