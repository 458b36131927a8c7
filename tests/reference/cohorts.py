"""The cohorts named in frozen.json, built as freeze.R builds them."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
DATASETS = HERE.parents[1] / "src" / "survroc" / "_data" / "datasets"
col = pl.col


def frozen():
    """The contents of frozen.json."""
    return json.loads((HERE / "frozen.json").read_text())


@cache
def load(name):
    """A cohort as a dict of NumPy columns, with `status` coded 0, 1, 2."""
    frame = _BUILDERS[name.removesuffix("_shifted")]()
    shift = 0.25 if name.endswith("_shifted") else 0.0
    frame = frame.with_columns(
        time=col("time") + shift * (col("status") == 0), status=col("status").cast(pl.Int64)
    )
    return {column.name: column.to_numpy() for column in frame}


def design_matrix(cohort, names):
    """Numeric columns as they are, and text as indicators of all but the first sorted level."""
    columns = []
    for values in (cohort[name] for name in names):
        is_text = values.dtype == object
        columns += [values == level for level in np.unique(values)[1:]] if is_text else [values]
    return np.column_stack(columns).astype(float)


def _read(path):
    return pl.read_csv(path, infer_schema_length=None)


def _lung():
    return _read(DATASETS / "lung.csv").with_columns(
        status=col("status") == 2,
        lp=0.0170453318 * col("age") - 0.5132185171 * col("sex"),
        risk_a=col("age") / 128,
        risk_b=0.75 - col("sex") / 4,
        weight=0.5 + col("age") % 4 / 2,
    )


def _gbsg():
    return _read(DATASETS / "gbsg.csv").with_columns(
        time=col("rfstime"),
        risk_a=col("nodes") / (col("nodes") + 5),
        risk_b=col("size") / 128,
        grade_label=pl.format("g{}", col("grade")),
        weight=0.5 + col("age") % 4 / 2,
    )


def _mgus2():
    progressed = col("pstat") == 1
    return (
        _read(DATASETS / "mgus2.csv")
        .drop_nulls("mspike")
        .with_columns(
            time=pl.when(progressed).then("ptime").otherwise("futime"),
            status=pl.when(progressed).then(1).otherwise(2 * col("death")),
            risk_a=col("mspike") / 16,
            risk_b=col("age") / 1024,
        )
    )


_BUILDERS = {
    "untied": lambda: _read(HERE / "simulated.csv").with_columns(status=col("status") != 0),
    "untied_competing": lambda: _read(HERE / "simulated.csv"),
    "lung": _lung,
    "gbsg": _gbsg,
    "mgus2": _mgus2,
}
