"""Whether a score is the wrong way round."""

import numpy as np

from survroc._base.messages import Message
from survroc._inference.ledger import Ledger
from survroc._workflows.diagnostics.findings import Fault, Sign
from survroc._workflows.diagnostics.inquiry import SIGNIFICANCE

_FAR_BELOW_CHANCE = 0.3
_LEAST_TO_REVERSE = 3

_REVERSED = Fault(
    "reversed_score",
    "ranks_controls_higher",
    "{score!r} ranks controls above cases",
    Message(
        "reverse_score",
        "Higher must mean higher risk: if this is a survival probability or a protective marker, "
        "pass its negative.",
    ),
)


def reversed_scores(auc: Ledger) -> list[list[Sign]]:
    """The signs in each cell."""
    names, cells = auc.analysis.names, len(auc.analysis.cells)
    shape = cells, len(names), len(auc.times)
    estimate = auc.estimate.reshape(shape)
    upper = auc.limits(np.array(SIGNIFICANCE / 2 / cells))[1].reshape(shape)
    # A horizon or a group with a few cases can be low by chance, so the rest must agree on balance.
    balance = np.nansum((estimate - 0.5) * auc.denominator.reshape(shape), axis=2, keepdims=True)
    low = (upper < 0.5) | ((estimate < _FAR_BELOW_CHANCE) & (balance.sum(axis=0) < 0))
    enough = np.minimum(auc.n_cases, auc.n_controls).reshape(shape) >= _LEAST_TO_REVERSE
    signs: list[list[Sign]] = [[] for _ in range(cells)]
    for cell, k, h in np.argwhere(low & enough & (balance < 0)):
        value = float(estimate[cell, k, h])
        figures = Message("auc_figure", "AUC {auc:.3f}", auc=value)
        signs[cell].append(Sign(_REVERSED, float(auc.times[h]), -value, True, figures, names[k]))
    return signs
