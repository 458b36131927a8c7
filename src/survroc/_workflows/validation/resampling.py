"""Refits on resamples: the bootstrap that corrects for optimism, and the permutation test.

Efron and Tibshirani's .632+ judges each refit on the subjects that its resample missed. Harrell's
rule judges it on all subjects, and so leaves much of the optimism of a model that can memorise
those it was fitted on.

The permutation test shuffles the features rather than the outcomes. That is the same test, and it
leaves each outcome with its weight, cluster and fold, so that the folds stay stratified.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from survroc._base.messages import Message, joined
from survroc._base.types import Array, Floats
from survroc._data.cohort import Cohort
from survroc._data.factor import crossed
from survroc._data.subjects import Subjects
from survroc._inference.bootstrap import Bootstrap, resample
from survroc._inference.ledger import Ledger
from survroc._inference.sampling import Replicates, Sampling, lengths
from survroc._results.estimates import Estimates
from survroc._results.wording import define
from survroc._workflows.validation.measures import CRITERIA
from survroc._workflows.validation.refits import Predicted, Refitter, out_of_fold
from survroc._workflows.validation.result import CrossValidation
from survroc._workflows.validation.splits import Split

# What the limits of each correction cover.
CORRECTIONS = {
    ".632+": "each refits the model, then judges it on the subjects left out (.632+), so the "
    "limits cover both fitting and testing; they leave out choices made before this call",
    "harrell": "each refits the model, and the mean excess of its value there over that on all "
    "subjects is taken off the apparent value (Harrell); the limits come from the spread of that "
    "excess",
}
_TWO_OPTIMISMS = (
    "Optimism: apparent minus the out-of-fold estimate; bootstrap_optimism is apparent minus "
    "corrected"
)
# The share of the subjects that a resample holds, 1 − 1/e.
_IN_BAG = 0.632
# A measure of risks has no fixed value under chance, so it is averaged over this many shuffles.
_SHUFFLES = 20


def corrected(
    results: list[CrossValidation],
    whole: Predicted,
    refitter: Refitter,
    bootstrap: Bootstrap,
    rule: str,
) -> Iterator[CrossValidation]:
    """Each result with its `corrected` estimates. `whole` is from the fit on all rows."""
    judge, everyone = results[0]._judge, np.arange(len(refitter.surv))
    cohort = Cohort(judge.subjects)
    weight = cohort.in_callers_order(cohort.weight)
    copies = np.empty((bootstrap.replicates, len(everyone)), np.uint8)

    def keep(b: int, weights: list[Floats]) -> None:
        copies[b] = np.rint(cohort.in_callers_order(weights[0]) / np.where(weight > 0, weight, 1))

    resample([cohort], bootstrap, 1, keep)
    splits = (
        Split(everyone.repeat(drawn), everyone, f"bootstrap replicate {b}", may_fail=True)
        for b, drawn in enumerate(copies)
    )
    corrections = [_Correction(result, rule, weight) for result in results]
    for refit, drawn in zip(refitter.run(splits, len(copies), "Bootstrap"), copies, strict=True):
        for correction in corrections:
            correction.add(refit, drawn)
    return (correction.applied(whole, bootstrap) for correction in corrections)


class _Correction:
    """That of one measure. A replicate's value is the out-of-bag one or, by Harrell's rule, the
    apparent one less the refit's optimism."""

    def __init__(self, result: CrossValidation, rule: str, weight: Floats) -> None:
        self._result, self._rule, self._weight = result, rule, weight
        apparent = self._apparent = result.apparent._compared(rule)._ledger
        self._distance = (apparent.scale == "distance").repeat(len(apparent.times))
        # Noise adds to a distance such as the ICI, and the more so in the few who are out of bag.
        self._by_harrell = self._distance | (rule == "harrell")
        self._values: list[Floats] = []
        self._first_failure: dict[str, str] = {}

    def add(self, refit: Predicted, drawn: Array) -> None:
        """`drawn` counts each row's copies in the resample."""
        result, judge, harrell = self._result, self._result._judge, self._by_harrell
        # Clusters matter here only where they say whose start–stop rows are whose.
        cluster = judge.options["cluster"] if judge.subjects.person else None

        def among(counts: Array) -> Floats:
            return judge.values(result, refit, weights=self._weight * counts, cluster=cluster)

        value = np.full(len(harrell), np.nan)
        if not harrell.all() and self._weight[drawn == 0].any():
            value = among(drawn == 0)
        if harrell.any():
            optimism = among(drawn) - among(self._weight > 0)
            value = np.where(harrell, result._data["apparent"] - optimism, value)
        self._values.append(value)
        self._first_failure = refit.failures | self._first_failure

    def applied(self, whole: Predicted, bootstrap: Bootstrap) -> CrossValidation:
        result, judge, ledger = self._result, self._result._judge, self._mean(bootstrap)
        seen, ranks = result._data["apparent"], CRITERIA[result.measure].reads != "risks"
        chance, mean = np.minimum(seen, 0.5), ledger.estimate.ravel()
        if not (ranks or self._by_harrell.all()):
            unrelated = (
                whole._replace(curves={name: each[rows] for name, each in whole.curves.items()})
                for rows in islice(shuffles(judge.subjects, bootstrap.seed), _SHUFFLES)
            )
            chance = np.mean([judge.values(result, each) for each in unrelated], axis=0)
        value = np.where(self._by_harrell, mean, _blend(seen, mean, chance))
        value[self._distance & (value < 0)] = 0
        ledger.estimate.flat[:] = value

        title = result.title.removeprefix("Out-of-fold ")
        stated = define(ledger.analysis, compares_scores=ranks)
        table = Estimates._from(ledger, title, stated, result._chance, _listed=result._listed)
        table = judge.described(table, "Optimism-corrected", CORRECTIONS[self._rule])
        added = {f"corrected_{key}": table._data[key] for key in ("se", "lower", "upper", "note")}
        result = result._adding(bootstrap_optimism=seen - value, corrected=value, **added)
        lines = _TWO_OPTIMISMS, f"Corrected: {table.definitions.inference}"
        both = replace(result.definitions, resampling=lines)
        return replace(result, corrected=table, correction=self._rule, definitions=both)

    @np.errstate(all="ignore")
    def _mean(self, bootstrap: Bootstrap) -> Ledger:
        """The mean of the replicates, whose spread is its error."""
        of, values, count = self._apparent, np.column_stack(self._values), bootstrap.replicates
        draws, note = Replicates(values.reshape(*of.estimate.shape, count)), of.note.copy()
        lost = np.isnan(draws.values).sum(axis=2)
        # The few replicates that survive are a selected lot, which need not resemble the rest.
        mean = np.where(2 * lost > count, np.nan, np.nansum(draws.values, axis=2) / (count - lost))
        for row, h in np.argwhere((lost > 0) & ~np.isnan(of.estimate)):
            failure = self._first_failure.get(of.labels["score"].values[row])
            text = "undefined: " * bool(2 * lost[row, h] > count)
            text += "{lost:,} of {count:,} bootstrap replicates gave no estimate"
            text += "; the model's first failure was: {failure}" * bool(failure)
            loss = Message("refits_lost", text, lost=lost[row, h], count=count, failure=failure)
            note[row, h] = joined([note[row, h], loss])
        se = lengths(draws.deviations(values)).reshape(lost.shape)
        rows = of.analysis.using(inference=bootstrap), of.labels, of.times, of.scale
        numbers = mean, se, note, of.n_cases, of.n_controls, of.denominator
        return Ledger(*rows, *numbers, sampling=Sampling((draws,)))


