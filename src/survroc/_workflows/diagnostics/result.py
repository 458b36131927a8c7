"""What `diagnose` returns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np

from survroc._inference.analysis import Analysis
from survroc._io.text import Columns, printable
from survroc._results.definitions import Definitions
from survroc._results.table import Result, Table
from survroc._weights.cases import Windows
from survroc._workflows.diagnostics import panels
from survroc._workflows.diagnostics.balance import OtherScore
from survroc._workflows.diagnostics.censoring_fit import GroupFit
from survroc._workflows.diagnostics.counts import Counts
from survroc._workflows.diagnostics.dependence import Dependence
from survroc._workflows.diagnostics.findings import Finding, Sign
from survroc._workflows.diagnostics.influence import LeftOut
from survroc._workflows.diagnostics.weighting import Reweighted, Rewindowed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAVEAT = (
    "No diagnostic can prove that censoring is independent of the outcome: the data do not show "
    "what happened to those who left."
)
_WIDTH = 100
_TABLES = {
    "horizons": (Counts, "Cases, controls and weights"),
    "influence": (LeftOut, "The most influential rows, each left out"),
    "censoring_fit": (GroupFit, "Share censored by the horizon"),
    "dependence": (Dependence, "Censoring on each score, per SD of its ranks"),
    "other_scores": (OtherScore, "Censoring on other scores, under each score's weights"),
    "weighting": (Reweighted, "AUC under marginal and score-conditional weights"),
    "bandwidths": (Rewindowed, "AUC across bandwidths"),
}
_KEYS = ("group", "landmark", "time")
_COUNTS = ("n_cases", "n_controls", "n_censored", "effective_cases", "effective_controls")


@dataclass
class Evidence:
    """One cell's rows of each table, and the signs of faults among them."""

    signs: list[Sign] = field(default_factory=list)
    horizons: list[Counts] = field(default_factory=list)
    influence: list[LeftOut] = field(default_factory=list)
    censoring_fit: list[GroupFit] = field(default_factory=list)
    dependence: list[Dependence] = field(default_factory=list)
    other_scores: list[OtherScore] = field(default_factory=list)
    weighting: list[Reweighted] = field(default_factory=list)
    bandwidths: list[Rewindowed] = field(default_factory=list)

    def extend(self, other: "Evidence") -> None:
        for name, rows in vars(other).items():
            getattr(self, name).extend(rows)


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

    @classmethod
    def _of(
        cls,
        findings: tuple[Finding, ...],
        cells: Sequence[Evidence],
        analysis: Analysis,
        definitions: Definitions,
    ) -> "Diagnostics":
        subjects = analysis.study.cohort.subjects
        late = subjects.surv.entry is not None and subjects.landmarks is None
        unused = () if late else ("smallest_risk_set", "process")

        def table(name: str) -> Table:
            (kind, title), by_cell = _TABLES[name], [getattr(cell, name) for cell in cells]
            rows, sizes = [row for own in by_cell for row in own], list(map(len, by_cell))
            types = get_type_hints(kind)
            # In `censoring_fit`, `group` names a fifth of the score or a label in `groups`.
            data = {
                "subgroup" if key in types else key: label.values.repeat(sizes)
                for key, label in analysis.labels.items()
            }
            for place, (key, of) in enumerate(types.items()):
                if key not in unused:
                    data[key] = np.fromiter(
                        (row[place] for row in rows), object if of is str else of
                    )
            return Table(title, data, definitions, False)

        tables: dict[str, Any] = {name: table(name) for name in _TABLES}
        if not isinstance(analysis.study.cases, Windows):
            tables["bandwidths"] = None
        if len(analysis.names) == 1:
            tables["other_scores"] = None
        return cls(findings, definitions=definitions, **tables)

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
        return panels.draw(figure, drawn)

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

    def _items(self) -> list[str]:
        return [f"{each.code}{' (serious)' * each.serious}: {each}" for each in self.findings]

    def __repr__(self) -> str:
        items = [
            fill(printable(item), _WIDTH, initial_indent="- ", subsequent_indent="  ")
            for item in self._items()
        ]
        return "\n".join([self._heading(), *items, fill(CAVEAT, _WIDTH), "", super().__repr__()])

    def _repr_html_(self) -> str:
        items = "".join(f"<li>{escape(printable(item))}</li>" for item in self._items())
        top = f"<p><b>{self._heading()}</b></p><ul>{items}</ul><p>{CAVEAT}</p>"
        return top + super()._repr_html_()
