"""Scans in other processes, on a cluster, and of files larger than memory allows."""

import os
import subprocess
import sys
from pathlib import Path

import dask.array as da
import joblib
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from scipy import sparse

import survroc as sr
from survroc._workflows.scan import scan as scan_module
from survroc._workflows.scan import scanner
from tests.workflows.scan.test_scan import TIMES, N, Y, assert_same

X = np.random.default_rng(1).poisson(2, (N, 240))


@pytest.fixture
def expected(monkeypatch):
    found = sr.scan(Y, X, TIMES)
    monkeypatch.setattr(scan_module, "_VALUES_PER_BLOCK", 20 * N)
    return found


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    # Even without a dashboard the scheduler serves HTTP, by default on a port that may be taken.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, scheduler_kwargs=http, **settings)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


class DieOnce(WorkerPlugin):
    """Ends one worker's process abruptly, as it starts on its second block."""

    def __init__(self, flag):
        self.flag, self.started = flag, 0

    def transition(self, key, start, finish, **_):
        self.started += finish == "executing"
        if self.started == 2:
            try:
                self.flag.touch(exist_ok=False)
            except FileExistsError:
                return
            os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
def test_processes_give_the_same_result(expected, backend):
    with joblib.parallel_config(backend=backend, n_jobs=2):
        assert_same(sr.scan(Y, X, TIMES), expected)


def test_a_dask_array_is_scanned_on_the_cluster_and_never_gathered(client, expected):
    caller = os.getpid()

    def away_from_the_caller(chunk):
        assert os.getpid() != caller
        return chunk

    lazy = da.from_array(X, chunks=(50, 70)).map_blocks(away_from_the_caller, meta=X[:0, :0])
    with client.as_current():
        assert_same(sr.scan(Y, lazy, TIMES), expected)
        assert_same(sr.scan(Y, client.persist(lazy), TIMES), expected)


def test_a_dask_array_of_unknown_shape_is_refused():
    lazy = da.from_array(X)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        sr.scan(Y, lazy[:, lazy.sum(axis=0) > 0], TIMES)


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_a_cluster_gives_the_same_result_though_a_worker_is_lost(client, expected, wrap, tmp_path):
    client.wait_for_workers(2)
    client.register_plugin(DieOnce(tmp_path / "died"), name="die once")
    with client.as_current(), joblib.parallel_config(backend="dask"):
        assert_same(sr.scan(Y, wrap(X), TIMES), expected)
    assert (tmp_path / "died").exists()


def test_a_sparse_matrix_is_made_dense_only_a_block_at_a_time(expected, monkeypatch):
    blocks, as_rows = [], scanner.as_rows
    monkeypatch.setattr(scanner, "as_rows", lambda block: blocks.append(block) or as_rows(block))
    assert_same(sr.scan(Y, sparse.csr_array(X), TIMES), expected)
    assert len(blocks) >= 12
    assert all(sparse.issparse(block) and block.shape[1] <= 20 for block in blocks)


def test_hazard_ratios_are_the_same_on_a_cluster(client, monkeypatch):
    options = {"measure": "hazard_ratio", "adjust": X[:, :2], "by": np.arange(N) % 2}
    monkeypatch.setattr(scan_module, "_VALUES_PER_BLOCK", 20 * N)
    with client.as_current():
        found = sr.scan(Y, da.from_array(X[:, :40]), **options)
    assert_same(found, sr.scan(Y, X[:, :40], **options))


SUBJECTS, MARKERS, CAP = 24_000, 4_000, 250e6
# The cap is on the growth of resident memory, mapped pages included, once the code is loaded.
MEASURE = """
import re, sys, numpy as np, survroc as sr
from pathlib import Path

def memory(field):
    return 1024 * int(re.search(field + r":\\s+(\\d+)", Path("/proc/self/status").read_text())[1])

path, subjects = sys.argv[1], int(sys.argv[2])
y = sr.Surv.right(np.arange(subjects), np.arange(subjects) % 3 > 0)
sr.scan(y, np.arange(subjects), subjects / 2)
before = memory("VmRSS")
X = np.load(path, mmap_mode="r") if path.endswith(".npy") else path
found = sr.scan(y, X, subjects / 2, n_jobs=2)
print(np.isfinite(found.p_value).sum(), memory("VmHWM") - before)
"""


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads Linux's memory figures")
@pytest.mark.parametrize("name", ["x.npy", "x.parquet"])
def test_a_file_three_times_the_cap_is_scanned_under_it(name, tmp_path):
    column, path = np.random.default_rng(0).normal(size=SUBJECTS), tmp_path / name
    if name == "x.npy":
        np.lib.format.open_memmap(path, "w+", float, (SUBJECTS, MARKERS))[:] = column[:, None]
    else:
        frame = pl.DataFrame(dict.fromkeys(map(str, range(MARKERS)), pl.Series(column)))
        frame.write_parquet(path, compression="uncompressed", row_group_size=SUBJECTS)
    size = path.stat().st_size
    command = [sys.executable, "-c", MEASURE, path, str(SUBJECTS)]
    done = subprocess.run(command, capture_output=True, text=True)
    path.unlink()
    assert done.returncode == 0, done.stderr
    tested, growth = map(int, done.stdout.split())
    assert tested == MARKERS
    assert growth < CAP < size / 3
