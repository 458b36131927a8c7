"""The top of a page: warnings, then the headline, and the one table of all measures."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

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

ASPECTS = ("Discrimination", "Calibration", "Overall accuracy", "Clinical use")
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


class Compared(NamedTuple):
    """A row of the summary: a measure of each score, and how each differs from the first.

    The first of the `details` continues the measure's name, as in "at 5 years".
    """

    aspect: str
    measure: str
    details: tuple[str, ...]
    values: dict[str, Reading]
    differences: dict[str, Reading]


def compare(aspect: str, result: Estimates, *details: str, **where: Any) -> Compared:
    gaps = differences(result, result.names[0], **where)
    return Compared(aspect, result.measure, details, values(result, **where), gaps)


def differences(result: Estimates, reference: str, **where: Any) -> dict[str, Reading]:
    """Each other score minus the `reference`."""
    others = [name for name in dict.fromkeys(result.names) if name != reference]
    found = values(result.contrasts(reference, between="score"), **where) if others else {}
    return {name: found[f"{name} - {reference}"] for name in others}


def compare_aucs(area: Estimates, wording: Wording) -> list[Compared]:
    """A row for each horizon, and their mean, which inherits the weakness of any of them."""
    rows = []
    horizons = zip(area.times, area.n_cases[0], area.n_controls[0], strict=True)
    for time, cases, controls in sorted(horizons):
        counts = f"({counted(cases, 'case')}, {counted(controls, 'control')})"
        row = compare("Discrimination", area, f"at {wording.when(time)}", counts, time=time)
        rows.append(row._replace(measure="AUC"))
    return [*rows, *time_average("Discrimination", "Time-averaged AUC", area, wording)]


def compare_calibration(summary: Estimates, at: str, **where: Any) -> list[Compared]:
    return [
        Compared("Calibration", title, (at,), values(summary, measure=measure, **where), {})
        for measure, title in CALIBRATION.items()
    ]


def compare_brier(brier: BrierEstimates, at: str, **where: Any) -> list[Compared]:
    aspect, (null,) = "Overall accuracy", values(brier.null(), **where).values()
    others = {
        "Brier score of one risk for all": dict.fromkeys(brier.names, null),
        "IPA": values(brier.ipa(), **where),
    }
    return [
        compare(aspect, brier, at, **where)._replace(measure="Brier score"),
        *(Compared(aspect, measure, (at,), found, {}) for measure, found in others.items()),
    ]


def time_average(aspect: str, measure: str, result: Estimates, wording: Wording) -> list[Compared]:
    defined = defined_times(result)
    if len(defined) < 2:
        return []
    span = f"from {wording.span(defined[0])} to {wording.span(defined[-1])}"
    row, found = compare(aspect, result.integrated(), span), {}
    for (name, value), notes in zip(row.values.items(), result.note, strict=True):
        weak = [t for t, note in zip(result.times, notes, strict=True) if note and t in defined]
        at = wording.when(*sorted(weak)) if weak else ""
        note = at and f"includes {at}, where there is a caution"
        found[name] = value._replace(note=note)
    gaps = {name: value._replace(note="") for name, value in row.differences.items()}
    return [row._replace(measure=measure, values=found, differences=gaps)]


def cautions(
    shown: Iterable[dict[str, Reading]], wording: Wording, said: Collection[str] = ()
) -> list[Text]:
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


def section(
    compared: Sequence[Compared], names: Sequence[str], wording: Wording, title: str = "Performance"
) -> Section:
    """A column for each score, with a key to the measures."""
    rows: dict[str, list[Row]] = {}
    for each in sorted(compared, key=lambda each: ASPECTS.index(each.aspect)):
        rows.setdefault(each.aspect, []).extend(_rows(each, names, wording))
    header = ["Measure", *map(wording.label, names)]
    shown = {each.measure for each in compared}
    key = [text for measure, text in _EXPLAINED.items() if measure in shown]
    if not wording.level:
        key.append("No intervals or tests were asked for.")
    elif any(each.differences for each in compared):
        key.append("Differences are paired, and their p-values are not adjusted for their number.")
    table = PageTable("summary", title + wording.brackets, header, rows, "Aspect")
    return Section("summary", "Summary", [table, Text(" ".join(key), "quiet")])


def decimals_for(measure: str, estimates: Iterable[float]) -> int:
    return significant(estimates) if measure.startswith(_ON_THE_RISK_SCALE) else 3


def _rows(compared: Compared, names: Sequence[str], wording: Wording) -> list[Row]:
    decimals = decimals_for(compared.measure, (each.estimate for each in compared.values.values()))
    when, *details = compared.details
    heading = TableCell(f"{compared.measure} {when}", tuple(details))
    rows = [wording.row(heading, map(compared.values.get, names), decimals)]
    if not all(math.isnan(each.estimate) for each in compared.differences.values()):
        heading = TableCell("", (f"Difference from {next(iter(compared.values))}",))
        decimals += compared.measure.startswith(_ON_THE_RISK_SCALE)
        rows.append(wording.row(heading, map(compared.differences.get, names), decimals))
    return rows
