"""The opening of a report, and its sections on the whole cohort's results."""

from collections.abc import Collection
from itertools import chain
from typing import Any

import numpy as np

from survroc._base.messages import by_code
from survroc._inference.risk_groups import reason_for_censoring
from survroc._io.text import printable
from survroc._results import plots
from survroc._results.risk_groups import RiskGroups
from survroc._results.roc import RocCurves
from survroc._results.wording import p_text
from survroc._weights.support import FEW
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.report import cohort, summary
from survroc._workflows.report.blocks import Cell, PageTable, Row, Section, Slider, by_score, rows
from survroc._workflows.report.results import Results
from survroc._workflows.report.thresholds import Thresholds
from survroc._workflows.report.wording import (
    Wording,
    and_list,
    counted,
    exact,
    has_limits,
    interval,
    number,
    percent,
    significant,
    with_interval,
)

_NO_HORIZON = "the data support none of the horizons"
_MEASURES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_LISTED_STEPS = 9


def answer(report: Results, section: Section) -> None:
    """The cohort and the headline. Whatever touches the headline comes ahead of it."""
    time, area, ahead = report._main_time, report.auc, _on_headline(report)
    cohort.opening(report._follow_up, section)
    section.findings(ahead)
    if time is None:
        return section.text(summary.NO_AUC, "headline")

    def listed(shown: list[Row]) -> str:
        return and_list(f"{with_interval(row, area.level)} for {row['score']}" for row in shown)

    ratios = _ratios(report)
    summary.cautions(section, rows(area, time=time) + ratios, [each.code for each in ahead])
    start = "At" + section.wording.at(area._where(time=time)).removeprefix("at")
    text = summary.headline(start, area, time, section.wording)
    if 0 < len(ratios) <= 2:
        text += f" Observed / expected is {listed(ratios)}."
    section.text(text, "headline")
    if report._marginal:
        plain = listed(rows(report._marginal, time=time))
        section.text(f"With plain Kaplan–Meier weights, the AUC is {plain}.", "quiet")


def _on_headline(report: Results) -> list[Finding]:
    time = report._main_time
    return [f for f in report._main_findings if time is None or not f.times or time in f.times]


def _ratios(report: Results) -> list[Row]:
    """Observed / expected at the headline's horizon."""
    judged = [each.calibration for each in report.risks if each.time == report._main_time]
    return rows(judged[0].observed_expected) if judged else []


def findings(report: Results, section: Section) -> None:
    """The other findings, and what the page is about if that is not simply one whole data set."""
    if report._main_time is None:
        return
    wording, area, ratios = section.wording, report.auc, _ratios(report)
    rest = [each for each in report._main_findings if each not in _on_headline(report)]
    if len(area.times) > 1:
        with_risks = ratios and len(report.risks) < len(area.times)
        among = " among those with predicted risks" if with_risks else ""
        why = f"The headline takes the horizon that the data support best{among}."
        section.text(why + " These findings concern the others." * bool(rest), "quiet")
    section.findings(rest)
    found_elsewhere(report, section, report.findings)
    scope = []
    if report._landmark is not None:
        scope.append(
            "Horizons count from the landmark. Outside the section on landmarks, results are for "
            f"the {len(report._analysed.surv):,} subjects at risk at "
            f"{wording.when(report._landmark)}."
        )
    if report.subgroups:
        scope += ["Outside the section on subgroups, results and checks are for the whole cohort."]
    if report.definitions.within:
        scope.append(
            f"ROC curves, the AUC and concordance compare subjects within {wording.strata} only."
            + " Measures of predicted risks take the whole cohort." * bool(report.risks)
        )
    if len(report._samples) > 1:
        scope += [f"Estimates pool {len(report._samples):,} imputations, and each one was checked."]
    if scope:
        section.text(" ".join(scope), "quiet")
    noted = any(row["note"] for row in rows(area, time=report._main_time) + ratios)
    if not (report.findings or noted):
        passed = "the checks on sample sizes, weights and censoring passed."
        section.text(passed, lead="No findings:")


