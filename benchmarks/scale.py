"""Work beside the least that it needs, memory, accuracy at scale, and the cost of starting."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import survroc as sr
from benchmarks.cohorts import MARKERS, simulate
from benchmarks.peers import COMMAND, MARGINAL
from benchmarks.timing import duration, fastest, figure, first_run, megabytes, peak_memory, run

LARGE = """
import numpy as np, survroc as sr
time, event, score = np.random.default_rng(0).random((3, 100_000))
sr.auc(sr.Surv.right(time, event < 0.6), score, 0.5)
"""
BARE_SCAN = """
import sys, polars as pl, survroc as sr
outcomes = pl.read_csv("outcomes.csv")
markers = pl.read_csv("markers.tsv", separator="\\t")[:, 1:].to_numpy()
y = sr.Surv.right(outcomes["time"], outcomes["event"])
sr.scan(y, markers.T if sys.argv[1] == "rows" else markers, [0.2, 0.5, 1])
"""


def _late_horizon_difference():
    c = simulate(10_000_000)
    horizons = [*c.horizons(99), np.sort(c.time)[-20]]
    swept = sr.time_dependent_auc(c.surv, c.score, horizons)[-1]
    return abs(swept - sr.auc(c.surv, c.score, horizons[-1], **MARGINAL).estimate.item())


def _ratio(work, floor, ours, least, **timing):
    (own, lower), _ = fastest(ours, least, **timing)
    return [work, floor, duration(own), f"{figure(own / lower)}x"]


def ratio_rows():
    yield ["Work", "Beside", "Time", "As long"]
    c = simulate(1_000_000)
    auc = partial(sr.auc, c.surv, c.score, c.horizons(3))
    bare = partial(sr.time_dependent_auc, *auc.args)
    yield _ratio("`time_dependent_auc`", "Two sorts", bare, c.floor)
    many = np.arange(1_000_000) % 1000
    designs = {"folds": many, "within": many, "by": many, "censoring": sr.ByScore(many)}
    for name, value in designs.items():
        yield _ratio(f"`auc`, 1,000 levels of `{name}`", "None", partial(auc, **{name: value}), auc)

    c, grid = simulate(100_000), np.linspace(0.02, 2, 100)
    shape = np.exp(0.3 * c.covariate)[:, None]  # So that the curves cross.
    curves = sr.Curves(grid, risk=-np.expm1(-np.exp(c.score)[:, None] * grid**shape))
    by_time = curves.risk.T.copy()
    antolini = partial(sr.concordance, c.surv, curves, method="antolini")
    yield _ratio("Antolini's C, 100,000 × 100", "Its 100 sorts", antolini, by_time.argsort)
    yield from _scan_command_rows()


def _scan_command_rows():
    c = simulate(1_000)
    markers = MARKERS["rounded"](c, np.random.default_rng(0), (1_000, 20_000))
    ids, genes = [f"s{i}" for i in range(1_000)], [f"g{j}" for j in range(20_000)]
    layouts = {
        "rows": pl.DataFrame(markers.T, ids, orient="row").insert_column(
            0, pl.Series("gene", genes)
        ),
        "columns": pl.DataFrame(markers, genes, orient="row").insert_column(
            0, pl.Series("id", ids)
        ),
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pl.DataFrame({"id": ids, "time": c.time, "event": c.event}).write_csv(
            folder / "outcomes.csv"
        )
        options = "--id id --time time --event event --at 0.2,0.5,1"
        for layout, frame in layouts.items():
            frame.write_csv(folder / "markers.tsv", separator="\t")
            command = COMMAND, "scan", "outcomes.csv", "markers.tsv", *options.split()
            yield _ratio(
                f"`survroc scan`, markers in {layout}",
                "Polars and `scan`",
                partial(run, *command, cwd=folder),
                partial(run, sys.executable, "-c", BARE_SCAN, layout, cwd=folder),
                seconds=4,
            )


def scale_rows():
    yield ["Measure", "Result"]
    c = simulate(1_000_000)
    cox = sr.CoxCensoring(np.random.default_rng(0).normal(size=(1_000_000, 3)))
    models = {"the default": None, "Kaplan–Meier": sr.KaplanMeier(), "Cox on 4 columns": cox}
    for name, model in models.items():
        auc = partial(sr.auc, c.surv, c.score, censoring=model)
        auc(c.horizons(1))  # Compiling takes memory too.
        peak = peak_memory(partial(auc, c.horizons(100)))
        yield [f"Memory for `auc`, 1,000,000 × 100, {name}", megabytes(peak)]
    difference = f"{_late_horizon_difference():.0e}"
    yield ["Sweep minus direct sum, 10,000,000 subjects, 19 controls", difference]
    starts = {
        "`survroc --help`": partial(run, COMMAND, "--help"),
        "First `auc` on 100,000, with compiling": partial(first_run, sys.executable, "-c", LARGE),
    }
    for name, seconds in zip(starts, fastest(*starts.values())[0], strict=True):
        yield [name, duration(seconds)]
