"""survroc beside other tools. Every row first checks that both computed the same thing."""

import csv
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
from benchmarks.cohorts import MARKERS, simulate
from benchmarks.timing import fastest, run

RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
COMMAND = Path(sys.executable).with_name("survroc")
# The peers merge times or scores that are within 1e-8 or so, and large samples have some.
SAME = 1e-6
# The peers have marginal weights. Censoring is independent here, so ours differ only by chance.
MARGINAL, BY_CHANCE = {"censoring": sr.KaplanMeier()}, 0.04
MODELS = {"": ({}, BY_CHANCE), ", marginal": (MARGINAL, SAME)}

LUNG = files("survroc._data.datasets") / "lung.csv"
_OPTIONS = "--time time --event status --event-value 2 --score age --at 180,365,540 --format csv"
ON_LUNG = LUNG, *_OPTIONS.split()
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
    seconds: float
    peer_seconds: float

    @property
    def ratio(self):
        return self.peer_seconds / self.seconds


def compare(work, peer, ours, theirs, tolerance=SAME, **timing):
    times, results = fastest(ours, theirs, **timing)
    return _row(work, peer, times, results, tolerance)


def compare_with_r(work, peer, ours, task, columns, horizons=(), tolerance=SAME):
    with tempfile.NamedTemporaryFile() as file:
        np.array(columns, float).tofile(file.name)
        script = Path(__file__).with_name("peers.R")
        printed = run(RSCRIPT, script, task, file.name, len(columns), *horizons).split()
    theirs = np.array(printed, float)
    (seconds,), (result,) = fastest(ours)
    return _row(work, peer, (seconds, theirs[0]), (result, theirs[1:]), tolerance)


def _row(work, peer, times, results, tolerance):
    difference = float(np.abs(np.ravel(results[0]) - np.ravel(results[1])).max())
    if not difference <= tolerance:
        raise AssertionError(f"{work}: survroc and {peer} differ by {difference:g}")
    return Row(work, peer, *times)


def rust(time, event, score, horizons):
    return cumulative_dynamic_auc(time, event.astype(np.int32), score, horizons).auc


def bare_auc(size, count, tied=False):
    c = simulate(size, tied)
    horizons = c.horizons(count)
    return compare(
        f"`time_dependent_auc`, {size:,} × {count:,}{', tied' * tied}",
        "Rust",
        lambda: sr.time_dependent_auc(c.surv, c.score, horizons),
        lambda: rust(c.time, c.event, c.score, horizons),
    )


def auc_rows():
    yield bare_auc(1_000, 3)
    yield bare_auc(100_000, 10)
    yield bare_auc(1_000_000, 3)
    yield bare_auc(1_000_000, 3, tied=True)
    yield bare_auc(1_000_000, 100)
    yield bare_auc(100_000, 1_000)
    c = simulate(100_000)
    y, horizons = util.Surv.from_arrays(c.event, c.time), c.horizons(10)
    yield compare(
        "`time_dependent_auc`, 100,000 × 10",
        "scikit-survival",
        lambda: sr.time_dependent_auc(c.surv, c.score, horizons),
        lambda: metrics.cumulative_dynamic_auc(y, y, c.score, horizons)[0],
    )


def full_auc(work, size, count, tolerance, **options):
    c = simulate(size)
    horizons = c.horizons(count)
    return compare(
        work,
        "Rust",
        lambda: sr.auc(c.surv, c.score, horizons, **options).estimate,
        lambda: rust(c.time, c.event, c.score, horizons),
        tolerance,
    )


def error_rows():
    yield full_auc("`auc`, no errors, 1,000,000 × 100", 1_000_000, 100, BY_CHANCE, inference=None)
    for model, (options, tolerance) in MODELS.items():
        yield full_auc(f"`auc`, 1,000,000 × 3{model}", 1_000_000, 3, tolerance, **options)
    large, c = simulate(1_000_000), simulate(10_000)
    horizons = c.horizons(3)
    yield compare_with_r(
        "`auc`, 1,000,000 × 3, marginal",
        "R Score",
        lambda: sr.auc(large.surv, large.score, horizons, **MARGINAL).estimate,
        "score_km",
        [large.time, large.event, large.score],
        horizons,
    )
    cox = sr.CoxCensoring(c.score, include_scores=False)
    yield compare_with_r(
        "`auc`, 10,000 × 3, Cox weights",
        "R Score",
        lambda: sr.auc(c.surv, c.score, horizons, censoring=cox).estimate,
        "score_cox",
        [c.time, c.event, c.score],
        horizons,
    )
    medium, landmarks = simulate(100_000), np.arange(10) / 10
    yield compare_with_r(
        "`auc` at ten landmarks, 100,000",
        "R Score loop",
        lambda: sr.auc(medium.surv, medium.score, 0.5, landmarks=sr.Landmarks(landmarks)).estimate,
        "landmarks",
        [medium.time, medium.event, medium.score],
        landmarks,
        BY_CHANCE,
    )


