"""Each model's scores for every subject: from the fit on all rows, and from the held-out folds."""

from itertools import chain, pairwise

import numpy as np

from survroc._base.types import Floats
from survroc._workflows.validation.refits import Refit, Refitter, Split
from survroc._workflows.validation.splits import Plan


class Predictions:
    """`apparent` holds named scores as `auc` takes them, and `out_of_fold` those of each repeat."""

    def __init__(self, refitter: Refitter, plan: Plan, n_jobs: int | None) -> None:
        size = len(refitter.surv)
        whole = Split(np.arange(size), np.arange(size), "the fit on all rows")
        refits = list(refitter.run(chain([whole], plan), 1 + len(plan), n_jobs, "Folds"))
        self.negated = [n for n in refitter.models if any(n in each.negated for each in refits)]
        self.apparent = gather(refits[:1], size)
        stops = 1 + np.cumsum([0, *plan.folds.max(axis=1) + 1])
        self.out_of_fold = [gather(refits[a:b], size) for a, b in pairwise(stops)]

    def array(self) -> Floats:
        """Shaped (models, repeats, subjects), and by horizon too if any scores are."""
        scores = [repeat[name] for name in self.apparent for repeat in self.out_of_fold]
        if any(each.ndim == 2 for each in scores):
            scores = list(np.broadcast_arrays(*(each.reshape(len(each), -1) for each in scores)))
        return np.reshape(scores, (len(self.apparent), len(self.out_of_fold), *scores[0].shape))


def gather(refits: list[Refit], size: int) -> dict[str, Floats]:
    """Put the refits' scores in the caller's row order. Rows that none tested get 0."""
    named = {}
    for name in refits[0].scores:
        scores = np.zeros((size, max(each.scores[name].shape[1] for each in refits)))
        for each in refits:
            scores[each.test] = each.scores[name]
        named[name] = scores[:, 0] if scores.shape[1] == 1 else scores
    return named
