"""The opening of a report, and its sections on the whole cohort's results."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from survroc._base.messages import by_code
from survroc._inference.risk_groups import reason_for_censoring
from survroc._io.text import printable
from survroc._results import plots
from survroc._results.risk_groups import RiskGroups
from survroc._results.roc import RocCurves
from survroc._weights.support import FEW
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.report import summary
from survroc._workflows.report.page import (
    Blocks,
    Gallery,
    PageTable,
    Section,
    Slider,
    TableCell,
    Text,
    absent,
    chart,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.thresholds import Thresholds
from survroc._workflows.report.wording import (
    Layout,
    Row,
    Wording,
    and_list,
    by_score,
    counted,
    exact,
    has_limits,
    interval,
    number,
    p_value,
    percent,
    rows,
    significant,
    with_interval,
)

NO_HORIZON = absent("the data support none of the horizons")
_MEASURES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}
_LISTED_STEPS = 9


def opening(report: Results) -> list[Section]:
    """Whatever touches the headline comes ahead of it, and other findings ahead of any table."""
    wording, time, area = report._wording, report._main_time, report.auc
    findings = report._main_findings
    ahead = [each for each in findings if time is None or not each.times or time in each.times]
    top = [*report._follow_up.opening(), *map(wording.finding, ahead)]
    if time is None:
        return [Section("answer", "", [*top, summary.NO_AUC])]

    def listed(shown: list[Row]) -> str:
        return and_list(f"{with_interval(row, area.level)} for {row['score']}" for row in shown)

    judged = [each.calibration.observed_expected for each in report.risks if each.time == time]
    ratios, said = rows(judged[0]) if judged else [], [each.code for each in ahead]
    notes = list(summary.cautions(rows(area, time=time) + ratios, wording, said))
    start = "At" + wording.at(area._where(time=time)).removeprefix("at")
    text = summary.headline(start, area, time, wording)
    if 0 < len(ratios) <= 2:
        text += f" Observed / expected is {listed(ratios)}."
    top += [*notes, Text(text, "headline")]
    if report._marginal:
        plain = listed(rows(report._marginal, time=time))
        top.append(Text(f"With plain Kaplan–Meier weights, the AUC is {plain}.", "quiet"))

    rest = [wording.finding(each) for each in findings if each not in ahead]
    if len(area.times) > 1:
        with_risks = ratios and len(report.risks) < len(area.times)
        among = " among those with predicted risks" if with_risks else ""
        why = f"The headline takes the horizon that the data support best{among}."
        rest.insert(0, Text(why + " These findings concern the others." * bool(rest), "quiet"))
    rest += found_elsewhere(report, report.findings)
    rest += (Text(each, "quiet") for each in _scope(report))
    if not report.findings and not notes:
        passed = "the checks on sample sizes, weights and censoring passed."
        rest.append(Text(passed, lead="No findings:"))
    return [Section("answer", "", top), Section("findings", "", rest)]


def found_elsewhere(report: Results, findings: Collection[Finding]) -> Iterator[Text]:
    """Pointers to the findings on subgroups and other landmarks, which can be many."""
    main = report._main_findings
    others = [each for each in findings if each not in main]
    for title, where in ("Subgroups", "in subgroups"), ("Landmarks", "at other landmarks"):
        own = [each for each in others if (each.group is None) == (title == "Landmarks")]
        if own:
            serious = sum(each.serious for each in own)
            style = "serious" if serious else "caution"
            count = counted(len(own), "finding") + f" ({serious:,} serious)" * bool(serious)
            yield Text(f"See {title} for {count} {where}.", style, f"{style.capitalize()}.")


def _scope(report: Results) -> Iterator[str]:
    """What the sections are about, where that is not simply the whole of one data set."""
    wording = report._wording
    if (landmark := report._samples[0].landmark) is not None:
        yield (
            "Horizons count from the landmark. Outside the section on landmarks, results are for "
            f"the {len(report._analysed.surv):,} subjects at risk at {wording.when(landmark)}."
        )
    if report.subgroups:
        yield "Outside the section on subgroups, results and checks are for the whole cohort."
    if report.definitions.within:
        yield (
            f"ROC curves, the AUC and concordance compare subjects within {wording.strata} only."
            + " Measures of predicted risks take the whole cohort." * bool(report.risks)
        )
    if len(report._samples) > 1:
        yield f"Estimates pool {len(report._samples):,} imputations, and each one was checked."


def performance(report: Results) -> Blocks:
    wording, defined, pairs = report._wording, report._defined, report.contrasts
    table = summary.Summary("Performance", report.auc, wording)
    for each in report.concordance:
        table.compare(summary.DISCRIMINATION, each.measure, each, defined[-1])
    for risk in report.risks:
        table.calibration(risk.calibration.summary(), risk.time)
        table.brier(risk.brier, risk.time)
        table.net_benefit(risk.net_benefit, risk.time, risk.threshold)
    yield from table.blocks()
    if defined and pairs and len(pairs.names) >= len(report.auc.names):
        layout: Layout = {
            "First minus second": lambda row: row["score"],
            "Difference": lambda row: wording.cell(row | {"p_value": np.nan}),
        }
        if has_limits(pairs):
            layout["p-value"] = lambda row: p_value(row["p_value"])
        pairs = pairs._where(time=defined)
        caption = wording.caption("Differences in AUC for every pair", pairs)
        yield wording.table("contrasts", caption, rows(pairs), layout)


def roc(report: Results) -> Blocks:
    if not report._defined:
        yield NO_HORIZON
        return
    text = "The dotted diagonal is chance."
    if len(report._defined) < len(report.auc.times):
        text += " Undefined horizons have no curve; the summary says why."
    yield Text(text)
    yield from _thin_horizons(report, report._defined)
    curves = RocCurves._from(report.auc)
    yield Gallery([chart(f"roc-{t:.7g}", curves._where(time=t)) for t in report._defined])


def over_time(report: Results) -> Blocks:
    if not report.over_time:
        yield NO_HORIZON
        return
    yield Gallery([chart("auc-over-time", report.over_time)])
    if report.over_time is report.auc:
        yield Text("Scores or weights were given for these horizons alone.", "quiet")
    wording, analysed, landmark = report._wording, report._analysed, report._samples[0].landmark
    caption = "Subjects at risk just after each time, and how follow-up had ended for the rest"
    if landmark is not None:
        caption += f". Times count from the landmark at {wording.when(landmark)}"
    table = PageTable("at-risk", caption, ["Time", *analysed.counts(0)])
    for time in sorted({0, *report._defined}):
        table.add(wording.span(time), *(f"{count:,}" for count in analysed.counts(time).values()))
    yield table


def risks(report: Results) -> Blocks:
    if not report.risks:
        yield absent(
            "calibration, Brier scores and decision curves need a column of predicted risks"
        )
        return
    yield Text(
        "Each risk is judged at the horizon that it predicts"
        + ", against all events up to then" * bool(report.definitions.kernel)
        + ". In calibration, dots are groups of subjects by predicted risk, the line is a smooth, "
        "the diagonal is perfect, and the histogram shows the risks. Acting on a risk pays at the "
        "thresholds where its decision curve is above both grey lines."
    )
    yield from _thin_horizons(report, [each.time for each in report.risks])
    for each in report.risks:
        if each.time in report._defined:
            shown = {"calibration": each.calibration, "decision-curve": each.net_benefit}
            figures = [chart(f"{k}-{each.time:.7g}", x, report.auc.names) for k, x in shown.items()]
            yield Gallery(figures)
        else:
            by = report._wording.when(each.time)
            yield Text(f"No curves for the risk by {by}: it is undefined.", "quiet")


def _thin_horizons(report: Results, shown: list[float]) -> Iterator[Text]:
    """A reminder, for sections that show several horizons and have no footnotes of their own."""
    warned = {time for each in report._main_findings for time in each.times}
    if thin := sorted(warned.intersection(shown, report._defined)):
        text = f"Read the findings at the top before the results at {report._wording.when(*thin)}."
        yield Text(text, "caution", "Caution.")


def risk_groups(report: Results) -> Blocks:
    wording, names, found = report._wording, report.auc.names, report.risk_groups
    if not found:
        reason = "risk groups need a defined horizon, and a score that varies only between subjects"
        yield absent(reason)
        return
    about = (
        f"{how_groups_were_made(report)} The groups' test and "
        f"{'cause-specific ' * report._analysed.has_competing}hazard ratios use all of follow-up."
    )
    if others := [name for name in names if name not in found]:
        about += f" There are none for {and_list(others)}, where everyone has the same value."
    yield Text(about)
    yield Gallery([chart(f"risk-groups-{names.index(name) + 1}", found[name]) for name in found])
    header = ["Group", *(f"Risk by {wording.when(t)}" for t in report._defined), "Hazard ratio"]
    caption = wording.caption("Observed risk in each group", next(iter(found.values())))
    table = PageTable("risk-groups", caption, header, "Score")
    for name, groups in found.items():
        (test,) = rows(groups.test)
        p = f", {p_value(test['p_value'], 'p ')}" if test["p_value"] >= 0 else " undefined"
        part = name + f" ({test['test']} test{p})" * has_limits(groups)
        table.parts[part] = list(_group_lines(report, groups))
    yield table


def _group_lines(report: Results, groups: RiskGroups) -> Iterator[list[TableCell]]:
    wording, ratios = report._wording, {row["group"]: row for row in rows(groups.hazard_ratios)}
    moved = any("other_reference" in by_code(row["note"]) for row in ratios.values())
    lowest, plain = TableCell("–" if moved else "1"), all(each.is_plain for each in groups._splits)
    for group, text in enumerate(groups._ranges, 1):
        observed = rows(groups, group=group)
        for row in observed:
            # A plain risk's cautions come down to few being followed, as readers know from curves.
            if plain and not np.isnan(row["estimate"]):
                few = f"fewer than {FEW} subjects of this group are still at risk"
                row["note"] = few if row["n_at_risk"] < FEW else ""
        size = counted(observed[0]["n"], "subject")
        heading = TableCell(f"Group {group}: {text}", (f"({size})",))
        ratio = wording.cell(ratios[group], 2) if group in ratios else lowest
        yield [*wording.line(heading, observed, significant(groups.estimate.flat)), ratio]


def how_groups_were_made(report: Results) -> str:
    """Where each score was cut, and how and why its groups' risks were estimated."""
    cuts, rules = [], {}
    for name, groups in report.risk_groups.items():
        sign = -1 if name in report.lower_is_worse else 1
        at = and_list(map(exact, np.sort(sign * groups.cuts.ravel())))
        why = "given beforehand" if name in report._choices.cuts else "its tertiles, ties allowing"
        if getattr(report._samples[0].scores[name], "ndim", 2) == 2:
            why += f", as predicted for {report._wording.when(report._defined[-1])}"
        in_folds = report.definitions.folds and name not in report._choices.cuts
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


