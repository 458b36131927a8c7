"""survroc beside other tools. Every row first checks that both computed the same thing."""

import os
import sys
import tempfile
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import fast_cindex
import numpy as np
from sksurv import metrics, util
from survival.validation import cumulative_dynamic_auc

import survroc as sr
from benchmarks.cohorts import simulate
from benchmarks.timing import fastest, run

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
COMMAND = Path(sys.executable).with_name("survroc")
# The peers merge times or scores that are within 1e-8 or so, and large samples have some.
SAME = 1e-6

SKSURV_SCRIPT = """
import sys, pandas
from sksurv.metrics import cumulative_dynamic_auc
from sksurv.util import Surv
lung = pandas.read_csv(sys.argv[1])
y = Surv.from_arrays(lung["status"] == 2, lung["time"])
print(*cumulative_dynamic_auc(y, y, lung["age"], [180, 365, 540])[0])
"""


class Row(NamedTuple):
    work: str
    peer: str
    target: float | None
    seconds: float
    peer_seconds: float
    difference: float

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def compare(work, peer, target, ours, theirs, tolerance=SAME):
    times, results = fastest(ours, theirs)
    return _row(work, peer, target, times, results, tolerance)


def compare_with_r(work, peer, target, ours, task, columns, horizons=()):
    with tempfile.NamedTemporaryFile() as file:
        np.array(columns, float).tofile(file.name)
        script = Path(__file__).with_name("peers.R")
        printed = run(RSCRIPT, script, task, file.name, len(columns), *horizons).split()
    theirs = np.array(printed, float)
    (seconds,), (result,) = fastest(ours)
    return _row(work, peer, target, (seconds, theirs[0]), (result, theirs[1:]), SAME)


def _row(work, peer, target, times, results, tolerance):
    difference = float(np.abs(np.ravel(results[0]) - np.ravel(results[1])).max())
    if not difference <= tolerance:
        raise AssertionError(f"{work}: survroc and {peer} differ by {difference:g}")
    return Row(work, peer, target, *times, difference)


def rust(time, event, score, horizons):
    return cumulative_dynamic_auc(time, event.astype(np.int32), score, horizons).auc


def bare_auc(size, count, target, tied=False):
    c = simulate(size, tied)
    horizons = c.horizons(count)
    return compare(
        f"AUC, {size:,} × {count:,}{', tied' * tied}",
        "Rust",
        target,
        lambda: sr.time_dependent_auc(c.surv, c.score, horizons),
        lambda: rust(c.time, c.event, c.score, horizons),
    )


def auc_rows():
    yield bare_auc(1_000, 3, 2)
    yield bare_auc(10_000, 10, 5)
    yield bare_auc(100_000, 10, 3)
    yield bare_auc(1_000_000, 3, 5)
    yield bare_auc(1_000_000, 3, 5, tied=True)
    yield bare_auc(1_000_000, 100, 75)
    yield bare_auc(100_000, 1_000, 400)
    c = simulate(100_000)
    y, horizons = util.Surv.from_arrays(c.event, c.time), c.horizons(10)
    yield compare(
        "AUC, 100,000 × 10",
        "scikit-survival",
        5,
        lambda: sr.time_dependent_auc(c.surv, c.score, horizons),
        lambda: metrics.cumulative_dynamic_auc(y, y, c.score, horizons)[0],
    )


def error_rows():
    large, c = simulate(1_000_000), simulate(10_000)
    horizons = c.horizons(3)

    def with_errors():
        return sr.auc(large.surv, large.score, horizons).estimate

    def rust_without_errors():
        return rust(large.time, large.event, large.score, horizons)

    work = "AUC with errors, 1,000,000 × 3"
    yield compare(work, "Rust, no errors", 3, with_errors, rust_without_errors)
    columns = [large.time, large.event, large.score]
    yield compare_with_r(work, "R Score", 100, with_errors, "score_km", columns, horizons)
    yield compare_with_r(
        "AUC with Cox weights and errors, 10,000 × 3",
        "R Score",
        1000,
        lambda: sr.auc(c.surv, c.score, horizons, censoring=sr.CoxCensoring()).estimate,
        "score_cox",
        [c.time, c.event, c.score],
        horizons,
    )


def loop_rows():
    c, small = simulate(10_000), simulate(1_000)
    horizons = c.horizons(3)

    def rust_bootstrap():
        draws = np.random.default_rng(0).integers(10_000, size=(1000, 10_000))
        values = [rust(c.time[i], c.event[i], c.score[i], horizons) for i in draws]
        return np.std(values, axis=0, ddof=1)

    yield compare(
        "1,000 bootstrap replicates, 10,000 × 3",
        "loop over Rust",
        10,
        lambda: sr.auc(c.surv, c.score, horizons, inference=sr.Bootstrap(1000)).se,
        rust_bootstrap,
        tolerance=1e-3,  # The errors come from different resamples.
    )
    markers = np.random.default_rng(0).normal(size=(1_000, 20_000))
    yield compare(
        "Scan with errors, 20,000 markers × 1,000 × 3",
        "loop over Rust",
        10,
        lambda: sr.scan(small.surv, markers, horizons).estimate,
        lambda: [rust(small.time, small.event, marker, horizons) for marker in markers.T],
    )


def companion_rows():
    c = simulate(1_000_000)
    yield compare(
        "Harrell's C, no errors, 1,000,000",
        "fast-cindex",
        3,
        lambda: sr.concordance(c.surv, c.score, method="harrell", inference=None).estimate,
        lambda: 1 - fast_cindex.cindex(c.time, c.score, c.event),
    )
    yield compare_with_r(
        "Uno's C with errors, 1,000,000",
        "R concordance",
        15,
        lambda: sr.concordance(c.surv, c.score, tau=3).estimate,
        "uno",
        [c.time, c.event, c.score],
        [3],
    )
    horizons, y = c.horizons(10), util.Surv.from_arrays(c.event, c.time)
    risk = c.risk(horizons)
    survival = 1 - risk
    yield compare(
        "Brier with errors, 1,000,000 × 10",
        "scikit-survival, no errors",
        5,
        lambda: sr.brier(c.surv, risk, horizons).estimate,
        lambda: metrics.brier_score(y, y, survival, horizons)[1],
    )


def cox_rows():
    c = simulate(100_000)
    x = np.column_stack([c.score, np.random.default_rng(0).normal(size=(100_000, 9))])
    yield compare_with_r(
        "CoxPH, 100,000 × 10 covariates",
        "R coxph",
        2,
        lambda: sr.CoxPH().fit(c.surv, x).coefficients,
        "coxph",
        [c.time, c.event, *x.T],
    )


def command_rows():
    lung = files("survroc._data.datasets") / "lung.csv"
    options = "--time time --event status --event-value 2 --score age --at 180,365,540 --format csv"

    def ours():
        rows = run(COMMAND, "auc", lung, *options.split()).splitlines()[1:]
        return [float(row.split(",")[2]) for row in rows]

    yield compare(
        "survroc auc on lung, whole process",
        "scikit-survival script",
        1.5,
        ours,
        lambda: np.array(run(sys.executable, "-c", SKSURV_SCRIPT, lung).split(), float),
        tolerance=1e-3,  # scikit-survival weights a case by 1 / G(U), and lung has tied times.
    )


GROUPS = (auc_rows, error_rows, loop_rows, companion_rows, cox_rows, command_rows)
