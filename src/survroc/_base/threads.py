"""A thread pool with progress. Kernels release the GIL, so threads run them side by side."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from numbers import Integral
from queue import SimpleQueue
from typing import TypeVar

from survroc._base import limits

T = TypeVar("T")
R = TypeVar("R")

_QUIET_SECONDS, _REDRAW_SECONDS, _LOG_SECONDS = 2.0, 0.2, 60.0
_POOL_NAME = "survroc"
# Held by the one run that shows its progress, so that the runs nested in it show none.
_showing = threading.Lock()


def check_n_jobs(n_jobs: int | None) -> None:
    # NumPy counts a timedelta as Integral, but does not let it serve as an index.
    whole = isinstance(n_jobs, Integral) and hasattr(n_jobs, "__index__")
    if n_jobs is not None and (not whole or n_jobs == 0):
        raise ValueError(
            f"`n_jobs` must be a whole number other than 0, got {n_jobs!r}. "
            "Use 1 for one thread, or None for every core."
        )
    limits.THREADS.check(n_jobs or 1)


def thread_count(n_jobs: int | None) -> int:
    """Every core by default, but one inside a worker, whose siblings use the other cores."""
    if n_jobs is None and _inside_worker():
        return 1
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) + 1 + (n_jobs or -1))


def _inside_worker() -> bool:
    if threading.current_thread().name.startswith(_POOL_NAME):
        return True
    joblib = sys.modules.get("joblib")
    return joblib is not None and bool(joblib.parallel.get_active_backend()[0].nesting_level)


def thread_map(
    function: Callable[[T], R], items: Sequence[T], threads: int, label: str | None = None
) -> list[R]:
    """Apply `function` to each item, in order. With a `label`, long runs show progress."""
    if len(items) == 1:
        return [function(items[0])]
    if threads == 1:
        return list(with_progress(map(function, items), len(items), label))
    waiting, results = deque(range(len(items))), dict[int, R]()
    finished: SimpleQueue[BaseException | None] = SimpleQueue()

    def work() -> None:
        with suppress(IndexError):  # Nothing is left waiting.
            while True:
                place = waiting.popleft()
                try:
                    results[place] = function(items[place])
                    finished.put(None)
                except BaseException as error:
                    finished.put(error)

    # One task for each thread, not for each item: Ctrl-C during a `submit` can leave the pool's
    # own lock held, and the pool then never ends.
    with ThreadPoolExecutor(threads, thread_name_prefix=_POOL_NAME) as pool:
        try:
            for _ in range(min(threads, len(items))):
                pool.submit(work)
            for error in with_progress((finished.get() for _ in items), len(items), label):
                if error is not None:
                    raise error
        finally:
            waiting.clear()  # So that Ctrl-C returns as soon as the running items end.
    return [results[place] for place in range(len(items))]


def with_progress(results: Iterable[R], total: int, label: str | None) -> Iterator[R]:
    """Pass results through. A long run shows a bar, or a line each minute in a log."""
    if not label or _inside_worker() or not _showing.acquire(blocking=False):
        yield from results
        return
    done, finished = 0, threading.Event()

    # On a thread of its own, as the first result alone can take minutes.
    def watch() -> None:
        if finished.wait(_QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import Progress

        console = Console(stderr=True)
        if console.is_terminal or console.is_jupyter:
            with Progress(console=console, transient=True, auto_refresh=False) as bar:
                task = bar.add_task(label, total=total, completed=done)
                while not finished.wait(_REDRAW_SECONDS):
                    bar.update(task, completed=done, refresh=True)
        while not finished.wait(_LOG_SECONDS):
            print(f"{label}: {done:,} of {total:,}", file=sys.stderr)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        for result in results:
            done += 1
            yield result
    finally:
        _showing.release()
        finished.set()
        watcher.join()