def found_elsewhere(report: Results, section: Section, found: Collection[Finding]) -> None:
    """Pointers to the findings on subgroups and other landmarks, which can be many."""
    in_groups = [f for f in found if f.group is not None]
    at_landmarks = [f for f in found if f.group is None and f.landmark != report._landmark]
    for title, where, own in (
        ("Subgroups", "in subgroups", in_groups),
        ("Landmarks", "at other landmarks", at_landmarks),
    ):
        if own:
            serious = sum(each.serious for each in own)
            count = counted(len(own), "finding") + f" ({serious:,} serious)" * bool(serious)
            section.warning(f"See {title} for {count} {where}.", bool(serious))


def performance(report: Results, section: Section) -> None:
    defined, pairs = report._defined, report.contrasts
    measures = summary.Summary(section, "Performance", report.auc)
    for each in report.concordance:
        measures.compare(summary.DISCRIMINATION, each.measure, each, defined[-1])
    for risk in report.risks:
        measures.calibration(risk.calibration.summary(), risk.time)
        measures.brier(risk.brier, risk.time)
        measures.net_benefit(risk.net_benefit, risk.time, risk.threshold)
    section.text(measures.key(), "quiet")
    if defined and pairs and len(pairs.names) >= len(report.auc.names):
        pairs, header = pairs._where(time=defined), ["First minus second", "Difference"]
        table = section.table("contrasts", "Differences in AUC for every pair", pairs, header)
        for row in rows(pairs):
            table.add(row["score"], row, under=row["time"])


def roc(report: Results, section: Section) -> None:
    if not report._defined:
        return section.absent(_NO_HORIZON)
    section.text("The dotted diagonal is chance.")
    for time in _horizons_shown(report, section, report.auc.times.tolist()):
        section.plot(f"roc-{time:.7g}", RocCurves._from(report.auc), time=time)


def over_time(report: Results, section: Section) -> None:
    if not report.over_time:
        return section.absent(_NO_HORIZON)
    section.plot("auc-over-time", report.over_time)
    if report.over_time is report.auc:
        section.text("Scores or weights were given for these horizons alone.", "quiet")
    wording, analysed = section.wording, report._analysed
    title = "Subjects at risk just after each time, and how follow-up had ended for the rest"
    if report._landmark is not None:
        title += f". Times count from the landmark at {wording.when(report._landmark)}"
    table = section.table("at-risk", title, None, ["Time", *analysed.counts(0)])
    for time in sorted({0, *report._defined}):
        table.add(wording.span(time), *(f"{count:,}" for count in analysed.counts(time).values()))


def risks(report: Results, section: Section) -> None:
    if not report.risks:
        reason = "calibration, Brier scores and decision curves need a column of predicted risks"
        return section.absent(reason)
    section.text(
        "Each risk is judged at the horizon that it predicts"
        + ", against all events up to then" * bool(report.definitions.kernel)
        + ". In calibration, dots are groups of subjects by predicted risk, the line is a smooth, "
        "the diagonal is perfect, and the histogram shows the risks. Acting on a risk pays at the "
        "thresholds where its decision curve is above both grey lines."
    )
    shown = _horizons_shown(report, section, report._risk_names)
    for each in report.risks:
        if each.time in shown:
            section.plot(f"calibration-{each.time:.7g}", each.calibration)
            section.plot(f"decision-curve-{each.time:.7g}", each.net_benefit)


def _horizons_shown(report: Results, section: Section, times: Collection[float]) -> list[float]:
    """Those that are defined. Figures have no footnotes, so this says which need care."""
    shown = [time for time in times if time in report._defined]
    if undefined := [time for time in times if time not in shown]:
        section.absent(f"{section.wording.when(*undefined)}, for the reason in the summary")
    if thin := [time for time in shown if any(time in f.times for f in report._main_findings)]:
        at = section.wording.when(*thin)
        section.warning(f"Read the findings at the top before the results at {at}.")
    return shown