@np.errstate(all="ignore")
def _blend(apparent: Floats, out_of_bag: Floats, chance: Floats) -> Floats:
    """The out-of-bag value weighs 0.632 without overfitting, and 1 if no gain on chance is left."""
    overfit = np.clip((apparent - out_of_bag) / (apparent - chance), 0, 1)
    weight = _IN_BAG / (1 - (1 - _IN_BAG) * np.where(apparent == chance, 0, np.nan_to_num(overfit)))
    return np.asarray(apparent + weight * (out_of_bag - apparent))


def tested(
    results: list[CrossValidation], refitter: Refitter, count: int, seed: int
) -> Iterator[CrossValidation]:
    """Each result with its p-values, from `count` shuffles."""
    judge, kept, null = results[0]._judge, [], defaultdict(list)
    splits = (
        split._replace(shuffle=rows, may_fail=True, label=f"a permutation of {split.label}")
        for rows in islice(shuffles(judge.subjects, seed), count)
        for split in judge.plan
    )
    refits = refitter.run(splits, count * len(judge.plan), "Permutations")
    for _ in range(count):
        repeats = out_of_fold(refits, judge.plan)
        kept.append([each.at(judge.times) for each in repeats])
        for result in results:
            values = [judge.values(result, each, repeat=r) for r, each in enumerate(repeats)]
            null[result.measure].append(np.mean(values, axis=0))
    next(refits, None)  # Lets joblib and the progress bar finish.
    line = f"P-values: one-sided, from {count:,} permutations of the outcomes"
    for result in results:
        stated = replace(result.definitions, resampling=(*result.definitions.resampling, line))
        result = _with_p_values(result, np.array(null[result.measure]))
        yield replace(result, definitions=stated, _permuted=kept)


def _with_p_values(result: CrossValidation, null: Floats) -> CrossValidation:
    """The share of permutations, the real data among them, in which each model does as well."""
    gain = (null - result._data["estimate"]) * (-1 if result.measure == "brier" else 1)
    defined, note = (~np.isnan(gain)).sum(axis=0), result._data["note"].copy()
    p = np.where(defined > 0, (1 + (gain >= -1e-12).sum(axis=0)) / (1 + defined), np.nan)
    if "measure" in result.columns:  # Only calibration's slope tells a model from noise.
        p[result._data["measure"] != "slope"] = np.nan
    for row in np.flatnonzero((defined < len(null)) & ~np.isnan(result._data["estimate"])):
        text = "the p-value rests on the {count:,} permutations that gave an estimate"
        note[row] = joined([note[row], Message("permutations_lost", text, count=defined[row])])
    return result._adding(p_value=p, note=note)


def shuffles(subjects: Subjects, seed: int) -> Iterator[Array]:
    """Permutations of the rows that respect the design.

    Rows move within a cluster, and clusters of one size change places. Nothing leaves its stratum
    of `within` or `by`, and rows without weight keep to themselves.
    """
    rng, size = np.random.default_rng([seed, 1]), subjects.size
    strata = crossed(subjects.within, subjects.by)
    stratum = 2 * strata.codes.astype(np.intp) if strata else np.zeros(size, np.intp)
    stratum += subjects.weight is not None and subjects.weight == 0
    block = np.unique(stratum * size + subjects.unit.codes, return_inverse=True)[1]
    sizes = np.bincount(block)

    def in_random_order() -> Array:
        return np.lexsort((rng.random(size), rng.random(len(sizes))[block], sizes[block], stratum))

    while True:
        yield in_random_order()[in_random_order().argsort()]
