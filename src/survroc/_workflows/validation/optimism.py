"""The bootstrap that corrects each apparent measure for optimism.

Efron and Tibshirani's .632+ judges each refit on the subjects that its resample missed. Harrell's
rule judges it on all subjects, and so leaves much of the optimism of a model that can memorise
those it was fitted on.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Flags, Floats
from survroc._data.cohort import Cohort
from survroc._inference.bootstrap import Bootstrap, resample
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.sampling import Replicates, Sampling, lengths
from survroc._results.definitions import define
from survroc._results.estimates import Estimates
from survroc._workflows.validation import wording
from survroc._workflows.validation.measures import CRITERIA
from survroc._workflows.validation.permutation import shuffles
from survroc._workflows.validation.refits import Predicted, Refitter
from survroc._workflows.validation.result import CrossValidation
from survroc._workflows.validation.splits import Split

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
    judge, ledgers = results[0]._judge, [each.apparent._compared(rule)._ledger for each in results]
    # Noise adds to a distance such as the ICI, and the more so in the few who are out of bag.
    by_harrell = [
        (of.scale == "distance").repeat(len(of.times)) | (rule == "harrell") for of in ledgers
    ]
    replicates, failures = _replicates(results, by_harrell, refitter, bootstrap)
    for result, apparent, harrell, own in zip(
        results, ledgers, by_harrell, replicates, strict=True
    ):
        ledger = _mean(apparent, np.column_stack(own), failures, bootstrap)
        seen, ranks = apparent.estimate.ravel(), CRITERIA[result.measure].reads != "risks"
        chance = np.minimum(seen, 0.5)
        if not (ranks or harrell.all()):
            unrelated = map(whole.rows, islice(shuffles(judge.subjects, bootstrap.seed), _SHUFFLES))
            chance = np.mean([judge.values(result, each) for each in unrelated], axis=0)
        mean = ledger.estimate.ravel()
        ledger.estimate.flat[:] = np.where(harrell, mean, blend(seen, mean, chance))
        ledger.estimate[(ledger.scale == "distance")[:, None] & (ledger.estimate < 0)] = 0

        stated = define(ledger.analysis, compares_scores=ranks)
        stated = wording.stated(stated, wording.CORRECTIONS[rule], result.definitions.fitting)
        title = result.title.replace("Out-of-fold", "Optimism-corrected")
        table = Estimates._from(ledger, title, stated, result._chance, _listed=result._listed)
        added = {
            f"corrected_{name}": table._data[name] for name in ("se", "lower", "upper", "note")
        }
        value = table._data["estimate"]
        result = result._adding(bootstrap_optimism=seen - value, corrected=value, **added)
        stated = replace(result.definitions, corrected=stated.inference)
        yield replace(result, corrected=table, correction=rule, definitions=stated)


@np.errstate(all="ignore")
def blend(apparent: Floats, out_of_bag: Floats, chance: Floats) -> Floats:
    """The out-of-bag value weighs 0.632 without overfitting, and 1 if no gain on chance is left."""
    overfit = np.clip((apparent - out_of_bag) / (apparent - chance), 0, 1)
    weight = _IN_BAG / (1 - (1 - _IN_BAG) * np.where(apparent == chance, 0, np.nan_to_num(overfit)))
    return np.asarray(apparent + weight * (out_of_bag - apparent))


def _replicates(
    results: list[CrossValidation],
    by_harrell: list[Flags],
    refitter: Refitter,
    bootstrap: Bootstrap,
) -> tuple[list[list[Floats]], dict[str, str]]:
    """Each measure in each replicate, and each model's first failure.

    A replicate is the out-of-bag value or, by Harrell, the apparent one less the refit's optimism.
    """
    judge = results[0]._judge
    cohort, everyone = Cohort(judge.subjects), np.arange(judge.subjects.size)
    weight = cohort.in_callers_order(cohort.weight)
    copies = np.empty((bootstrap.replicates, len(everyone)), np.uint8)

    def keep(b: int, weights: list[Floats]) -> None:
        copies[b] = np.rint(cohort.in_callers_order(weights[0]) / np.where(weight > 0, weight, 1))

    def judged(result: CrossValidation, refit: Predicted, counts: Array) -> Floats:
        # Clusters matter here only where they say whose start–stop rows are whose.
        own = {"weights": weight * counts} | ({} if judge.subjects.person else {"cluster": None})
        return judge.values(result, refit, **own)

    resample([cohort], bootstrap, 1, keep)
    splits = (
        Split(everyone.repeat(drawn), everyone, f"bootstrap replicate {b}", may_fail=True)
        for b, drawn in enumerate(copies)
    )
    values, failures = [list[Floats]() for _ in results], dict[str, str]()
    for refit, drawn in zip(refitter.run(splits, len(copies), "Bootstrap"), copies, strict=True):
        failures = refit.failures | failures
        for result, harrell, own in zip(results, by_harrell, values, strict=True):
            value = np.full(len(harrell), np.nan)
            if not harrell.all() and weight[drawn == 0].any():
                value = judged(result, refit, drawn == 0)
            if harrell.any():
                optimism = judged(result, refit, drawn) - judged(result, refit, weight > 0)
                value = np.where(harrell, result._data["apparent"] - optimism, value)
            own.append(value)
    return values, failures


@np.errstate(all="ignore")
def _mean(of: Ledger, values: Floats, failures: dict[str, str], bootstrap: Bootstrap) -> Ledger:
    """The mean of the replicates, whose spread is its error."""
    count, note = bootstrap.replicates, of.note.copy()
    draws = Replicates(values.reshape(*of.estimate.shape, count))
    lost = np.isnan(draws.values).sum(axis=2)
    # The few replicates that survive are a selected lot, which need not resemble the rest.
    estimate = np.where(2 * lost > count, np.nan, np.nansum(draws.values, axis=2) / (count - lost))
    for row, h in np.argwhere((lost > 0) & ~np.isnan(of.estimate)):
        failure = failures.get(of.labels["score"].values[row])
        text = "undefined: " * bool(2 * lost[row, h] > count)
        text += "{lost:,} of {count:,} bootstrap replicates gave no estimate"
        text += "; the model's first failure was: {failure}" * bool(failure)
        loss = Message("refits_lost", text, lost=int(lost[row, h]), count=count, failure=failure)
        add_note(note[row, h:][:1], [True], loss)
    se = lengths(draws.deviations(values)).reshape(lost.shape)
    rows = of.analysis.using(inference=bootstrap), of.labels, of.times, of.scale
    numbers = estimate, se, note, of.n_cases, of.n_controls, of.denominator
    return Ledger(*rows, *numbers, sampling=Sampling((draws,)))
