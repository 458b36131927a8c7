"""The result of `evaluate`."""

from functools import partial

from survroc._data import columns
from survroc._io.text import Columns
from survroc._results.roc import RocCurve, RocCurves
from survroc._results.table import Result
from survroc._workflows.report import breakdowns, checks, cohort, sections
from survroc._workflows.report.blocks import Text
from survroc._workflows.report.methods import ReportMethods
from survroc._workflows.report.page import Contents, Page
from survroc._workflows.report.results import Results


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
    cutoffs : Table or None
        Youden's cutoff for each defined horizon and score, on the score's own scale: `score`,
        `time` and the columns of `RocCurve.cutoff`. None with `folds`, `within` or `imputation`.
    diagnostics : Diagnostics
        Those of the whole cohort at every landmark, with the scores in `lower_is_worse` negated.
        With `imputation`, they are those of one data set.
    findings : tuple of Finding
        Those of every landmark, listed subgroup and imputation.
    lower_is_worse : tuple of str
    definitions : Definitions
    """

    _default_title = "Time-dependent ROC analysis"

    def roc(self, score: str, time: float) -> RocCurve:
        """The whole curve of one score at one of the horizons, under the shared censoring model.

        A score in `lower_is_worse` is negated here, and so are its thresholds. Imputations give
        the mean of their curves.
        """
        name = columns.one_of(score, "score", self.auc.names)
        horizon = columns.number(self._samples[0].surv.in_own_unit(time, "time"), "time")
        if horizon not in self.auc.times:
            raise ValueError(f"`time` must be one of {self.definitions.horizons}, got {horizon:g}.")
        curves: RocCurves = RocCurves._from(self.auc)
        return curves._where(score=name, time=horizon)[0]

    def _contents(self) -> Contents:
        every: Contents = [
            ("answer", "", partial(sections.answer, self)),
            ("findings", "", partial(sections.findings, self)),
            ("cohort", "Cohort", partial(cohort.fill, self._follow_up)),
            ("summary", "Summary", partial(sections.performance, self)),
            ("roc", "ROC curves", partial(sections.roc, self)),
            ("over-time", "AUC over time", partial(sections.over_time, self)),
            ("calibration", "Calibration and net benefit", partial(sections.risks, self)),
            ("risk-groups", "Risk groups", partial(sections.risk_groups, self)),
            ("subgroups", "Subgroups", partial(breakdowns.subgroups, self)),
            ("landmarks", "Landmarks", partial(breakdowns.landmarks, self)),
            ("cutoffs", "Cutoffs", partial(sections.cutoffs, self)),
            ("checks", "Checks", partial(checks.fill, self)),
            ("methods", "Methods", lambda section: section.blocks.extend(self._methods())),
        ]
        return [each for each in every if each[0] not in self._omit]

    def _methods(self) -> list[Text]:
        text = ReportMethods(self)
        return text.paragraphs(text.sentences())

    def _columns(self) -> Columns:
        return self.auc._columns()

    def _shown(self) -> list[Columns]:
        return [self._columns(), *(self.contrasts._shown() if self.contrasts else ())]

    def _remarks(self) -> list[str]:
        findings = [
            f"{'Serious' if each.serious else 'Caution'}. {self._wording.finding(each)}"
            for each in self.findings
        ]
        return [
            *cohort.exclusions(self._follow_up, self._wording),
            *self._wording.notes,
            *(f"Lower is worse for {name}, so it is reversed." for name in self.lower_is_worse),
            *(findings or ["The diagnostics found nothing."]),
        ]