def bootstrap_rows():
    c = simulate(10_000)
    horizons = c.horizons(3)

    def rust_bootstrap():
        draws = np.random.default_rng(0).integers(10_000, size=(1000, 10_000))
        values = [rust(c.time[i], c.event[i], c.score[i], horizons) for i in draws]
        return np.std(values, axis=0, ddof=1)

    yield compare(
        "1,000 bootstrap replicates, 10,000 × 3",
        "Rust loop",
        lambda: sr.auc(c.surv, c.score, horizons, inference=sr.Bootstrap(1000)).se,
        rust_bootstrap,
        tolerance=1e-3,  # The errors come from different resamples.
    )


def scan_rows():
    c = simulate(1_000)
    horizons = c.horizons(3)
    for kind, make in MARKERS.items():
        markers = make(c, np.random.default_rng(0), (1_000, 20_000))
        yield compare(
            f"`scan`, 1,000 × 3, {kind}",
            "Rust loop",
            lambda markers=markers: sr.scan(c.surv, markers, horizons).estimate,
            lambda markers=markers: [rust(c.time, c.event, each, horizons) for each in markers.T],
            tolerance=2 * BY_CHANCE,  # The largest of 60,000 differences.
        )


def cox_scan_rows():
    c, rng = simulate(1_000), np.random.default_rng(0)
    adjust = np.column_stack([c.score, rng.normal(size=(1_000, 3))])
    markers, share = MARKERS["rounded"](c, rng, (1_000, 20_000)), 20

    def ours():
        found = sr.scan(c.surv, markers, measure="hazard_ratio", adjust=adjust)
        return np.log(found.estimate[::share])

    columns = [c.time, c.event, *adjust.T, *markers.T[::share]]
    row = compare_with_r("Cox `scan`, 1,000, 4 covariates", "R coxph loop", ours, "scan", columns)
    yield row._replace(peer_seconds=share * row.peer_seconds)


def companion_rows():
    c = simulate(1_000_000)
    yield compare(
        "Harrell's C, no errors, 1,000,000",
        "fast-cindex",
        lambda: sr.concordance(c.surv, c.score, method="harrell", inference=None).estimate,
        lambda: 1 - fast_cindex.cindex(c.time, c.score, c.event),
    )
    strata = {"censoring": sr.KaplanMeier(np.arange(1_000_000) % 3)}
    for model, (options, tolerance) in (MODELS | {", 3 strata": (strata, BY_CHANCE)}).items():
        yield compare_with_r(
            f"Uno's C, 1,000,000{model}",
            "R concordance",
            lambda options=options: sr.concordance(c.surv, c.score, tau=3, **options).estimate,
            "uno",
            [c.time, c.event, c.score],
            [3],
            tolerance,
        )
    horizons, y = c.horizons(10), util.Surv.from_arrays(c.event, c.time)
    risk = c.risk(horizons)
    survival = 1 - risk
    for model, (options, tolerance) in MODELS.items():
        yield compare(
            f"`brier`, 1,000,000 × 10{model}",
            "scikit-survival",
            lambda options=options: sr.brier(c.surv, risk, horizons, **options).estimate,
            lambda: metrics.brier_score(y, y, survival, horizons)[1],
            tolerance,
        )


def cox_rows():
    c = simulate(100_000)
    x = np.column_stack([c.score, np.random.default_rng(0).normal(size=(100_000, 9))])
    yield compare_with_r(
        "`CoxPH`, 100,000 × 10 covariates",
        "R coxph",
        lambda: sr.CoxPH().fit(c.surv, x).coefficients,
        "coxph",
        [c.time, c.event, *x.T],
    )


def command_rows():
    def ours():
        rows = csv.DictReader(run(COMMAND, "auc", *ON_LUNG).splitlines())
        return [float(row["estimate"]) for row in rows]

    yield compare(
        "`survroc auc` on lung",
        "scikit-survival",
        ours,
        lambda: np.array(run(sys.executable, "-c", SKSURV_SCRIPT, LUNG).split(), float),
        tolerance=BY_CHANCE,
        seconds=4,
    )


GROUPS = (auc_rows, error_rows, bootstrap_rows, scan_rows, cox_scan_rows, companion_rows, cox_rows)
GROUPS += (command_rows,)
