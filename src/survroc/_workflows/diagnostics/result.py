"""What `diagnose` returns."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

from survroc._io.text import Columns
from survroc._results import plots
from survroc._results.table import Result, Table
from survroc._results.wording import Definitions
from survroc._workflows.diagnostics import panels
from survroc._workflows.diagnostics.findings import Finding

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAVEAT = (
    "No diagnostic can prove that censoring is independent of the outcome: the data do not show "
    "what happened to those who left."
)
_PANELS_ACROSS = 3
_KEYS = ("group", "landmark", "time")
_COUNTS = ("n_cases", "n_controls", "n_censored", "effective_cases", "effective_controls")


@dataclass(frozen=True, eq=False, repr=False)
class Diagnostics(Result):
    """Findings, and the tables behind them. `to_frame()` gives the `horizons` table.

    Every row of a table has a `verdict`: `passed`, `negligible`, `allowed_for`, `not_tested`, or
    the code of the finding that it led to.

    Attributes
    ----------
    findings : tuple of Finding
        The serious ones first. Empty if nothing was found.
    horizons : Table
        Counts, effective sizes, the smallest G and the largest weights.
    influence : Table
        The most influential rows, counting from 0, and the effect of leaving each out.
    censoring_fit : Table
        Observed and predicted censoring, by fifth of each score and by the user's groups.
    dependence : Table
        A test of whether censoring, and late entry, depend on each score.
    weighting : Table
        The AUC under marginal and score-conditional weights.
    bandwidths : Table or None
        For incident cases, the AUC across a range of bandwidths.
    other_scores : Table or None
        With several scores, whether censoring depends on one that another's weights leave out.
    definitions : Definitions
    """

    findings: tuple[Finding, ...]
    horizons: Table
    influence: Table
    censoring_fit: Table
    dependence: Table
    weighting: Table
    bandwidths: Table | None
    other_scores: Table | None
    definitions: Definitions

    def plot(self, figure: "Figure | None" = None) -> "Figure":
        """A panel for each table, in a new figure or in an empty one that you pass."""
        drawn = [
            (panels.sizes, self.horizons),
            (panels.weights, self.horizons),
            (panels.influence, self.influence),
            (panels.censoring_fit, self.censoring_fit),
            (panels.dependence, self.dependence),
            (panels.weighting, self.weighting),
        ]
        if self.bandwidths is not None:
            drawn.append((panels.bandwidths, self.bandwidths))
        rows = math.ceil(len(drawn) / _PANELS_ACROSS)
        if figure is None:
            from matplotlib import pyplot

            figure = pyplot.figure(figsize=(12, 4.2 * rows), layout="constrained")
        elif not hasattr(figure, "add_gridspec"):
            given = type(figure).__name__
            raise TypeError(f"`figure` must be a matplotlib figure or None, got {given}.")
        grid = figure.add_gridspec(rows, _PANELS_ACROSS)
        for place, (panel, table) in enumerate(drawn):  # The last takes what is left of its row.
            ax = figure.add_subplot(grid[place:] if place == len(drawn) - 1 else grid[place])
            panel(ax, table)
            if ax.get_legend_handles_labels()[0]:
                plots.legend(ax)
        return figure

    def _title(self) -> str:
        return self.horizons.title

    def _columns(self) -> Columns:
        return self.horizons._columns()

    def _shown(self) -> list[Columns]:
        # Two tables, as one would be too wide for a terminal.
        every = self._columns()
        counts = (*_COUNTS, "verdict", "note")
        return [
            {name: every[name] for name in every if name in _KEYS or (name in counts) == first}
            for first in (True, False)
        ]

    def _heading(self) -> str:
        count = len(self.findings)
        return f"Diagnostics: {count or 'no'} finding{'s' * (count != 1)}"

    def _remarks(self) -> list[str]:
        items = (f"- {each.code}{' (serious)' * each.serious}: {each}" for each in self.findings)
        return [self._heading(), *items, CAVEAT]
