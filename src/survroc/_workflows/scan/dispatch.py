"""Blocks go to threads, processes or a cluster, and their results come back in order."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import islice

import joblib

from survroc._base.threads import thread_count
from survroc._workflows.scan.methods import Scanned
from survroc._workflows.scan.readers import Block
from survroc._workflows.scan.scanner import Scanner

_WAVE_PER_WORKER = 4


@dataclass(frozen=True, eq=False)
class _Task:
    scanner: Scanner
    block: Block

    def __call__(self) -> Scanned:
        return self.scanner(self.block)


def on_joblib(scanner: Scanner, blocks: Iterator[Block], n_jobs: int | None) -> Iterator[Scanned]:
    """Threads, unless the caller chose a backend. Blocks are read only as workers come free."""
    backend, configured = joblib.parallel.get_active_backend()
    streams = backend.supports_return_generator
    parallel = joblib.Parallel(
        n_jobs or configured or thread_count(None),
        prefer="threads",
        return_as="generator" if streams else "list",
        batch_size=1,
        max_nbytes=None,
    )
    # joblib would scatter a large argument to one Dask worker, and lose it with that worker. A task
    # without arguments stays with the scheduler, which can run it again elsewhere.
    yield from parallel(joblib.delayed(_Task(scanner, each))() for each in blocks)


def on_dask(scanner: Scanner, blocks: Iterator[Block], n_jobs: int | None) -> Iterator[Scanned]:
    """Slices of a Dask array are scanned by Dask's scheduler, where their chunks are.

    Given every slice at once, Dask would hold all chunks that span many columns. So go in waves.
    """
    dask = import_module("dask")
    threads = thread_count(n_jobs)
    wave = _WAVE_PER_WORKER * max(threads, _cluster_threads())
    run = dask.delayed(Scanner.__call__)
    shared = dask.delayed(scanner, traverse=False)
    while tasks := [run(shared, each) for each in islice(blocks, wave)]:
        yield from dask.compute(*tasks, num_workers=threads)


def _cluster_threads() -> int:
    if "distributed" not in sys.modules:
        return 0
    try:
        return int(sum(sys.modules["distributed"].get_client().nthreads().values()))
    except ValueError:  # There is no client.
        return 0