def risk_groups(report: Results, section: Section) -> None:
    wording, names, found = section.wording, report.auc.names, report.risk_groups
    if not found:
        reason = "risk groups need a defined horizon, and a score that varies only between subjects"
        return section.absent(reason)
    about = (
        f"{how_groups_were_made(report)} The groups' test and "
        f"{'cause-specific ' * report._analysed.has_competing}hazard ratios use all of follow-up."
    )
    if others := [name for name in names if name not in found]:
        about += f" There are none for {and_list(others)}, where everyone has the same value."
    section.text(about)
    for name, groups in found.items():
        section.figure(f"risk-groups-{names.index(name) + 1}", groups.caption, groups.plot)
    header = ["Group", *(f"Risk by {wording.when(t)}" for t in report._defined), "Hazard ratio"]
    table = section.table("risk-groups", "Observed risk in each group", groups, header)
    table.part_header = "Score"
    for groups in found.values():
        _add_groups(table, groups)


def _add_groups(table: PageTable, groups: RiskGroups) -> None:
    (test,), decimals = rows(groups.test), significant(groups.estimate.flat)
    p = f", {p_text(test['p_value'])}" if test["p_value"] >= 0 else " undefined"
    part = groups.names[0] + f" ({test['test']} test{p})" * has_limits(groups)
    ratios = {row["group"]: row for row in rows(groups.hazard_ratios)}
    lowest = "–" if any("other_reference" in by_code(x["note"]) for x in ratios.values()) else "1"
    for group, text in enumerate(groups._ranges, 1):
        observed = rows(groups, group=group)
        for row in observed:
            # A plain risk's cautions come down to few being followed, as readers know from curves.
            if all(each.is_plain for each in groups._splits) and not np.isnan(row["estimate"]):
                few = f"fewer than {FEW} subjects of this group are still at risk"
                row["note"] = few if row["n_at_risk"] < FEW else ""
        heading = Cell(f"Group {group}: {text}", (f"({counted(observed[0]['n'], 'subject')})",))
        ratio = table.cell(ratios.get(group, lowest), 2)
        table.add(heading, *observed, ratio, under=part, decimals=decimals)


def how_groups_were_made(report: Results) -> str:
    """Where each score was cut, and how and why its groups' risks were estimated."""
    cuts, rules = [], {}
    for name, groups in report.risk_groups.items():
        sign = -1 if name in report.lower_is_worse else 1
        at = and_list(map(exact, np.sort(sign * groups.cuts.ravel())))
        why = "given beforehand" if name in report._cuts else "its tertiles, ties allowing"
        if getattr(report._samples[0].scores[name], "ndim", 2) == 2:
            why += f", as predicted for {report._wording.when(report._defined[-1])}"
        in_folds = report.definitions.folds and name not in report._cuts
        cuts.append(f"{name} {'within each fold' if in_folds else f'at {at}'} ({why})")
        rules[name] = _risk_rule(report, groups)
    sentences = [f"Risk groups cut {and_list(cuts)}."]
    for rule in dict.fromkeys(rules.values()):
        names = [name for name in rules if rules[name] == rule]
        whose = "Each" if len(names) == len(rules) else f"For {and_list(names)}, each"
        sentences.append(f"{whose} group's risk was {rule}.")
    return " ".join(sentences)


def _risk_rule(report: Results, groups: RiskGroups) -> str:
    splits, analysed = groups._splits, report._analysed
    if not analysed.is_censored_by(analysed.surv.time.max()):
        return "its share with the event"
    if any(each.follows_score for each in splits):
        how = "weighted for censoring within finer groups of the score"
    elif not splits[0].is_plain:
        how = f"weighted for censoring (censoring model: {groups.definitions.censoring})"
    elif analysed.has_competing:
        how = "the cumulative incidence"
    else:
        how = "1 − the Kaplan–Meier estimate"
    return how + reason_for_censoring(splits)