def cutoffs(report: Results) -> Blocks:
    wording, found = report._wording, report._thresholds
    if not found:
        reason = "scores from different folds or strata share no thresholds"
        if len(report._samples) > 1:
            reason = "each imputation would choose its own cutoff, and those cannot be pooled"
        yield absent(reason) if report._defined else NO_HORIZON
        return
    yield Text(_about_cutoffs(report, found))
    yield from _thin_horizons(report, report._defined)
    measures = dict(list(_MEASURES.items())[: 2 if report.definitions.kernel else None])
    layout: Layout = {"Positive if": partial(_threshold_cell, wording)}
    layout |= {title: partial(_accuracy_cell, name) for name, title in measures.items()}
    caption = wording.caption(found.cutoffs.title, report.auc._where(time=report._defined))
    yield wording.table("cutoffs", caption, rows(found.cutoffs), layout)
    if not found.steps:
        return
    yield _slider(report, found, measures)
    # Some of the slider's thresholds, for readers who cannot use it.
    listed: list[Row] = []
    for steps in chain(*found.steps.values()):
        places = np.linspace(0, len(steps), _LISTED_STEPS + 2)[1:-1].astype(int)
        listed += (steps[place] for place in np.unique(places))
    caption = wording.caption("Accuracy of other thresholds", found.cutoffs)
    yield replace(wording.table("thresholds", caption, listed, layout), folded=True)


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
        text += (
            "The bootstrap correction for that is left out, as it is slow with this many subjects "
            "and curves. "
        )
    if report.definitions.kernel:
        return text + "Predictive values do not exist for incident cases."
    return text + (
        "PPV is the share of positives who have the event by the horizon, and NPV the share of "
        "negatives who do not."
    )


