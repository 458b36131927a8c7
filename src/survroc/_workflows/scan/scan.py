"""The AUC, concordance or hazard ratio, its error and a test for every column of a wide matrix."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from survroc._api.prepare import NO_SCORES, Options, analyse, prepare, specify
from survroc._base.limits import Limit
from survroc._base.messages import Message, bad_value
from survroc._base.threads import thread_count, with_progress
from survroc._data import columns
from survroc._data.covariates import Encoding
from survroc._data.factor import Factor, crossed
from survroc._data.surv import as_surv
from survroc._hazards.censoring import Unweighted
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap
from survroc._io.markers import distinct_names
from survroc._measures.auc import Auc
from survroc._measures.concordance import Concordance
from survroc._weights.cases import Incident, UpToTau, require_cumulative
from survroc._workflows.scan.hazard_ratio import ByCox
from survroc._workflows.scan.rank_test import ByRanks, well_followed
from survroc._workflows.scan.readers import MarkerReader, open_markers
from survroc._workflows.scan.result import ScanEstimates, ScanLedger, p_and_q
from survroc._workflows.scan.scanner import Method, Scanned, Scanner, on_dask, on_joblib

SCAN_CELLS = Limit(
    50_000_000, "markers × horizons in a scan", "Use fewer horizons, or scan the markers in parts."
)

# A block is a fraction of a second's work: enough to send, and soon done after Ctrl-C.
_VALUES_PER_BLOCK = 3_500_000
_MOST_SPLITS, _BLOCKS_PER_READ = 16, 4
_HORIZONS_PER_PASS = 4
_REFITS_PER_BLOCK = 32
_NOT_FOR_COX = (
    "A hazard ratio comes from a Cox model, which has no use for this {name:argument}. "
    "Leave it out."
)


def scan(
    surv: Any,
    X: Any,
    times: Any = None,
    *,
    measure: str = "auc",
    tau: Any = None,
    adjust: Any = None,
    drop_missing: bool = False,
    names: Any = None,
    **options: Unpack[Options],
) -> ScanEstimates:
    """The AUC, concordance or adjusted hazard ratio of every column of `X`, with a test of each.

    Each column's estimate and limits are those of `auc`, `concordance` or `CoxPH` on that column.
    Columns are read in blocks, so `X` need not fit in memory. Blocks run on threads, or on the
    backend chosen with `joblib.parallel_config`.

    The AUC and concordance get a weighted log-rank test of the marker's ranks, which stays valid
    with ties, few cases, and censoring that depends on the marker. A hazard ratio gets the
    likelihood-ratio test or, with weights or clusters, a robust one.

    Parameters
    ----------
    surv : Surv or scikit-survival array
    X : matrix, frame, dict or path
        A row for each subject and a column for each marker: a NumPy array (memory-mapped too), a
        pandas, Polars or Arrow frame, a dict of columns, a SciPy sparse matrix, a Dask array, an
        AnnData, or the path of a Parquet file.
    times : number or sequence
        The horizons of the AUC. The other measures need none, and take any given for `tau`.
    measure : {"auc", "concordance", "hazard_ratio"}
        Concordance is Uno's. A hazard ratio is for one unit of the marker, and `within` gives its
        Cox model a baseline hazard for each stratum.
    tau : float, optional
        Only events at or before this time count. By default hazard ratios count all of them.
        Concordance stops at the median follow-up, as the few subjects left later would dominate it.
    adjust : frame, dict, matrix or column, optional
        The covariates of each marker's Cox model. Text gets an indicator for each level but one.
    drop_missing : bool
        Whether a marker with missing values is scanned in the rows that have it.
    names : sequence, optional
        The markers' names. By default the columns' own, or else their positions.
    **options
        Those of `auc`. With `inference=None` there are no p-values either.

    Returns
    -------
    Estimates
        `p_value` is two-sided, under the null that the marker is unrelated to the outcome.
        `q_value` is Benjamini and Hochberg's, within each horizon, group and landmark. A constant,
        aliased, incomplete or non-numeric column has a note, and neither value. Printing shows the
        strongest markers first, and `plot()` draws a volcano.

    References
    ----------
    Jones and Crowley (1989). A general class of nonparametric tests for survival analysis.
    *Biometrics* 45, 157–170.

    Benjamini and Hochberg (1995). Controlling the false discovery rate: a practical and powerful
    approach to multiple testing. *Journal of the Royal Statistical Society B* 57, 289–300.

    Examples
    --------
    >>> import survroc as sr
    >>> gbsg = sr.load_dataset("gbsg")
    >>> y = sr.Surv.right(gbsg["rfstime"], gbsg["status"])
    >>> found = sr.scan(y, gbsg["age", "nodes", "pgr"], times=730)
    >>> found.estimate.round(3).ravel(), (found.q_value < 0.01).ravel()
    (array([0.468, 0.673, 0.311]), array([False,  True,  True]))
    """
    analysis, method = _prepare(surv, times, measure, tau, adjust, options)
    subjects = analysis.study.cohort.subjects
    subjects.time_column.check_order(X, "X")
    reader = open_markers(X, subjects.size)
    SCAN_CELLS.check(reader.shape[1] * len(analysis.times) * len(analysis.cells))
    analysis = replace(analysis, names=_names(names, reader))
    scanner = Scanner(method, analysis, _groups_as_strata(analysis), drop_missing)
    return _result(analysis, scanner.apart, _scan_blocks(analysis, scanner, reader))


def _prepare(
    surv: Any, times: Any, measure: str, tau: Any, adjust: Any, options: Options
) -> tuple[Analysis, Callable[[Analysis], Method]]:
    columns.one_of(measure, "measure", ("auc", "concordance", "hazard_ratio"))
    if measure == "hazard_ratio":
        for name in "cases", "controls", "censoring", "folds":
            if options.get(name) is not None:
                raise bad_value(_NOT_FOR_COX, name=name)
        if isinstance(options.get("inference"), Bootstrap):
            raise bad_value(_NOT_FOR_COX, name="inference")
        options["censoring"] = Unweighted()
    elif adjust is not None:
        text = "Only a hazard ratio can take {@adjust}. Choose that {@measure}, or use {@within}."
        raise bad_value(text)
    spec = specify(options)
    cumulative_auc = measure == "auc" and not isinstance(spec.cases, Incident)
    options["censoring"] = spec.censoring._alone(past_horizons=not cumulative_auc)
    if measure == "auc":
        if times is None or tau is not None:
            text = "The AUC needs {@times}, and takes no {@tau}. Concordance needs no horizon."
            raise bad_value(text)
        return prepare(surv, NO_SCORES, times, **options), partial(ByRanks, Auc())
    if times is not None and tau is not None:
        text = "For this measure, {@times} and {@tau} mean the same. Give one of them."
        raise bad_value(text)
    require_cumulative(options.get("cases"), "Concordance", options.get("controls"))
    options["cases"], surv = UpToTau(), as_surv(surv)
    if times is None and tau is None:
        surv, tau = surv._numeric(), surv.time.max()
        if measure == "concordance":
            tau = well_followed(prepare(surv, NO_SCORES, tau, **options).studies, tau)
    end, name = (tau, "tau") if times is None else (times, "times")
    analysis = prepare(surv, NO_SCORES, end, time_name=name, **options)
    if measure == "concordance":
        return analysis, partial(ByRanks, Concordance("Uno's C"))
    subjects = analysis.study.cohort.subjects
    subjects.time_column.check_order(adjust, "adjust")
    encoding = Encoding(adjust, "adjust")
    return analysis, partial(ByCox, encoding, encoding.matrix(adjust, "adjust", subjects.size))


def _groups_as_strata(analysis: Analysis) -> Analysis | None:
    """The analysis whose test pools the groups of `by`."""
    subjects = copy(analysis.study.cohort.subjects)
    if subjects.by is None or analysis.spec.inference is None:
        return None
    subjects.within, subjects.by = crossed(subjects.by, subjects.within), None
    return analyse(subjects, None, analysis.times, analysis.spec)


def _scan_blocks(analysis: Analysis, scanner: Scanner, reader: MarkerReader) -> Scanned:
    width = _block_width(analysis, scanner, reader)
    run = on_dask if reader.lazy else on_joblib
    results = run(scanner, reader.blocks(width), analysis.spec.n_jobs)
    found = scanner.blank(reader.shape[1])
    for k, part in enumerate(with_progress(results, -(-reader.shape[1] // width), "Markers")):
        for name, values in part.items():
            found[name][:, k * width : (k + 1) * width] = values
    return found


def _block_width(analysis: Analysis, scanner: Scanner, reader: MarkerReader) -> int:
    inference = analysis.spec.inference
    runs = inference.replicates if isinstance(inference, Bootstrap) else 1
    passes = -(-len(analysis.times) // _HORIZONS_PER_PASS)
    rows = sum(study.size for study in analysis.studies)
    widest = _VALUES_PER_BLOCK // (rows * passes * runs)
    if reader.on_disk:  # Blocks of a file take memory while they wait their turn.
        widest //= _BLOCKS_PER_READ
    if scanner.apart.markers_at_once == 1:
        widest = min(widest, _REFITS_PER_BLOCK // runs)
    # Equal blocks, as many for each thread, let the threads finish together.
    markers, threads = reader.shape[1], thread_count(analysis.spec.n_jobs)
    turns = -(-markers // (max(widest, 1) * threads))
    return max(-(-markers // (turns * threads)), widest // _MOST_SPLITS)


def _names(names: Any, reader: MarkerReader) -> tuple[str, ...]:
    count = reader.shape[1]
    if names is None:
        return distinct_names(reader.names) if reader.names else tuple(map(str, range(count)))
    if isinstance(names, str) or not hasattr(names, "__len__"):
        raise TypeError(f"`names` must be a list with a name for each marker, got {names!r:.80}.")
    if len(names) != count:
        raise ValueError(
            f"`names` has {len(names):,} values, but `X` has {count:,} columns. "
            "Pass one name for each column, in the same order."
        )
    return distinct_names([str(name) for name in columns.as_array(names, "names").tolist()])


def _result(analysis: Analysis, method: Method, found: Scanned) -> ScanEstimates:
    cells, markers, horizons = found["note"].shape
    cell = np.arange(cells).repeat(markers)
    labels = {name: Factor(f.codes[cell], f.levels) for name, f in analysis.labels.items()}
    labels["score"] = Factor(np.tile(np.arange(markers), cells), analysis.names)
    for name in ("n_cases", "n_controls"):  # An unusable marker takes the counts of the others.
        found[name] = np.where(found[name] > 0, found[name], found[name].max(axis=1, keepdims=True))
    stated, test = method.describe()
    apart = " and ".join([*analysis.labels, "horizon"])
    test = f"two-sided p-values from {test}; Benjamini–Hochberg q-values within each {apart}"
    inference: str = Message(
        "scan_inference", "{limits}; {test}", limits=stated.inference, test=test
    )
    if analysis.spec.inference is None:
        inference, found["se"][:], found["deviate"][:] = "none", np.nan, np.nan
    arrays: dict[str, Any] = {name: found.pop(name) for name in ("deviate", "across_groups")}
    arrays |= {name: values.reshape(-1, horizons) for name, values in found.items()}
    scale = np.broadcast_to(method.scale, cells * markers)
    ledger = ScanLedger(analysis, labels, analysis.times, scale, **arrays)
    stated = replace(stated, inference=inference)
    result = ScanEstimates._from(ledger, method.label, stated, method.chance)
    return result._adding(**p_and_q(ledger.deviate))
