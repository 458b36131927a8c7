"""The top of a page: warnings, then the headline, and the one table of all measures."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from survroc._base.messages import parts
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._workflows.report.page import PageTable, Row, Section, TableCell, Text
from survroc._workflows.report.wording import (
    Reading,
    Wording,
    and_list,
    counted,
    defined_times,
    number,
    p_value,
    significant,
    values,
    with_interval,
)

Readings = dict[str, Reading]
DISCRIMINATION, ACCURACY, USE = "Discrimination", "Overall accuracy", "Clinical use"
_ASPECTS = (DISCRIMINATION, "Calibration", ACCURACY, USE)
NO_AUC = "The data support none of these horizons, so there is no AUC."
CALIBRATION = {
    "observed_expected": "Observed / expected",
    "intercept": "Calibration intercept",
    "slope": "Calibration slope",
    "ici": "ICI",
    "e50": "E50",
    "e90": "E90",
}
# These are small when the event is rare, so they get significant digits.
_ON_THE_RISK_SCALE = ("Brier", "Integrated Brier", "ICI", "E50", "E90", "Net benefit", "Gain")
_EXPLAINED = {
    "AUC": "The AUC is the chance that a case has a worse score than a control: 0.5 is a coin "
    "toss, and 1 is perfect.",
    "Uno's C": "Concordance (C) is the same chance for all pairs up to that time. Uno's corrects "
    "for censoring.",
    "Harrell's C": "Harrell's does not, so it depends on this study's follow-up.",
    "Observed / expected": "Observed / expected is 1 when the risks are right on average.",
    "Calibration slope": "The ideal intercept is 0 and the ideal slope 1; a lower slope means "
    "that the risks are too extreme.",
    "ICI": "ICI, E50 and E90 are the mean, median and 90th percentile of the gap between "
    "predicted and smoothed observed risk; a lower limit of 0 fits perfect calibration.",
    "Brier score": "The Brier score is the mean squared error, so lower is better.",
    "IPA": "The index of prediction accuracy (IPA) is the share of that error saved against "
    "giving everyone one risk.",
    "Gain over treating all": "Net benefit is in true positives per subject, when those above "
    "the stated risk are treated. Treating nobody gives 0.",
}


class Summary:
    """The table of all measures, with a column for each score. Its rows are added in turn.

    `where` picks a result's rows by their labels, as in `time=5`.
    """

    def __init__(self, area: Estimates, wording: Wording) -> None:
        """It starts with the AUC at each horizon, and their mean."""
        self._names, self._wording = area.names, wording
        self._rows: dict[str, list[Row]] = {aspect: [] for aspect in _ASPECTS}
        self._measures: set[str] = set()
        horizons = zip(area.times, area.n_cases[0], area.n_controls[0], strict=True)
        for time, cases, controls in sorted(horizons):
            counts = f"({counted(cases, 'case')}, {counted(controls, 'control')})"
            self.compare(DISCRIMINATION, "AUC", area, f"at {wording.when(time)}", counts, time=time)
        self.time_average(DISCRIMINATION, "Time-averaged AUC", area)

    def add(
        self, aspect: str, measure: str, found: Readings, gaps: Readings, when: str, *details: str
    ) -> None:
        """A row of values, and beneath it their `gaps` from the first, if there are any."""
        self._measures.add(measure)
        row, rows = self._wording.row, self._rows[aspect]
        decimals = decimals_for(measure, (each.estimate for each in found.values()))
        heading = TableCell(f"{measure} {when}", details)
        rows.append(row(heading, map(found.get, self._names), decimals))
        if not all(math.isnan(each.estimate) for each in gaps.values()):
            heading = TableCell("", (f"Difference from {next(iter(found))}",))
            decimals += measure.startswith(_ON_THE_RISK_SCALE)
            rows.append(row(heading, map(gaps.get, self._names), decimals))

    def compare(
        self, aspect: str, measure: str, result: Estimates, *when: str, **where: Any
    ) -> None:
        gaps = differences(result, result.names[0], **where)
        self.add(aspect, measure, values(result, **where), gaps, *when)

    def calibration(self, summary: Estimates, at: str, **where: Any) -> None:
        for measure, title in CALIBRATION.items():
            self.add("Calibration", title, values(summary, measure=measure, **where), {}, at)

    def brier(self, brier: BrierEstimates, at: str, **where: Any) -> None:
        self.compare(ACCURACY, "Brier score", brier, at, **where)
        null = dict.fromkeys(brier.names, *values(brier.null(), **where).values())
        self.add(ACCURACY, "Brier score of one risk for all", null, {}, at)
        self.add(ACCURACY, "IPA", values(brier.ipa(), **where), {}, at)

    def time_average(self, aspect: str, measure: str, result: Estimates) -> None:
        """The mean over the defined horizons inherits the weakness of any of them."""
        defined, wording = defined_times(result), self._wording
        if len(defined) < 2:
            return
        mean, found = result.integrated(), {}
        for (name, value), notes in zip(values(mean).items(), result.note, strict=True):
            weak = [t for t, note in zip(result.times, notes, strict=True) if note and t in defined]
            at = wording.when(*sorted(weak)) if weak else ""
            found[name] = value._replace(note=at and f"includes {at}, where there is a caution")
        gaps = {
            name: gap._replace(note="") for name, gap in differences(mean, mean.names[0]).items()
        }
        span = f"from {wording.span(defined[0])} to {wording.span(defined[-1])}"
        self.add(aspect, measure, found, gaps, span)

    def section(self, title: str, *others: PageTable) -> Section:
        """The table with a key to its measures, and then any `others`."""
        wording = self._wording
        key = [text for measure, text in _EXPLAINED.items() if measure in self._measures]
        if not wording.level:
            key.append("No intervals or tests were asked for.")
        elif len(self._names) > 1:
            key.append(
                "Differences are paired, and their p-values are not adjusted for their number."
            )
        header = ["Measure", *map(wording.label, self._names)]
        parts = {aspect: rows for aspect, rows in self._rows.items() if rows}
        table = PageTable("summary", title + wording.brackets, header, parts, "Aspect")
        return Section("summary", "Summary", [table, Text(" ".join(key), "quiet"), *others])


def differences(result: Estimates, reference: str, **where: Any) -> Readings:
    """Each other score minus the `reference`."""
    others = [name for name in dict.fromkeys(result.names) if name != reference]
    found = values(result.contrasts(reference, between="score"), **where) if others else {}
    return {name: found[f"{name} - {reference}"] for name in others}


def cautions(shown: Iterable[Readings], wording: Wording, said: Collection[str] = ()) -> list[Text]:
    """Each note on these values once, with whose it is. Those with a code in `said` are skipped."""
    owners: dict[str, dict[str, None]] = {}
    everyone: set[str] = set()
    for name, value in (item for each in shown for item in each.items()):
        everyone.add(name)
        for part in parts(value.note):
            if getattr(part, "code", None) not in said:
                owners.setdefault(wording.sentence(part), {})[name] = None
    return [
        Text(
            text, "caution", "Caution." if everyone == set(own) else f"Caution for {and_list(own)}."
        )
        for text, own in owners.items()
    ]


def headline(start: str, area: Estimates, time: float, wording: Wording) -> str:
    """`start` says where, as in "At 5 years". A score leads only if a test bears that out."""
    found, level = values(area, time=time), area.level
    best, *others = sorted(found, key=lambda name: -found[name].estimate)
    behind_best = differences(area, best, time=time)
    name, value = wording.label(best), with_interval(found[best], level)
    opening = f"{start}, {name} has an AUC of {value}."
    if not others:
        return opening

    def listed(names: Sequence[str]) -> str:
        return and_list(f"{n} ({number(found[n].estimate)})" for n in names)

    # Scores that rank alike differ by exactly 0, which needs no test.
    tests = {n: behind_best[n].p_value if behind_best[n].estimate else 1.0 for n in others}
    close = [other for other in others if not tests[other] < 1 - level]
    if not close:
        return (
            f"{start}, {name} has the highest AUC, {value}. Next is {listed(others[:1])}, "
            f"with {p_value(tests[others[0]], 'p ')} for the difference."
        )
    if any(math.isnan(tests[other]) for other in close):
        return f"{opening} No test compares it with {listed(close)}."
    least = min(tests[other] for other in close)
    test = p_value(least, "p ") if len(close) == 1 else f"the smallest p is {number(least)}"
    return f"{opening} The data cannot tell whether it differs from {listed(close)}: {test}."


def decimals_for(measure: str, estimates: Iterable[float]) -> int:
    return significant(estimates) if measure.startswith(_ON_THE_RISK_SCALE) else 3
