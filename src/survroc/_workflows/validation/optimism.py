"""The .632+ bootstrap of Efron and Tibshirani, for the AUC.

Each replicate fits the models on a resample, then fits the censoring model and takes the AUC on
the subjects that the resample missed. Harrell's correction scores the training subjects too, and
so leaves much of the optimism of a model that can memorise them.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.scores import read_scores
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap, Replicates, resampled_weights
from survroc._inference.estimation import Estimation
from survroc._inference.notes import join_notes
from survroc._measures.auc import Auc
from survroc._weights.study import Study
from survroc._workflows.validation.predictions import gather
from survroc._workflows.validation.refits import Refit, Refitter, Split

# The share of the subjects that a resample holds, 1 − 1/e.
_IN_BAG = 0.632


def correct(
    analysis: Analysis, apparent: Estimation, refitter: Refitter, bootstrap: Bootstrap
) -> Estimation:
    """The corrected AUC. Its error is the spread of the out-of-bag AUC over the replicates."""
    study, count = analysis.study, bootstrap.replicates
    values = np.full((*apparent.estimate.shape, count), np.nan)
    failures: dict[str, str] = {}
    splits = islice(_resamples(study.cohort, bootstrap.seed), count)
    for b, refit in enumerate(refitter.run(splits, count, analysis.n_jobs, "Bootstrap")):
        failures = refit.failures | failures
        fitted = [name in refit.scores for name in study.scores.names]
        if refit.scores:
            values[fitted, :, b] = _out_of_bag(study, refit)

    defined = np.count_nonzero(~np.isnan(values), axis=2)
    with np.errstate(invalid="ignore"):
        estimate = blend(apparent.estimate, np.nansum(values, axis=2) / defined)
    # The few replicates that survive are a selected lot, which need not resemble the rest.
    estimate[2 * defined < count] = np.nan
    lost = _losses(count - defined, count, [failures.get(name) for name in study.scores.names])
    note = join_notes(apparent.note, np.where(np.isnan(apparent.estimate), "", lost))
    sampling = Replicates(values)
    se = analysis.errors(sampling, len(study.times))
    return replace(apparent, estimate=estimate, se=se, note=note, sampling=sampling)


@np.errstate(all="ignore")
def blend(apparent: Floats, out_of_bag: Floats) -> Floats:
    """The out-of-bag AUC weighs 0.632 without overfitting, and 1 if all gain over ½ is overfit."""
    overfit = np.clip((apparent - out_of_bag) / (apparent - 0.5), 0, 1)
    weight = _IN_BAG / (1 - (1 - _IN_BAG) * np.where(apparent > 0.5, overfit, 0))
    return np.asarray(apparent + weight * (out_of_bag - apparent))


def _resamples(cohort: Cohort, seed: int) -> Iterator[Split]:
    present = cohort.in_callers_order(cohort.weight) > 0
    for b, weight in enumerate(resampled_weights(cohort, np.random.default_rng(seed))):
        drawn = np.rint(weight / np.where(weight > 0, cohort.weight, 1)).astype(np.intp)
        drawn = cohort.in_callers_order(drawn)
        train, test = np.arange(cohort.size).repeat(drawn), np.flatnonzero(present & (drawn == 0))
        yield Split(train, test, f"bootstrap replicate {b}", may_fail=True)


def _out_of_bag(study: Study, refit: Refit) -> Floats | float:
    cohort = study.cohort
    named = gather([refit], cohort.size)
    missed = np.bincount(refit.test, minlength=cohort.size)[cohort.order]
    replicate = study.with_scores(read_scores(named, "predictions", cohort, len(study.times)))
    try:
        return Analysis(replicate.reweighted(cohort.weight * missed), None).run(Auc()).estimate
    except ConvergenceError:
        return np.nan


def _losses(lost: Array, count: int, failures: list[str | None]) -> Array:
    notes = np.full(lost.shape, "", object)
    for k, h in np.argwhere(lost):
        verdict = "undefined: " if 2 * lost[k, h] > count else ""
        why = f"; the model's first failure was: {failures[k]}" if failures[k] else ""
        notes[k, h] = f"{verdict}{lost[k, h]:,} of {count:,} bootstrap replicates gave no AUC{why}"
    return notes
