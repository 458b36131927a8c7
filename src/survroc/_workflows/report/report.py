"""The result of `evaluate`."""

from dataclasses import dataclass
from textwrap import fill

import numpy as np

from survroc._data import columns
from survroc._io.text import Columns, html_lines, printable
from survroc._results.roc import RocCurve
from survroc._results.table import Result, Table
from survroc._workflows.report import breakdowns, checks, cutoffs, methods, risk_groups, sections
from survroc._workflows.report.page import Page, Section
from survroc._workflows.report.results import Results

_WIDTH = 100


@dataclass(frozen=True, eq=False, repr=False)
class Report(Results, Page, Result):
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
        For each horizon that has risks: `time`, `brier`, `null_brier`, `ipa`, `calibration`,
        `net_benefit` and the summary table's `threshold`.
    risk_groups : dict of RiskGroups
        By score, with those in `lower_is_worse` negated.
    subgroups, landmarks : tuple of Estimates
        With `by` or `landmarks`: the AUC in each group or at each landmark, and then observed /
        expected, the slope and the Brier score for each horizon that has risks. The other
        attributes are for all groups together, at the first landmark.
    diagnostics : Diagnostics
        With the scores in `lower_is_worse` negated.
    findings : tuple of Finding
    lower_is_worse : tuple of str
    definitions : Definitions
    """

    def methods(self) -> str:
        """A paragraph for a paper's methods section, followed by its numbered references."""
        return methods.of_report(self).as_text()

    def roc(self, score: str, time: float) -> RocCurve:
        """The whole curve of one score at one of the horizons, under the shared censoring model.

        A score in `lower_is_worse` is negated here, and so are its thresholds.
        """
        name = columns.one_of(score, "score", self.auc.names)
        horizon = columns.number(self._samples[0].surv.in_own_unit(time, "time"), "time")
        if horizon not in self.auc.times:
            raise ValueError(f"`time` must be one of {self.definitions.horizons}, got {horizon:g}.")
        return RocCurve._of(self._samples[0].view(name, horizon))

    @property
    def cutoffs(self) -> Table | None:
        """Youden's cutoff for each defined horizon and score, on the score's own scale.

        The columns are `score`, `time` and those of `RocCurve.cutoff`. None with `folds` or
        `within`.
        """
        by_time = sorted(self._curves, key=lambda each: each.time)
        found = [(each.name, each.time, each.cutoff._data) for each in by_time if each.cutoff]
        if not found:
            return None
        names, times, rows = zip(*found, strict=True)
        data = {"score": np.array(names, object), "time": np.array(times)}
        data |= {column: np.concatenate([row[column] for row in rows]) for column in rows[0]}
        return Table("Cutoffs by Youden's index", data, self.definitions, False)

    def _title(self) -> str:
        return self._wording.title or "Time-dependent ROC analysis"

    def _sections(self) -> list[Section]:
        return [
            *sections.opening(self),
            self._follow_up.section(),
            sections.performance(self),
            *sections.discrimination(self),
            sections.risks(self),
            risk_groups.section(self),
            *breakdowns.sections(self),
            cutoffs.section(self),
            checks.section(self),
            methods.of_report(self).section(),
        ]

    def _columns(self) -> Columns:
        return self.auc._columns()

    def _shown(self) -> list[Columns]:
        return [self._columns(), *(self.contrasts._shown() if self.contrasts else ())]

    def _remarks(self) -> list[str]:
        wording = self._wording
        findings = [f"{each.lead} {each.text}" for each in map(wording.finding, self.findings)]
        return [
            *self._follow_up.left_out(),
            *wording.notes,
            *(f"Lower is worse for {name}, so it is reversed." for name in self.lower_is_worse),
            *(findings or ["The diagnostics found nothing."]),
        ]

    def __repr__(self) -> str:
        remarks = (
            fill(printable(each), _WIDTH, subsequent_indent="  ") for each in self._remarks()
        )
        return "\n".join([*remarks, "", super().__repr__()])

    def _repr_html_(self) -> str:
        return html_lines(self._remarks()) + super()._repr_html_()