def cutoffs(report: Results, section: Section) -> None:
    if not report._defined:
        return section.absent(_NO_HORIZON)
    if not (found := report._thresholds):
        reason = "scores from different folds or strata share no thresholds"
        if len(report._samples) > 1:
            reason = "each imputation would choose its own cutoff, and those cannot be pooled"
        return section.absent(reason)
    section.text(_about_cutoffs(report, found))
    area = report.auc._where(time=_horizons_shown(report, section, report._defined))
    measures = dict(list(_MEASURES.items())[: 2 if report.definitions.kernel else None])
    header = ["Positive if", *measures.values()]

    def add(table: PageTable, row: Row) -> None:
        cells = (_accuracy_cell(measure, row) for measure in measures)
        table.add(_threshold_cell(section.wording, row), *cells, under=row["time"])

    table = section.table("cutoffs", found.cutoffs.title, area, header)
    for row in rows(found.cutoffs):
        add(table, row)
    if found.steps:
        section.blocks.append(_slider(report, found, measures))
        # Some of the slider's thresholds, for readers who cannot use it.
        table = section.table("thresholds", "Accuracy of other thresholds", found.cutoffs, header)
        table.folded = True
        for steps in chain(*found.steps.values()):
            for place in np.unique(np.linspace(0, len(steps), _LISTED_STEPS + 2, dtype=int)[1:-1]):
                add(table, steps[place])


def _about_cutoffs(report: Results, found: Thresholds) -> str:
    level = percent(report.auc.level)
    text = "Each cutoff maximises sensitivity plus specificity (Youden's index). "
    text += f"The {level} intervals treat it as fixed. " * has_limits(report.auc)
    text += "A cutoff looks better in the data that chose it than it will in new subjects. "
    if found.bootstrap:
        text += (
            "Corrected values subtract that optimism, as measured in "
            f"{found.bootstrap.replicates:,} bootstrap resamples, and “resampled” is the middle "
            f"{level} of the cutoffs that those chose. "
        )
    else:
        text += "The bootstrap correction for that is left out, as it is slow on this much data. "
    if report.definitions.kernel:
        return text + "Predictive values do not exist for incident cases."
    return text + (
        "PPV is the share of positives who have the event by the horizon, and NPV the share of "
        "negatives who do not."
    )


def _rule(wording: Wording, name: str) -> str:
    """Who is positive, up to the threshold itself."""
    return f"{name} {'<' if name in wording.lower_is_worse else '>'} "


def _threshold_cell(wording: Wording, row: Row) -> Cell:
    if np.isinf(row["threshold"]):
        note = "No threshold does better than calling everyone positive."
        return Cell(row["score"], note=note)
    ends = [row.get(end, np.nan) for end in ("threshold_lower", "threshold_upper")]
    spread = "" if np.isnan(ends[0]) else f"(resampled: {' to '.join(map(exact, ends))})"
    # The horizon's own cautions are said above, and no likelihood ratios are shown.
    lost = wording.sentence(by_code(row["note"]).get("replicates_lost", ""))
    return Cell(_rule(wording, row["score"]) + exact(row["threshold"]), (spread,), lost)


def _accuracy_cell(measure: str, row: Row) -> Cell:
    if np.isinf(row["threshold"]):
        return Cell("–")
    # PPV is as small as the event is rare.
    decimals = significant([row["ppv"]]) if measure == "ppv" and row["ppv"] < 0.01 else 3
    limits, corrected = interval(row, decimals, f"{measure}_"), row.get(f"{measure}_corrected")
    fair = "" if corrected is None else f"corrected {number(corrected, decimals)}"
    return Cell(number(row[measure], decimals), (limits and f"({limits})", fair))


def _slider(report: Results, found: Thresholds, measures: dict[str, str]) -> Slider:
    """It holds every number that it shows, so the page's script does no sums."""

    def curve(steps: list[Row]) -> dict[str, Any]:
        name, grid = steps[0]["score"], [row["threshold"] for row in steps]
        chosen = by_score(found.cutoffs, time=steps[0]["time"])[name]["threshold"]
        return {each: [_accuracy_cell(each, row).value for row in steps] for each in measures} | {
            "rule": printable(_rule(wording, name)),
            "sign": -1 if name in report.lower_is_worse else 1,
            "thresholds": grid,
            "alike": [row["alike"] for row in steps],
            "cutoff": grid.index(chosen) if chosen in grid else None,
            "colour": plots.COLOURS[report.auc.names.index(name)],
        }

    wording, times = report._wording, report._defined
    assert report._main_time is not None
    curves = {wording.label(name): list(map(curve, own)) for name, own in found.steps.items()}
    return Slider(curves, list(map(wording.span, times)), times.index(report._main_time), measures)
