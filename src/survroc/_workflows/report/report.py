"""The result of `evaluate`."""

import os
from dataclasses import dataclass
from textwrap import fill

import numpy as np

from survroc._api.prepare import one_horizon
from survroc._data import columns
from survroc._inference.views import view
from survroc._io.output import write_atomically
from survroc._io.text import Columns, html_lines, printable
from survroc._results.roc import RocCurve
from survroc._results.table import Result, Table
from survroc._workflows.report import methods, page
from survroc._workflows.report.contents import Contents
from survroc._workflows.report.wording import explained

_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False)
class Report(Contents, Result):
    """An evaluation of some scores. The object keeps the subjects' data, but the page does not.

    Attributes
    ----------
    auc : Estimates
        At the horizons, in ascending order.
    integrated : Estimates or None
        The mean AUC over the horizons, if two or more are defined.
    contrasts : Estimates or None
        Paired differences in AUC, if there are two or more scores.
    over_time : Estimates or None
        The AUC on a grid up to the last defined horizon.
    concordance : tuple of Estimates
        Uno's C and Harrell's, up to the last defined horizon.
    risks : tuple
        For each horizon that has risks: `time`, `brier`, `null_brier`, `ipa`, `calibration` and
        `net_benefit`.
    diagnostics : Diagnostics
        With the scores in `lower_is_worse` negated.
    findings : tuple of Finding
    lower_is_worse : tuple of str
    definitions : Definitions
    """

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page, whole or not at all: one HTML file that needs nothing else."""
        write_atomically(path, self.to_html().encode())

    def to_html(self) -> str:
        """The page that `save` writes."""
        return page.render(self)

    def methods(self) -> str:
        """A paragraph for a paper's methods section, followed by its numbered references."""
        return methods.as_text(self)

    def roc(self, score: str, time: float) -> RocCurve:
        """The whole curve of one score at one of the horizons, under the shared censoring model.

        A score in `lower_is_worse` is negated here, and so are its thresholds.
        """
        name, horizon = columns.one_of(score, "score", self.auc.names), one_horizon(time)
        if horizon not in self.auc.times:
            raise ValueError(f"`time` must be one of {self.definitions.horizons}, got {horizon:g}.")
        return RocCurve._of(view(self._analysis, horizon, [name]))

    @property
    def cutoffs(self) -> Table | None:
        """Youden's cutoff for each defined horizon and score, on the score's own scale.

        The columns are `score`, `time` and those of `RocCurve.cutoff`. None with folds.
        """
        found = [(p.name, p.time, p.cutoff._data) for p in self._panels if p.cutoff]
        if not found:
            return None
        names, times, rows = zip(*found, strict=True)
        data = {"score": np.array(names, object), "time": np.array(times)}
        data |= {column: np.concatenate([row[column] for row in rows]) for column in rows[0]}
        return Table("Cutoffs by Youden's index", data, self.definitions, False)

    def _title(self) -> str:
        return page.title(self)

    def _columns(self) -> Columns:
        return self.auc._columns()

    def _shown(self) -> list[Columns]:
        return [self._columns(), *(self.contrasts._shown() if self.contrasts else ())]

    def _remarks(self) -> list[str]:
        findings = [
            f"{'Serious' if each.serious else 'Caution'}: {explained(each, self.lower_is_worse)}"
            for each in self.findings
        ]
        reverse = [f"Lower is worse for {name}, so it is reversed." for name in self.lower_is_worse]
        return [*self._wording.notes, *reverse, *(findings or ["The diagnostics found nothing."])]

    def __repr__(self) -> str:
        remarks = (
            fill(printable(each), _WIDTH, subsequent_indent="  ") for each in self._remarks()
        )
        return "\n".join([super().__repr__(), "", *remarks])

    def _repr_html_(self) -> str:
        return super()._repr_html_() + html_lines(self._remarks())
