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
            A row for each row of this result.
        """
        ledger = self._data_for("pairs")
        if ledger.members:
            raise ValueError("Each data set has its own pairs. Call `pairs()` before pooling.")
        counts = _count(ledger.analysis, self._curves) * ~np.isnan(self.estimate)
        data = {"score": np.array(self.names, object), **self.labels}
        data |= dict(zip(_KINDS, counts.T.round().astype(np.int64), strict=True))
        return Table(f"Pairs behind {self.measure}", data, self.definitions, len(self.names) == 1)

    def _following(self, curves: Mapping[str, Curves]) -> Self:
        scores = "each pair is compared by its risks at the time of its event"
        return replace(self, _curves=curves, definitions=replace(self.definitions, scores=scores))


def _count(analysis: Analysis, curves: Mapping[str, Curves]) -> Floats:
    counts = np.zeros((len(analysis.cells), len(analysis.names), len(_KINDS)))
    for own, study in zip(counts, analysis.cells, strict=True):
        for k, score in enumerate(study.scores.at(0).each if study else ()):
            assert study
            ranking, present = ranking_of(score, curves, study.cohort), np.sign(study.weight)
            own[k] = PeriodPairs(study.cohort, ranking, analysis.times[0], present).counts()
    return counts.reshape(-1, len(_KINDS))
