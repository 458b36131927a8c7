"""Every public function and command, by size and by interface, against the cost of two sorts."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import survroc as sr
from benchmarks.cohorts import simulate
from benchmarks.peers import COMMAND
from benchmarks.timing import duration, fastest, figure, run

SIZES = (200, 10_000, 100_000, 1_000_000)
TIMES = [0.2, 0.5, 1.0]
GRID = np.linspace(0.1, 1.2, 100)
_SECONDS_EACH = 0.4


def _columns(c):
    return {"time": c.time, "event": c.event, "score": c.score, "covariate": c.covariate}


def _two(c):
    return {"score": c.score, "covariate": c.covariate}


def _competing(c):
    return sr.Surv.competing(c.time, c.event * (1 + (c.covariate > 0.5)), cause=1)


def _sites(c):
    return np.arange(len(c.time)) % 20


def _late(c):
    return sr.Surv.right(c.time, c.event, entry=c.time * (c.covariate > 0) / 3)


def _curves(c):
    grid = np.geomspace(0.02, 30, 10)
    return sr.Curves(grid, risk=c.risk(grid))


def _curve(c):
    return sr.roc(c.surv, c.score, 0.5)


def _report(c):
    with tempfile.TemporaryDirectory() as folder:
        report = sr.evaluate(_columns(c), time="time", event="event", scores=["score"], times=TIMES)
        report.save(Path(folder) / "report.html")


FEATURES = {
    "`time_dependent_auc`": lambda c: sr.time_dependent_auc(c.surv, c.score, TIMES),
    "`integrated_auc`, 100 horizons": lambda c: sr.integrated_auc(c.surv, c.score, GRID),
    "`auc`": lambda c: sr.auc(c.surv, c.score, TIMES),
    "`auc`, Cox weights": lambda c: sr.auc(
        c.surv, c.score, TIMES, censoring=sr.CoxCensoring(c.covariate)
    ),
    "`auc`, competing risks": lambda c: sr.auc(_competing(c), c.score, TIMES),
    "`auc`, incident, 100 horizons": lambda c: sr.auc(c.surv, c.score, GRID, cases=sr.Incident()),
    "`auc`, 5 folds": lambda c: sr.auc(c.surv, c.score, TIMES, folds=np.arange(len(c.time)) % 5),
    "`auc`, within 20 strata": lambda c: sr.auc(c.surv, c.score, TIMES, within=_sites(c)),
    "`auc`, by 20 groups, and `meta_analysis`": lambda c: sr.auc(
        c.surv, c.score, TIMES, by=_sites(c)
    ).meta_analysis(),
    "`auc`, delayed entry": lambda c: sr.auc(_late(c), c.score, TIMES),
    "`auc`, 5 landmarks, and `band`": lambda c: sr.auc(
        c.surv, c.score, 0.5, landmarks=sr.Landmarks(GRID[::20])
    ).band(),
    "`auc`, 5 imputations": lambda c: sr.pool_imputations(
        [sr.auc(c.surv, c.score + k * c.covariate / 10, TIMES) for k in range(5)]
    ),
    "`auc`, 100 replicates": lambda c: sr.auc(c.surv, c.score, TIMES, inference=sr.Bootstrap(100)),
    "`contrasts`": lambda c: sr.auc(c.surv, _two(c), TIMES).contrasts(),
    "`band`": lambda c: sr.auc(c.surv, c.score, TIMES).band(),
    "`roc`": _curve,
    "`roc` and `at`": lambda c: _curve(c).at(0),
    "`roc` and its `band`": lambda c: _curve(c).band(),
    "`roc` and `cutoff`, 200 replicates": lambda c: _curve(c).cutoff(),
    "`partial_auc`": lambda c: sr.partial_auc(c.surv, c.score, TIMES),
    "`average_precision`": lambda c: sr.average_precision(c.surv, c.score, TIMES),
    "`concordance`": lambda c: sr.concordance(c.surv, c.score),
    "`brier` and `ipa`": lambda c: sr.brier(c.surv, c.risk(TIMES), TIMES).ipa(),
    "`calibration`": lambda c: sr.calibration(c.surv, c.risk(0.5), 0.5),
    "`net_benefit`, 99 thresholds": lambda c: sr.net_benefit(c.surv, c.risk(0.5), 0.5),
    "`d_calibration`, a grid of 10": lambda c: sr.d_calibration(c.surv, _curves(c)),
    "`risk_groups`": lambda c: sr.risk_groups(c.surv, c.score, TIMES),
    "`diagnose`": lambda c: sr.diagnose(c.surv, c.score, TIMES),
    "`CoxPH`, 2 covariates": lambda c: sr.CoxPH().fit(c.surv, _two(c)),
    "`scan`, 2 markers": lambda c: sr.scan(c.surv, _two(c), TIMES),
    "`cross_validate`, `CoxPH`": lambda c: sr.cross_validate(sr.CoxPH(), _two(c), c.surv, TIMES),
    "`evaluate` and `save`": _report,
}


def _seconds(*functions):
    return fastest(*functions, seconds=_SECONDS_EACH)[0]


def feature_rows():
    yield ["Feature", "200", "10,000", "1,000,000", "Tied", "÷ floor", "Growth"]
    *smaller, large = (simulate(size) for size in SIZES)
    cohorts = (*smaller, large, simulate(SIZES[-1], tied=True))
    for name, feature in {"The floor: two `np.argsort`": lambda c: c.floor(), **FEATURES}.items():
        feature(cohorts[0])  # Compiling is timed elsewhere.
        calls = [lambda c=c, feature=feature: feature(c) for c in cohorts]
        tiny, small, medium, full, tied, floor = _seconds(*calls, large.floor)
        times = map(duration, (tiny, small, full, tied))
        yield [name, *times, figure(full / floor), figure(full / medium)]


def interface_rows():
    yield ["Interface", "200", "10,000", "1,000,000", "Tied"]
    cohorts = [*(simulate(size) for size in (200, 10_000, 10**6)), simulate(10**6, tied=True)]

    def auc(frame):
        return sr.auc(sr.Surv.right(frame["time"], frame["event"]), frame["score"], TIMES)

    for name, build in {"NumPy": dict, "pandas": pd.DataFrame, "Polars": pl.DataFrame}.items():
        calls = [lambda frame=build(_columns(c)): auc(frame) for c in cohorts]  # noqa: B008
        yield [f"`auc` from {name}", *map(duration, _seconds(*calls))]
    with tempfile.TemporaryDirectory() as folder:
        yield from _command_rows(cohorts, Path(folder))


def _command_rows(cohorts, folder):
    for k, c in enumerate(cohorts):
        frame = pl.DataFrame(_columns(c)).with_row_index("id")
        frame.write_csv(folder / f"{k}.csv")
        frame.write_parquet(folder / f"{k}.parquet")
        frame.select("id", "score", "covariate").write_parquet(folder / f"{k}.markers")
    commands = {
        "`survroc auc`, CSV": "auc {}.csv --score score --at 0.2,0.5,1",
        "`survroc auc`, Parquet": "auc {}.parquet --score score --at 0.2,0.5,1",
        "`survroc roc`, CSV": "roc {}.csv --score score --at 0.5 --format csv",
        "`survroc diagnose`, CSV": "diagnose {}.csv --score score --at 0.2,0.5,1",
        "`survroc scan`, 2 markers": "scan {0}.csv {0}.markers --id id --at 0.2,0.5,1",
        "`survroc report`, CSV": "report {0}.csv --score score --at 0.2,0.5,1 -o {0}.html",
    }
    for name, command in commands.items():
        lines = [f"{command} --time time --event event".format(k) for k in range(len(cohorts))]
        calls = [lambda line=line: run(COMMAND, *line.split(), cwd=folder) for line in lines]
        yield [name, *map(duration, _seconds(*calls))]
