"""Each model's predictions for every subject: from the fit on all rows, and out of fold."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from survroc._base.types import Floats
from survroc._data.curves import Curves, stacked
from survroc._data.surv import Surv
from survroc._workflows.validation.refits import Refit, Refitter, Split
from survroc._workflows.validation.splits import Plan

# Curves are kept at the horizons and at up to this many quantiles of time, within a total size.
_MOST_QUANTILES, _MOST_VALUES = 100, 20_000_000


class Predicted(NamedTuple):
    """In the caller's row order, by model. Only models that give risks have `curves`."""

    scores: dict[str, Floats]
    curves: dict[str, Curves]

    def given(self, risks: bool) -> dict[str, Any]:
        return self.curves if risks else self.scores


class Fits(NamedTuple):
    """`out_of_fold` has an entry for each repeat. `negated` names the models that gave times."""

    apparent: Predicted
    out_of_fold: list[Predicted]
    negated: list[str]


def grid_for(surv: Surv, horizons: Floats, sets_of_curves: int) -> Floats:
    count = min(_MOST_QUANTILES, _MOST_VALUES // (len(surv) * sets_of_curves))
    quantiles = np.quantile(surv.time, np.linspace(0, 1, count), method="lower")
    return np.unique(np.concatenate([[0] * bool(count), quantiles, horizons]))


def fit_all(refitter: Refitter, plan: Plan, n_jobs: int | None) -> Fits:
    size = len(refitter.surv)
    whole = Split(np.arange(size), np.arange(size), "the fit on all rows")
    refits = refitter.run(chain([whole], plan), 1 + len(plan), n_jobs, "Folds")
    first = next(refits)
    found = [gather([first], size)]
    found += [gather(islice(refits, labels.max() + 1), size) for labels in plan.folds]
    next(refits, None)  # Lets joblib and the progress bar finish.
    with_risks = [name for name in first.predictions if all(name in p.curves for p in found)]
    apparent, *repeats = (Predicted(p.scores, {n: p.curves[n] for n in with_risks}) for p in found)
    return Fits(apparent, repeats, [name for name, p in first.predictions.items() if p.negated])


def gather(refits: Iterable[Refit], size: int) -> Predicted:
    """Put the refits' predictions together. Rows that none of them tested get a score of 0."""
    refits = list(refits)
    tested = np.concatenate([each.test for each in refits])
    found = Predicted({}, {})
    for name in refits[0].predictions:
        own = [each.predictions[name] for each in refits]
        scores = np.zeros((size, max(each.scores.shape[1] for each in own)))
        for refit, each in zip(refits, own, strict=True):
            scores[refit.test] = each.scores
        found.scores[name] = scores[:, 0] if scores.shape[1] == 1 else scores
        curves = [each.curves for each in own if each.curves is not None]
        if len(curves) == len(own):
            found.curves[name] = stacked(curves)[tested.argsort()]
    return found