def _rule(wording: Wording, name: str) -> str:
    """Who is positive, up to the threshold itself."""
    return f"{name} {'<' if name in wording.lower_is_worse else '>'} "


def _threshold_cell(wording: Wording, row: Row) -> TableCell:
    if np.isinf(row["threshold"]):
        note = "No threshold does better than calling everyone positive."
        return TableCell(row["score"], note=note)
    ends = [row.get(end, np.nan) for end in ("threshold_lower", "threshold_upper")]
    spread = "" if np.isnan(ends[0]) else f"(resampled: {' to '.join(map(exact, ends))})"
    # The horizon's own cautions are said above, and no likelihood ratios are shown.
    lost = wording.sentence(by_code(row["note"]).get("replicates_lost", ""))
    return TableCell(_rule(wording, row["score"]) + exact(row["threshold"]), (spread,), lost)


def _accuracy_cell(measure: str, row: Row) -> TableCell:
    if np.isinf(row["threshold"]):
        return TableCell("–")
    # PPV is as small as the event is rare.
    decimals = significant([row["ppv"]]) if measure == "ppv" and row["ppv"] < 0.01 else 3
    limits, corrected = interval(row, decimals, f"{measure}_"), row.get(f"{measure}_corrected")
    fair = "" if corrected is None else f"corrected {number(corrected, decimals)}"
    return TableCell(number(row[measure], decimals), (limits and f"({limits})", fair))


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
