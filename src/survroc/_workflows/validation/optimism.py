"""The .632+ bootstrap of Efron and Tibshirani, for the AUC.

Each replicate fits the models on a resample, then fits the censoring model and takes the AUC on
the subjects that the resample missed. Harrell's correction scores the training subjects too, and
so leaves much of the optimism of a model that can memorise them.
"""

from dataclasses import replace

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.predictions import Predictions
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.analysis import Analysis
from survroc._inference.bootstrap import Bootstrap, resample
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.sampling import Replicates, Sampling, lengths
from survroc._measures.auc import Auc
from survroc._weights.study import Study
from survroc._workflows.validation.refits import Predicted, Refitter
from survroc._workflows.validation.splits import Split

# The share of the subjects that a resample holds, 1 − 1/e.
_IN_BAG = 0.632
# Resamples go to joblib in batches of about this many rows, which bounds their memory.
_ROWS_PER_BATCH, _MOST_PER_BATCH = 20_000_000, 100


def correct(apparent: Ledger, refitter: Refitter, bootstrap: Bootstrap) -> Ledger:
    """The corrected AUC. Its error is the spread of the out-of-bag AUC over the replicates."""
    analysis, count = apparent.analysis.using(inference=bootstrap), bootstrap.replicates
    values, failures = _replicates(apparent, refitter, bootstrap)
    lost = np.count_nonzero(np.isnan(values), axis=2)
    draws = Replicates(values)
    with np.errstate(all="ignore"):
        estimate = blend(apparent.estimate, np.nansum(values, axis=2) / (count - lost))
        se = lengths(draws.deviations(values).reshape(-1, count)).reshape(lost.shape)
    # The few replicates that survive are a selected lot, which need not resemble the rest.
    estimate[2 * lost > count] = np.nan
    note, names = apparent.note.copy(), apparent.labels["score"].values
    for row, h in np.argwhere((lost > 0) & ~np.isnan(apparent.estimate)):
        add_note(note[row, h:][:1], [True], _loss(lost[row, h], count, failures.get(names[row])))
    changes = {"estimate": estimate, "se": se, "note": note, "sampling": Sampling((draws,))}
    return replace(apparent, analysis=analysis, **changes)  # type: ignore[arg-type]


@np.errstate(all="ignore")
def blend(apparent: Floats, out_of_bag: Floats) -> Floats:
    """The out-of-bag AUC weighs 0.632 without overfitting, and 1 if all gain over ½ is overfit."""
    overfit = np.clip((apparent - out_of_bag) / (apparent - 0.5), 0, 1)
    weight = _IN_BAG / (1 - (1 - _IN_BAG) * np.where(apparent > 0.5, overfit, 0))
    return np.asarray(apparent + weight * (out_of_bag - apparent))


def _replicates(
    apparent: Ledger, refitter: Refitter, bootstrap: Bootstrap
) -> tuple[Floats, dict[str, str]]:
    """The out-of-bag AUCs, shaped (rows, horizons, replicates), and each model's first failure."""
    analysis = apparent.analysis
    cohort, names = Cohort(analysis.study.cohort.subjects), apparent.labels["score"].values
    values = np.full((*apparent.estimate.shape, bootstrap.replicates), np.nan)
    failures: dict[str, str] = {}
    batch: list[Split] = []

    def visit(b: int, weights: list[Floats]) -> None:
        batch.append(_resample(cohort, weights[0], b))
        full = len(batch) >= min(_MOST_PER_BATCH, _ROWS_PER_BATCH / cohort.size)
        if not full and b + 1 < bootstrap.replicates:
            return
        refits = refitter.run(batch, len(batch), "Bootstrap")
        for place, refit in enumerate(refits, b + 1 - len(batch)):
            failures.update(refit.failures | failures)
            if refit.scores:
                fitted = np.isin(names, list(refit.scores))
                values[fitted, :, place] = _out_of_bag(analysis, refit, batch[place - b - 1].test)
        batch.clear()

    resample([cohort], bootstrap, 1, visit)
    return values, failures


def _resample(cohort: Cohort, weight: Floats, replicate: int) -> Split:
    drawn = np.rint(weight / np.where(weight > 0, cohort.weight, 1)).astype(np.intp)
    missed = cohort.in_callers_order((cohort.weight > 0) & (drawn == 0))
    train = np.arange(cohort.size).repeat(cohort.in_callers_order(drawn))
    return Split(train, np.flatnonzero(missed), f"bootstrap replicate {replicate}", may_fail=True)


def _out_of_bag(analysis: Analysis, refit: Predicted, test: Array) -> Floats | float:
    subjects = analysis.study.cohort.subjects
    rows = test.searchsorted(np.arange(subjects.size)).clip(max=len(test) - 1)
    scores = {name: each[rows] for name, each in refit.scores.items()}
    given = Predictions(scores, "predictions", subjects, analysis.times)
    missed = np.bincount(test, minlength=subjects.size)

    def on_missed(study: Study | None) -> Study | None:
        if study is None or not (weight := study.weight * study.cohort.take(missed)).any():
            return None
        return study.with_scores(given.of(study.cohort)).reweighted(weight)

    replicate = replace(analysis, cells=list(map(on_missed, analysis.cells)), names=given.names)
    try:
        return replicate.using(inference=None).run(Auc()).estimate
    except ConvergenceError:
        return np.nan


def _loss(lost: int, count: int, failure: str | None) -> Message:
    text = "undefined: " * bool(2 * lost > count)
    text += "{lost:,} of {count:,} bootstrap replicates gave no AUC"
    text += "; the model's first failure was: {failure}" * bool(failure)
    return Message("refits_lost", text, lost=int(lost), count=count, failure=failure)
