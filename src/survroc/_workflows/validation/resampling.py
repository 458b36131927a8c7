"""Refitting on resampled data: the bootstrap for optimism, and permutations for a test.

Efron and Tibshirani's .632+ judges each refit on the subjects that its resample missed. Harrell's
correction judges it on all subjects, and so leaves much of the optimism of a model that can
memorise those it was fitted on.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.factor import crossed
from survroc._data.subjects import Subjects
from survroc._inference.bootstrap import Bootstrap, resample
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.sampling import Replicates, Sampling, lengths
from survroc._results.estimates import Estimates
from survroc._workflows.validation.measures import CRITERIA, Judge
from survroc._workflows.validation.refits import Predicted, Refitter, out_of_fold
from survroc._workflows.validation.result import CrossValidation
from survroc._workflows.validation.splits import Plan, Split

# The share of the subjects that a resample holds, 1 − 1/e.
_IN_BAG = 0.632
# A measure of risks has no fixed value under chance, so it is averaged over this many shuffles.
_SHUFFLES = 20


def correct(
    apparent: dict[str, Estimates],
    predicted: Predicted,
    refitter: Refitter,
    judge: Judge,
    bootstrap: Bootstrap,
    harrell: bool,
) -> Iterator[Ledger]:
    """Each apparent measure, corrected. Its error is the spread of its replicates."""
    subjects = apparent["auc"]._ledger.analysis.study.cohort.subjects
    ledgers = {measure: own._compared("bootstrap")._ledger for measure, own in apparent.items()}
    # Noise adds to a distance such as the ICI, and more so in the few subjects who are out of bag.
    by_harrell = {
        measure: harrell | (each.scale == "distance").repeat(len(each.times))
        for measure, each in ledgers.items()
    }
    replicates, failures = _replicates(apparent, subjects, refitter, judge, bootstrap, by_harrell)
    for measure, ledger in ledgers.items():
        own, count = apparent[measure], bootstrap.replicates
        values = np.column_stack(replicates[measure]).reshape(*ledger.estimate.shape, count)
        lost, draws = np.isnan(values).sum(axis=2), Replicates(values)
        with np.errstate(all="ignore"):
            estimate = np.nansum(values, axis=2) / (count - lost)
            se = lengths(draws.deviations(values).reshape(-1, count)).reshape(lost.shape)
        chance = np.minimum(ledger.estimate, 0.5)
        if not harrell and CRITERIA[measure].reads == "risks":
            unrelated = map(predicted.rows, islice(shuffles(subjects, bootstrap.seed), _SHUFFLES))
            chance.flat = np.mean([judge.values(measure, own, each) for each in unrelated], axis=0)
        if not harrell:
            blended = blend(ledger.estimate, estimate, chance)
            estimate = np.where(ledger.scale[:, None] == "distance", estimate, blended)
        estimate[ledger.scale == "distance"] = estimate[ledger.scale == "distance"].clip(0)
        # The few replicates that survive are a selected lot, which need not resemble the rest.
        estimate[2 * lost > count] = np.nan
        note, names = ledger.note.copy(), ledger.labels["score"].values
        for row, h in np.argwhere((lost > 0) & ~np.isnan(ledger.estimate)):
            loss = _loss(lost[row, h], count, failures.get(names[row]))
            add_note(note[row, h:][:1], [True], loss)
        analysis, counts = (
            ledger.analysis.using(inference=bootstrap),
            (ledger.n_cases, ledger.n_controls),
        )
        yield Ledger(
            analysis,
            ledger.labels,
            ledger.times,
            ledger.scale,
            estimate,
            se,
            note,
            *counts,
            denominator=ledger.denominator,
            sampling=Sampling((draws,)),
        )


@np.errstate(all="ignore")
def blend(apparent: Floats, out_of_bag: Floats, chance: Floats) -> Floats:
    """The out-of-bag value weighs 0.632 without overfitting, and 1 if no gain on chance is left."""
    overfit = np.clip((apparent - out_of_bag) / (apparent - chance), 0, 1)
    weight = _IN_BAG / (1 - (1 - _IN_BAG) * np.where(apparent == chance, 0, np.nan_to_num(overfit)))
    return np.asarray(apparent + weight * (out_of_bag - apparent))


def _replicates(
    apparent: dict[str, Estimates],
    subjects: Subjects,
    refitter: Refitter,
    judge: Judge,
    bootstrap: Bootstrap,
    by_harrell: dict[str, Array],
) -> tuple[dict[str, list[Floats]], dict[str, str]]:
    """Each measure in each replicate, and each model's first failure.

    A replicate is the out-of-bag value or, for Harrell, the apparent one less the refit's optimism.
    """
    cohort, everyone = Cohort(subjects), np.arange(subjects.size)
    weight = cohort.in_callers_order(cohort.weight)
    copies = np.empty((bootstrap.replicates, subjects.size), np.uint8)

    def keep(b: int, weights: list[Floats]) -> None:
        copies[b] = np.rint(cohort.in_callers_order(weights[0]) / np.where(weight > 0, weight, 1))

    def judged(measure: str, refit: Predicted, counts: Array) -> Floats:
        # Clusters matter here only where they say whose start–stop rows are whose.
        own = {"weights": weight * counts} | ({} if subjects.person else {"cluster": None})
        return judge.values(measure, apparent[measure], refit, **own)

    resample([cohort], bootstrap, 1, keep)
    splits = (
        Split(everyone.repeat(drawn), everyone, f"bootstrap replicate {b}", may_fail=True)
        for b, drawn in enumerate(copies)
    )
    values: dict[str, list[Floats]] = {measure: [] for measure in apparent}
    failures: dict[str, str] = {}
    for refit, drawn in zip(refitter.run(splits, len(copies), "Bootstrap"), copies, strict=True):
        failures = refit.failures | failures
        for measure, own in apparent.items():
            value = np.full(len(chosen := by_harrell[measure]), np.nan)
            if not chosen.all() and weight[drawn == 0].any():
                value = judged(measure, refit, drawn == 0)
            if chosen.any():
                optimism = judged(measure, refit, drawn) - judged(measure, refit, weight > 0)
                value = np.where(chosen, own._data["estimate"] - optimism, value)
            values[measure].append(value)
    return values, failures


def _loss(lost: int, count: int, failure: str | None) -> Message:
    text = "undefined: " * bool(2 * lost > count)
    text += "{lost:,} of {count:,} bootstrap replicates gave no estimate"
    text += "; the model's first failure was: {failure}" * bool(failure)
    return Message("refits_lost", text, lost=int(lost), count=count, failure=failure)


def permuted(
    refitter: Refitter, plan: Plan, subjects: Subjects, count: int, seed: int
) -> Iterator[list[Predicted]]:
    """For each of `count` shuffles, the out-of-fold predictions of every repeat.

    The features move rather than the outcomes. That is the same test, and it leaves each outcome
    with its weight, cluster and fold, so that the folds stay stratified.
    """
    splits = (
        split._replace(shuffle=rows, may_fail=True, label=f"a permutation of {split.label}")
        for rows in islice(shuffles(subjects, seed), count)
        for split in plan
    )
    refits = refitter.run(splits, count * len(plan), "Permutations")
    yield from (out_of_fold(refits, plan) for _ in range(count))
    next(refits, None)  # Lets joblib and the progress bar finish.


def shuffles(subjects: Subjects, seed: int) -> Iterator[Array]:
    """Permutations of the rows that respect the design.

    Rows move within a cluster, and clusters of one size change places. Nothing leaves its stratum
    of `within` or `by`, and rows without weight keep to themselves.
    """
    rng, size = np.random.default_rng([seed, 1]), subjects.size
    strata = crossed(subjects.within, subjects.by)
    stratum = 2 * strata.codes.astype(np.intp) if strata else np.zeros(size, np.intp)
    stratum += subjects.weight is not None and subjects.weight == 0
    _, block, sizes = np.unique(stratum * size + subjects.unit.codes, False, True, True)

    def in_random_order() -> Array:
        return np.lexsort((rng.random(size), rng.random(len(sizes))[block], sizes[block], stratum))

    while True:
        yield in_random_order()[in_random_order().argsort()]


def with_p_values(result: CrossValidation, null: Floats) -> CrossValidation:
    """The share of permutations, the real data among them, in which each model does as well."""
    gain = (null - result._data["estimate"]) * (-1 if result.measure == "brier" else 1)
    defined, note = (~np.isnan(gain)).sum(axis=0), result._data["note"].copy()
    p = np.where(defined > 0, (1 + (gain >= -1e-12).sum(axis=0)) / (1 + defined), np.nan)
    if (
        "measure" in result.columns
    ):  # Of calibration's figures, only the slope tells a model from noise.
        p[result._data["measure"] != "slope"] = np.nan
    for count in np.unique(defined[(defined < len(null)) & ~np.isnan(p)]).tolist():
        text = "the p-value rests on the {count:,} permutations that gave an estimate"
        add_note(
            note, (defined == count) & ~np.isnan(p), Message("permutations_lost", text, count=count)
        )
    return result._adding(p_value=p, note=note)
