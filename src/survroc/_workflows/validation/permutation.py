"""The permutation test of a whole cross-validation.

The features are shuffled rather than the outcomes. That is the same test, and it leaves each
outcome with its weight, cluster and fold, so that the folds stay stratified.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats
from survroc._data.factor import crossed
from survroc._data.subjects import Subjects
from survroc._inference.ledger import add_note
from survroc._workflows.validation.refits import Refitter, out_of_fold
from survroc._workflows.validation.result import CrossValidation


def tested(
    results: list[CrossValidation], refitter: Refitter, count: int, seed: int
) -> Iterator[CrossValidation]:
    """Each result with its p-values, from `count` shuffles."""
    judge, kept, null = results[0]._judge, [], [list[Floats]() for _ in results]
    splits = (
        split._replace(shuffle=rows, may_fail=True, label=f"a permutation of {split.label}")
        for rows in islice(shuffles(judge.subjects, seed), count)
        for split in judge.plan
    )
    refits = refitter.run(splits, count * len(judge.plan), "Permutations")
    for _ in range(count):
        repeats = out_of_fold(refits, judge.plan)
        kept.append([each.at(judge.times) for each in repeats])
        for result, own in zip(results, null, strict=True):
            values = [judge.values(result, each, repeat=r) for r, each in enumerate(repeats)]
            own.append(np.mean(values, axis=0))
    next(refits, None)  # Lets joblib and the progress bar finish.
    for result, own in zip(results, null, strict=True):
        stated = replace(result.definitions, permutations=count)
        yield replace(_with_p_values(result, np.array(own)), definitions=stated, _permuted=kept)


def _with_p_values(result: CrossValidation, null: Floats) -> CrossValidation:
    """The share of permutations, the real data among them, in which each model does as well."""
    gain = (null - result._data["estimate"]) * (-1 if result.measure == "brier" else 1)
    defined, note = (~np.isnan(gain)).sum(axis=0), result._data["note"].copy()
    p = np.where(defined > 0, (1 + (gain >= -1e-12).sum(axis=0)) / (1 + defined), np.nan)
    if "measure" in result.columns:  # Only calibration's slope tells a model from noise.
        p[result._data["measure"] != "slope"] = np.nan
    for row in np.flatnonzero((defined < len(null)) & ~np.isnan(result._data["estimate"])):
        text = "the p-value rests on the {count:,} permutations that gave an estimate"
        add_note(note[row:][:1], [True], Message("permutations_lost", text, count=defined[row]))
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
    _, block, sizes = np.unique(stratum * size + subjects.unit.codes, False, True, True)

    def in_random_order() -> Array:
        return np.lexsort((rng.random(size), rng.random(len(sizes))[block], sizes[block], stratum))

    while True:
        yield in_random_order()[in_random_order().argsort()]
