"""Polars and fastexcel print Rust's account of a damaged file, ahead of the error that we word."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

_STDERR = 2


@contextmanager
def muted_readers() -> Iterator[None]:
    """Drop what compiled code writes to standard error. Python's notes and progress still show."""
    if sys.stderr is None:  # Closed, as by `2>&-`.
        yield
        return
    with (
        open(os.dup(_STDERR), "w", 1, sys.stderr.encoding, sys.stderr.errors) as real,
        open(os.devnull, "wb") as nowhere,
        redirect_stderr(real if sys.stderr is sys.__stderr__ else sys.stderr),
    ):
        os.dup2(nowhere.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(real.fileno(), _STDERR)
