"""The top of a page: warnings, then the headline, and the one table of all measures."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from survroc._base.messages import parts
from survroc._results.estimates import BrierEstimates, Estimates
from survroc._results.wording import p_text
from survroc._workflows.report.blocks import Cell, Row, Section, by_score, rows
from survroc._workflows.report.wording import (
    Wording,
    and_list,
    counted,
    defined_times,
    has_limits,
    number,
    percent,
    significant,
    with_interval,
)

ByScore = dict[str, Row]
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
    """The table of all measures, with a column for each score. It starts with the AUC."""

    def __init__(self, section: Section, title: str, area: Estimates) -> None:
        self._area, self._wording = area, section.wording
        self._measures: set[str] = set()
        header = ["Measure", *map(section.wording.label, area.names)]
        self._table = section.table("summary", title, area, header)
        self._table.part_header = "Aspect"
        self._table.parts = {aspect: [] for aspect in _ASPECTS}
        horizons = zip(area.times, area.n_cases[0], area.n_controls[0], strict=True)
        for time, cases, controls in sorted(horizons):
            counts = f"({counted(cases, 'case')}, {counted(controls, 'control')})"
            self.compare(DISCRIMINATION, "AUC", area, time, counts)
        self.time_average(DISCRIMINATION, "Time-averaged AUC", area)

    def add(
        self, aspect: str, measure: str, found: ByScore, gaps: ByScore, when: str, *details: str
    ) -> None:
        """A line of values, and beneath it their `gaps` from the first, if there are any."""
        self._measures.add(measure)
        decimals = decimals_for(measure, (row["estimate"] for row in found.values()))
        cells = (found.get(name, "") for name in self._area.names)
        self._table.add(Cell(f"{measure} {when}", details), *cells, under=aspect, decimals=decimals)
        if not all(math.isnan(row["estimate"]) for row in gaps.values()):
            heading = Cell("", (f"Difference from {next(iter(found))}",))
            cells = (gaps.get(name, "") for name in self._area.names)
            decimals += measure.startswith(_ON_THE_RISK_SCALE)
            self._table.add(heading, *cells, under=aspect, decimals=decimals)

    def compare(
        self, aspect: str, measure: str, result: Estimates, time: float, *details: str
    ) -> None:
        when = f"{result.definitions.when} {self._wording.when(time)}"
        gaps = differences(result, result.names[0], time=time)
        self.add(aspect, measure, by_score(result, time=time), gaps, when, *details)

    def calibration(self, summary: Estimates, time: float) -> None:
        for measure, title in CALIBRATION.items():
            found = by_score(summary, measure=measure, time=time)
            self.add("Calibration", title, found, {}, f"at {self._wording.when(time)}")

    def brier(self, brier: BrierEstimates, time: float) -> None:
        self.compare(ACCURACY, "Brier score", brier, time)
        at = f"at {self._wording.when(time)}"
        null = dict.fromkeys(brier.names, *by_score(brier.null(), time=time).values())
        self.add(ACCURACY, "Brier score of one risk for all", null, {}, at)
        self.add(ACCURACY, "IPA", by_score(brier.ipa(), time=time), {}, at)

    def net_benefit(self, curve: Estimates, time: float, threshold: float) -> None:
        at, found = f"at {self._wording.when(time)}", by_score(curve, threshold=threshold)
        gaps = differences(curve, curve.names[0], threshold=threshold)
        treated = f"{at}, treating above a risk of {percent(threshold)}"
        self.add(USE, "Net benefit", found, gaps, treated)
        gains = differences(curve, "treat all", threshold=threshold)
        self.add(USE, "Gain over treating all", gains, {}, at)

    def time_average(self, aspect: str, measure: str, result: Estimates) -> None:
        """The mean over the defined horizons inherits the weakness of any of them."""
        defined, wording = defined_times(result), self._wording
        if len(defined) < 2:
            return
        mean = result.integrated()
        found, gaps = by_score(mean), differences(mean, mean.names[0])
        for name, row in found.items():
            weak = sorted(x["time"] for x in rows(result, score=name, time=defined) if x["note"])
            row["note"] = weak and f"includes {wording.when(*weak)}, where there is a caution"
        gaps = {name: row | {"note": ""} for name, row in gaps.items()}
        span = f"from {wording.span(defined[0])} to {wording.span(defined[-1])}"
        self.add(aspect, measure, found, gaps, span)

    def key(self) -> str:
        """What the measures in the table mean."""
        key = [text for measure, text in _EXPLAINED.items() if measure in self._measures]
        if not has_limits(self._area):
            key.append("No intervals or tests were asked for.")
        elif len(self._area.names) > 1:
            key += ["Differences are paired, and their p-values are not adjusted for their number."]
        return " ".join(key)


def differences(result: Estimates, reference: str, **where: Any) -> ByScore:
    """Each other score minus the `reference`."""
    others = [name for name in dict.fromkeys(result.names) if name != reference]
    found = by_score(result.contrasts(reference, between="score"), **where) if others else {}
    return {name: found[f"{name} - {reference}"] for name in others}


def cautions(section: Section, shown: list[Row], said: Collection[str] = ()) -> None:
    """Each note on these rows once, with whose it is. Those with a code in `said` are skipped."""
    owners: dict[str, list[str]] = {}
    for row in shown:
        for part in parts(row["note"]):
            if getattr(part, "code", None) not in said:
                owners.setdefault(section.wording.sentence(part), []).append(row["score"])
    for text, own in owners.items():
        of_all = set(own) == {row["score"] for row in shown}
        whose = "" if of_all else f" for {and_list(dict.fromkeys(own))}"
        section.text(text, "caution", f"Caution{whose}.")


def headline(start: str, area: Estimates, time: float, wording: Wording) -> str:
    """`start` says where, as in "At 5 years". A score leads only if a test bears that out."""
    found, level = by_score(area, time=time), area.level
    best, *others = sorted(found, key=lambda name: -found[name]["estimate"])
    gaps = differences(area, best, time=time)
    name, value = wording.label(best), with_interval(found[best], level)
    opening = f"{start}, {name} has an AUC of {value}."
    if not others:
        return opening

    def listed(names: Sequence[str]) -> str:
        return and_list(f"{n} ({number(found[n]['estimate'])})" for n in names)

    # Scores that rank alike differ by exactly 0, which needs no test.
    tests = {n: gaps[n]["p_value"] if gaps[n]["estimate"] else 1.0 for n in others}
    close = [other for other in others if not tests[other] < 1 - level]
    if not close:
        return (
            f"{start}, {name} has the highest AUC, {value}. Next is {listed(others[:1])}, "
            f"with {p_text(tests[others[0]])} for the difference."
        )
    if any(math.isnan(tests[other]) for other in close):
        return f"{opening} No test compares it with {listed(close)}."
    least = min(tests[other] for other in close)
    test = p_text(least) if len(close) == 1 else f"the smallest p is {number(least)}"
    return f"{opening} The data cannot tell whether it differs from {listed(close)}: {test}."


def decimals_for(measure: str, estimates: Iterable[float]) -> int:
    return significant(estimates) if measure.startswith(_ON_THE_RISK_SCALE) else 3
