"""The wait for a first answer, and jobs that must not grow faster than they need to."""

import sys
import tempfile
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd

import survroc as sr
from benchmarks.cohorts import simulate
from benchmarks.peers import BY_CHANCE, COMMAND
from benchmarks.timing import duration, fastest, figure, first_run, megabytes, peak_memory, run

GBSG = files("survroc._data.datasets") / "gbsg.csv"
_SECONDS_EACH = 6

_READ = """
import sys, pandas
data, times = pandas.read_csv(sys.argv[1]), [730, 1826]
X = data[["age", "nodes", "grade", "pgr"]]
"""
OURS = f"""{_READ}
import survroc as sr
y = sr.Surv.right(data["rfstime"], data["status"])
model = sr.CoxPH().fit(y, X)
score, curves = model.predict(X), sr.predict(model, X)
results = sr.auc(y, score, times), sr.concordance(y, score, tau=1826), sr.brier(y, curves, times)
print(*(value for each in results for value in each.estimate.ravel()))
"""
THEIRS = f"""{_READ}
from sksurv import linear_model, metrics, util
y = util.Surv.from_arrays(data["status"] == 1, data["rfstime"])
model = linear_model.CoxPHSurvivalAnalysis().fit(X, y)
score, survival = model.predict(X), [f(times) for f in model.predict_survival_function(X)]
print(*metrics.cumulative_dynamic_auc(y, y, score, times)[0])
print(metrics.concordance_index_ipcw(y, y, score, tau=1826)[0])
print(*metrics.brier_score(y, y, survival, times)[1])
"""


def _larger_gbsg(path, size):
    """Resampled, with ages and times jittered so that the copies do not tie."""
    data, rng = (
        pd.read_csv(GBSG).sample(size, replace=True, random_state=0),
        np.random.default_rng(0),
    )
    data["age"] += rng.normal(size=size)
    data["rfstime"] += rng.integers(30, size=size)
    data.to_csv(path)
    return path


def start_rows():
    yield ["Work", "Beside", "Time", "Ratio", "Target"]
    with tempfile.TemporaryDirectory() as folder:
        larger = _larger_gbsg(Path(folder) / "larger.csv", 10_000)
        for name, file, target in ("gbsg", GBSG, 2), ("10,000", larger, 1):
            scripts = [partial(first_run, sys.executable, "-c", s, file) for s in (OURS, THEIRS)]
            scripts[1]()  # So that Python has its bytecode.
            (own, peer), printed = fastest(*scripts, seconds=_SECONDS_EACH)
            ours, theirs = (np.array(each.split(), float) for each in printed)
            np.testing.assert_allclose(ours, theirs, atol=BY_CHANCE)
            ratio = f"{figure(peer / own)}x as fast"
            yield [f"Script on {name}", "scikit-survival", duration(own), ratio, f"≥ {target}x"]
        demos = partial(run, COMMAND, "demo", cwd=folder), partial(first_run, COMMAND, "demo")
        (later, first), _ = fastest(*demos, seconds=_SECONDS_EACH)
        ratio = f"{figure(first / later)}x as long"
        yield ["First `survroc demo`", "Later runs", duration(first), ratio, "≤ 1.3x"]


def _split_groups():
    """Censoring follows the second score, so each score's groups are split by the other."""
    c = simulate(1_000_000)
    other = c.score + c.covariate
    leaves = np.random.default_rng(0).exponential(np.exp(-other))
    surv = sr.Surv.right(np.minimum(c.time, leaves), c.event & (c.time < leaves))
    auc = partial(sr.auc, surv, {"score": c.score, "other": other}, c.horizons(3))
    times, (split, unsplit) = fastest(auc, partial(auc, censoring=sr.ByScore()._alone()))
    assert split.definitions.censoring != unsplit.definitions.censoring
    return times


def _competing_risks(size):
    c = simulate(size)
    surv = sr.Surv.competing(c.time, c.event * (1 + (c.covariate > 0.5)), cause=1)
    return partial(sr.CoxPH().fit(surv, c.score).predict, c.score, type="risk", times=0.5)


def growth_rows():
    yield ["Work", "Beside", "Cost", "Ratio", "Target"]
    own, base = _split_groups()
    work = "Two scores with split groups, 1,000,000 × 3"
    yield [work, "Unsplit", duration(own), f"{figure(own / base)}x", "≤ 2x"]

    (base, own), _ = fastest(_competing_risks(20_000), _competing_risks(200_000))
    work = "`CoxPH` competing risks, 200,000 × 1"
    yield [work, "20,000", duration(own), f"{figure(own / base)}x", "≤ 20x"]

    c = simulate(500_000)
    for function, values in (sr.risk_groups, c.score), (sr.calibration, c.risk(0.5)):
        one, many = (
            partial(function, c.surv, values, 0.5, landmarks=sr.Landmarks(at))
            for at in ([0], np.arange(100) / 100)
        )
        one()  # Compiling takes memory too.
        base, own = peak_memory(one), peak_memory(many)
        work = f"`{function.__name__}`, 500,000, 100 landmarks"
        yield [work, "One", megabytes(own), f"{figure(own / base)}x", "≤ 3x"]
