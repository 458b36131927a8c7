"""A concordance, with the pairs behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from survroc._base.types import Floats
from survroc._data.curves import Curves
from survroc._inference.analysis import Analysis
from survroc._measures.antolini import ranking_of
from survroc._measures.period_pairs import PeriodPairs
from survroc._results.estimates import Estimates
from survroc._results.table import Table

_KINDS = ("concordant", "discordant", "tied")


@dataclass(frozen=True, eq=False, repr=False)
class ConcordanceEstimates(Estimates):
    """Concordances. `pairs()` counts the pairs behind them."""

    # The curves that Antolini's C follows over time, by name.
    _curves: Mapping[str, Curves] = field(default_factory=dict, kw_only=True)

    def pairs(self) -> Table:
        """The numbers of `concordant` and `discordant` pairs, and of those `tied` in the score.

        Each pair counts once, whatever its weights. So without `weights` or `folds`, Harrell's and
        Antolini's C are (concordant + tied / 2) / (concordant + discordant + tied).

        Returns
        -------
        Table
            A row for each row of this result's frame.
        """
        ledger = self._data_for("pairs")
        if ledger.members:
            raise ValueError("Each data set has its own pairs. Call `pairs()` before pooling.")
        counts = _count(ledger.analysis, self._curves) * ~np.isnan(self._data["estimate"])[:, None]
        data = {name: self._data[name] for name in ("score", *self.labels, "time")}
        data |= dict(zip(_KINDS, counts.T.round().astype(np.int64), strict=True))
        return Table(f"Pairs behind {self.title}", data, self.definitions, len(counts) == 1)

    def _following(self, curves: Mapping[str, Curves]) -> Self:
        scores = "each pair is compared by its risks at the time of its event"
        return replace(self, _curves=curves, definitions=replace(self.definitions, scores=scores))


def _count(analysis: Analysis, curves: Mapping[str, Curves]) -> Floats:
    counts = np.zeros((len(analysis.cells), len(analysis.names), len(analysis.times), len(_KINDS)))
    for cell, k, h in np.ndindex(counts.shape[:3]):
        if study := analysis.cells[cell]:
            ranking = ranking_of(study.scores.at(h).each[k], curves, study.cohort)
            pairs = PeriodPairs(
                study.cohort, ranking, float(analysis.times[h]), np.sign(study.weight)
            )
            counts[cell, k, h] = pairs.counts()
    return counts.reshape(-1, len(_KINDS))
