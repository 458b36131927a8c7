"""What a result must tell its reader about each estimate."""

import numpy as np

from survroc._base.types import Array, Floats
from survroc._hazards.censoring import Fitted
from survroc._inference.reference import few_clusters
from survroc._measures.statistic import Statistic
from survroc._weights.study import Study
from survroc._weights.support import Support

_NO_FOLD = "undefined: no fold has both a case and a control; use fewer, larger folds"


def join_notes(first: Array | str, second: Array | str) -> Array:
    left, right = np.asarray(first, object), np.asarray(second, object)
    between = np.where((left != "") & (right != ""), "; ", "").astype(object)
    return np.asarray(left + between + right)


def on_design(study: Study, fit: Fitted, *, errors: bool, g_fixed: bool) -> list[str]:
    cohort, notes = study.cohort, list(fit.notes)
    if cohort.has_competing and cohort.status.all():
        notes.append("nobody is censored: every code but the cause is a competing event")
    if g_fixed:
        notes.append("errors hold G fixed")
    if errors and few_clusters(study):
        notes.append(f"few clusters: with {cohort.units}, the errors are rough")
    return notes


def on_estimates(
    study: Study, statistic: Statistic, estimate: Floats, support: Support, remarks: Array
) -> Array:
    """The reason for each NaN, and for the rest their horizon's cautions and remarks."""
    notes = join_notes(support.notes(study), np.where(support.undefined, "", remarks))
    reason = _NO_FOLD if study.cohort.folds and statistic.compares_scores else statistic.undefined
    return np.where(np.isnan(estimate) & ~support.undefined, reason, notes)


def on_replicates(values: Floats) -> Array:
    """A count of those that are NaN, along the last axis."""
    lost, count = np.isnan(values).sum(axis=-1), values.shape[-1]
    notes = np.full(lost.shape, "", object)
    notes[lost > 0] = [f"{n:,} of {count:,} bootstrap replicates undefined" for n in lost[lost > 0]]
    return notes
