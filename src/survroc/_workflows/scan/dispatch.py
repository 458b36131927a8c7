"""Blocks go to threads, processes or a cluster, and their results come back in order."""

import sys
from collections.abc import Iterator, Sequence
from importlib import import_module
from itertools import islice

import joblib

from survroc._base.threads import thread_count
from survroc._workflows.scan.sources import Block
from survroc._workflows.scan.task import Rows, Scanner, Task

Blocks = Iterator[tuple[Sequence[str], Block]]

_BLOCKS_PER_DASK_THREAD = 4


def on_joblib(scanner: Scanner, blocks: Blocks, n_jobs: int | None) -> Iterator[Rows]:
    """Threads, unless the caller chose a backend. Blocks are read only as workers come free."""
    configured = joblib.parallel.get_active_backend()[1]
    parallel = joblib.Parallel(
        n_jobs or configured or thread_count(None),
        prefer="threads",
        return_as="generator",
        batch_size=1,
        max_nbytes=None,
    )
    yield from parallel(joblib.delayed(Task(scanner, *each))() for each in blocks)


def on_dask(scanner: Scanner, blocks: Blocks, n_jobs: int | None) -> Iterator[Rows]:
    """Slices of a Dask array are scanned by Dask's scheduler, where their chunks are.

    Given every slice at once, Dask would hold all chunks that span many columns. So go in waves.
    """
    dask = import_module("dask")
    threads = thread_count(n_jobs)
    wave = _BLOCKS_PER_DASK_THREAD * max(threads, _cluster_threads())
    run = dask.delayed(Scanner.__call__)
    shared = dask.delayed(scanner, traverse=False)
    while tasks := [run(shared, *each) for each in islice(blocks, wave)]:
        yield from dask.compute(*tasks, num_workers=threads)


def _cluster_threads() -> int:
    if "distributed" not in sys.modules:
        return 0
    try:
        return int(sum(sys.modules["distributed"].get_client().nthreads().values()))
    except ValueError:  # There is no client.
        return 0
