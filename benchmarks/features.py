"""Every public function and command, by size and by interface, against the cost of two sorts."""

import tempfile
from functools import partial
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
WIDTHS = {"auc": 0.1, "slope": 0.3}
GRID = np.linspace(0.1, 1.2, 100)
_ROUNDS, _SECONDS_EACH = 2, 0.1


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


def _two_risks(c):
    return {"old": c.risk(0.5) ** np.exp(c.covariate / 2), "new": c.risk(0.5)}


def _equation(c):
    return sr.Curves.from_baseline(c.score, TIMES, np.exp(-np.array(TIMES)))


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
    "`auc`, `ByScore` with a covariate": lambda c: sr.auc(
        c.surv, c.score, TIMES, censoring=sr.ByScore(covariates=c.covariate)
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
    "`roc`, 3 horizons": lambda c: sr.roc(c.surv, c.score, TIMES),
    "`roc` and `at`": lambda c: _curve(c).at(0),
    "`roc` and its `band`": lambda c: _curve(c).band(),
    "`roc` and `cutoff`, 200 replicates": lambda c: _curve(c).cutoff(),
    "`partial_auc`": lambda c: sr.partial_auc(c.surv, c.score, TIMES),
    "`average_precision`": lambda c: sr.average_precision(c.surv, c.score, TIMES),
    "`concordance`": lambda c: sr.concordance(c.surv, c.score),
    "`brier` and `ipa`": lambda c: sr.brier(c.surv, c.risk(TIMES), TIMES).ipa(),
    "`calibration`": lambda c: sr.calibration(c.surv, c.risk(0.5), 0.5),
    "`brier` of `Curves.from_baseline`": lambda c: sr.brier(c.surv, _equation(c), TIMES),
    "`recalibrate`": lambda c: sr.recalibrate(c.surv, c.risk(0.5), 0.5),
    "`reclassification`": lambda c: sr.reclassification(c.surv, _two_risks(c), 0.5),
    "`reclassification`, 2 cuts": lambda c: sr.reclassification(
        c.surv, _two_risks(c), 0.5, cuts=[0.2, 0.5]
    ),
    "`sample_size`": lambda c: sr.sample_size(c.risk(0.5), censored=0.2, widths=WIDTHS),
    "`net_benefit`, 99 thresholds": lambda c: sr.net_benefit(c.surv, c.risk(0.5), 0.5),
    "`d_calibration`, a grid of 10": lambda c: sr.d_calibration(c.surv, _curves(c)),
    "`risk_groups`": lambda c: sr.risk_groups(c.surv, c.score, TIMES),
    "`risk_groups`, searched cut": lambda c: sr.risk_groups(c.surv, c.score, TIMES, cuts="best"),
    "`diagnose`": lambda c: sr.diagnose(c.surv, c.score, TIMES),
    "`CoxPH`, 2 covariates": lambda c: sr.CoxPH().fit(c.surv, _two(c)),
    "`scan`, 2 markers": lambda c: sr.scan(c.surv, _two(c), TIMES),
    "`scan`, Cox, 2 markers": lambda c: sr.scan(
        c.surv, _two(c), measure="hazard_ratio", adjust=_sites(c)
    ),
    "`fit` and `predict`": lambda c: sr.predict(sr.fit(sr.CoxPH(), _two(c), c.surv), _two(c)),
    "`cross_validate`, `CoxPH`": lambda c: sr.cross_validate(sr.CoxPH(), _two(c), c.surv, TIMES),
    "`evaluate` and `save`": _report,
}
# These refit a model many times, so they stop at 10,000 subjects.
REFITS = {
    "`cross_validate`, 20 permutations": {"permutations": 20},
    "`cross_validate`, Harrell's correction": {
        "bootstrap": sr.Bootstrap(20),
        "correction": "harrell",
    },
}


def _seconds(*functions):
    # One slow call fills a round, and may be the one that waits for fresh memory.
    return np.min([fastest(*functions, seconds=_SECONDS_EACH)[0] for _ in range(_ROUNDS)], axis=0)


def feature_rows():
    yield ["Feature", "200", "10,000", "1,000,000", "Tied", "÷ floor", "Growth"]
    tiny, small, medium, large = (simulate(size) for size in SIZES)
    # The first has a call to spare, which compiles the loops for long arrays.
    cohorts = medium, tiny, small, large, simulate(SIZES[-1], tied=True)
    for name, feature in {"The floor: two `np.argsort`": lambda c: c.floor(), **FEATURES}.items():
        feature(tiny)
        tenth, *times, floor = _seconds(*(partial(feature, c) for c in cohorts), large.floor)
        yield [name, *map(duration, times), figure(times[2] / floor), figure(times[2] / tenth)]
    for name, options in REFITS.items():
        refit = partial(sr.cross_validate, sr.CoxPH(), times=TIMES, **options)
        times = _seconds(*(partial(refit, _two(c), c.surv) for c in (tiny, small)))
        yield [name, *map(duration, times), "", "", "", ""]
    yield from ([*row, "", ""] for row in _interface_rows())


def _interface_rows():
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
        frame.select("id", "time", "event").write_csv(folder / f"{k}.outcomes")
        frame.select("id", "score", "covariate").write_parquet(folder / f"{k}.markers")
    commands = {
        "`survroc auc`, CSV": "auc {}.csv --score score --at 0.2,0.5,1",
        "`survroc auc`, Parquet": "auc {}.parquet --score score --at 0.2,0.5,1",
        "`survroc auc`, joined": "auc {0}.outcomes {0}.markers --id id --score score --at 1",
        "`survroc roc`, CSV": "roc {}.csv --score score --at 0.5 --format csv",
        "`survroc diagnose`, CSV": "diagnose {}.csv --score score --at 0.2,0.5,1",
        "`survroc scan`, 2 markers": "scan {0}.csv {0}.markers --id id --at 0.2,0.5,1",
        "`survroc report`, CSV": "report {0}.csv --score score --at 0.2,0.5,1 -o {0}.html",
    }
    for name, command in commands.items():
        lines = [f"{command} --time time --event event".format(k) for k in range(len(cohorts))]
        calls = [lambda line=line: run(COMMAND, *line.split(), cwd=folder) for line in lines]
        calls[2]()  # Large cohorts need compiled code.
        yield [name, *map(duration, _seconds(*calls))]
