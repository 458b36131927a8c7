"""The AUC, its error and a test for every column of a wide matrix."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import Options, prepare
from survroc._base.limits import Limit
from survroc._base.threads import with_progress
from survroc._data import columns
from survroc._data.surv import as_surv
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._io.markers import distinct_names
from survroc._measures.auc import Auc
from survroc._results.definitions import Definitions, define
from survroc._results.estimates import Estimates
from survroc._workflows.scan import dispatch, significance
from survroc._workflows.scan.sources import Source, is_dask, open_source
from survroc._workflows.scan.task import Rows, Scanner

SCAN_CELLS = Limit(
    50_000_000, "markers × horizons in a scan", "Use fewer horizons, or scan the markers in parts."
)

# A block is some tens of milliseconds of work: enough to send, and soon done after Ctrl-C.
_VALUES_PER_BLOCK = 524_288
_HORIZONS_PER_PASS = 4
_REFITS_PER_BLOCK = 32


def scan(
    surv: Any, X: Any, times: Any, *, names: Any = None, **options: Unpack[Options]
) -> Estimates:
    """The time-dependent AUC of every column of `X`, with errors, p-values and q-values.

    Each column's estimate, error and limits are those of `auc` on that column alone. Columns are
    read in blocks, so `X` need not fit in memory. Blocks run on threads, or on the backend chosen
    with `joblib.parallel_config`.

    Parameters
    ----------
    surv : Surv or scikit-survival array
    X : matrix, frame, dict or path
        A row for each subject and a column for each marker: a NumPy array (memory-mapped too), a
        pandas, Polars or Arrow frame, a dict of columns, a SciPy sparse matrix, a Dask array, or
        the path of a Parquet file.
    times : number or sequence
    names : sequence, optional
        The markers' names. By default the columns' own, or else their positions.
    **options
        Those of `auc`. With `inference=None` there are no p-values either.

    Returns
    -------
    Estimates
        `p_value` is two-sided, from a permutation test that stays valid in the far tail with ties
        and few cases. `q_value` is Benjamini and Hochberg's, within each horizon. A constant,
        incomplete or non-numeric column has a note, and neither value.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> found = sr.scan(y, gbsg["age", "nodes", "pgr"], times=730)
    >>> found.estimate.round(3).ravel(), (found.q_value < 0.01).ravel()
    (array([0.466, 0.676, 0.309]), array([False,  True,  True]))
    """
    surv = as_surv(surv)
    # Whatever does not depend on the marker is checked, fitted and described once, on a stand-in.
    stand_in = {"each marker": np.random.default_rng(0).random(len(surv))}
    template = prepare(surv, stand_in, times, **options)
    study = template.study
    surv._origin.check_order(X, "X")
    source = open_source(X, len(surv))
    SCAN_CELLS.check(source.count * len(study.times))
    labels = _names(names, source)
    counted = Analysis(study, None, n_jobs=template.n_jobs).run(Auc())

    rows = _scan_blocks(template, source, labels, on_dask=is_dask(X))
    estimate, se, lower, upper, p = rows.numbers
    return Estimates(
        Auc.label,
        labels,
        study.times,
        estimate,
        se,
        lower,
        upper,
        counted.n_cases,
        counted.n_controls,
        rows.note,
        _definitions(template),
        p,
        significance.benjamini_hochberg(p),
        _chance=Auc.chance,
    )


def _scan_blocks(template: Analysis, source: Source, names: Sequence[str], on_dask: bool) -> Rows:
    width, study = _block_width(template), template.study
    blocks = ((names[at : at + width], b) for at, b in source.blocks(width, study.cohort.size))
    run = dispatch.on_dask if on_dask else dispatch.on_joblib
    results = run(Scanner(template), blocks, template.n_jobs)
    rows = Rows.empty(source.count, len(study.times))
    for k, part in enumerate(with_progress(results, -(-source.count // width), "Markers")):
        rows.put(slice(k * width, (k + 1) * width), part)
    return rows


def _block_width(template: Analysis) -> int:
    study, inference = template.study, template.inference
    runs = inference.replicates if isinstance(inference, Bootstrap) else 1
    if study.censoring_uses_scores:
        return max(1, min(_REFITS_PER_BLOCK // runs, _VALUES_PER_BLOCK // study.cohort.size))
    passes = -(-len(study.times) // _HORIZONS_PER_PASS)
    return max(1, _VALUES_PER_BLOCK // (study.cohort.size * passes * runs))


def _names(names: Any, source: Source) -> tuple[str, ...]:
    if names is None and source.names is None:
        return tuple(map(str, range(source.count)))
    if names is None:
        return distinct_names(source.names or ())
    if isinstance(names, str) or not hasattr(names, "__len__"):
        raise TypeError(f"`names` must be a list with a name for each marker, got {names!r:.80}.")
    if len(names) != source.count:
        raise ValueError(
            f"`names` has {len(names):,} values, but `X` has {source.count:,} columns. "
            "Pass one name for each column, in the same order."
        )
    return distinct_names([str(name) for name in columns.as_array(names, "names").tolist()])


def _definitions(template: Analysis) -> Definitions:
    definitions = define(template)
    if template.inference is None:
        return definitions
    test = significance.describe(template.study)
    return replace(definitions, inference=f"{definitions.inference}; {test}")
