"""The opening of a report, its summary, and its sections on curves, risks and risk groups."""

from collections.abc import Collection, Iterator

import numpy as np

from survroc._base.messages import by_code
from survroc._inference.risk_groups import reason_for_censoring
from survroc._results.risk_groups import RiskGroups
from survroc._results.roc import RocCurves
from survroc._weights.support import FEW
from survroc._workflows.diagnostics.findings import Finding
from survroc._workflows.report import summary
from survroc._workflows.report.page import (
    Block,
    Gallery,
    PageTable,
    Row,
    Section,
    TableCell,
    Text,
    absent,
    chart,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.wording import (
    Reading,
    and_list,
    counted,
    exact,
    p_value,
    percent,
    significant,
    values,
    with_interval,
)

NO_HORIZON = absent("the data support none of the horizons")


def opening(report: Results) -> list[Section]:
    """Whatever touches the headline comes ahead of it, and other findings ahead of any table."""
    wording, time, blocks = report._wording, report._main_time, report._follow_up.opening()
    findings = report._main_findings
    ahead = [each for each in findings if time is None or not each.times or time in each.times]
    blocks += map(wording.finding, ahead)
    if time is None:
        return [Section("answer", "", [*blocks, Text(summary.NO_AUC, "headline")])]

    def listed(found: dict[str, Reading]) -> str:
        return and_list(f"{with_interval(x, report.auc.level)} for {n}" for n, x in found.items())

    judged = [each.calibration.observed_expected for each in report.risks if each.time == time]
    ratios = values(judged[0]) if judged else {}
    said = [each.code for each in ahead]
    notes = summary.cautions((values(report.auc, time=time), ratios), wording, said)
    start = at_horizon(report, time) + wording.after_landmark
    text = summary.headline(start, report.auc, time, wording)
    if 0 < len(ratios) <= 2:
        text += f" Observed / expected is {listed(ratios)}."
    blocks += [*notes, Text(text, "headline")]
    if report._marginal:
        plain = listed(values(report._marginal, time=time))
        blocks.append(Text(f"With plain Kaplan–Meier weights, the AUC is {plain}.", "quiet"))

    rest = [wording.finding(each) for each in findings if each not in ahead]
    if len(report.auc.times) > 1:
        with_risks = 0 < len(report.risks) < len(report.auc.times) and ratios
        among = " among those with predicted risks" if with_risks else ""
        why = f"The headline takes the horizon that the data support best{among}."
        rest.insert(0, Text(why + " These findings concern the others." * bool(rest), "quiet"))
    rest += found_elsewhere(report, report.findings)
    rest += (Text(each, "quiet") for each in _scope(report))
    if not report.findings and not notes:
        rest.append(
            Text("the checks on sample sizes, weights and censoring passed.", "", "No findings:")
        )
    return [Section("answer", "", blocks), Section("findings", "", rest)]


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
    if wording.landmark is not None:
        yield (
            "Horizons count from the landmark. Outside the section on landmarks, results are for "
            f"the {len(report._analysed.surv):,} subjects at risk at "
            f"{wording.when(wording.landmark)}."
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


def performance(report: Results) -> Section:
    wording, names, defined = report._wording, report.auc.names, report._defined
    table = summary.Summary(report.auc, wording)
    for each in report.concordance:
        table.compare(
            summary.DISCRIMINATION, each.measure, each, f"up to {wording.when(defined[-1])}"
        )
    for risk in report.risks:
        at, curve, threshold = f"at {wording.when(risk.time)}", risk.net_benefit, risk.threshold
        table.calibration(risk.calibration.summary(), at)
        table.brier(risk.brier, at)
        treated = f"{at}, treating above a risk of {percent(threshold)}"
        table.compare(summary.USE, "Net benefit", curve, treated, threshold=threshold)
        gains = summary.differences(curve, "treat all", threshold=threshold)
        table.add(summary.USE, "Gain over treating all", gains, {}, at)
    if not (defined and report.contrasts and len(report.contrasts.names) >= len(names)):
        return table.section("Performance")
    header = ["First minus second", "Difference", "p-value"][: 3 if wording.level else 2]
    parts = {
        at_horizon(report, time): [
            [
                TableCell(name),
                wording.cell(value._replace(p_value=np.nan)),
                TableCell(p_value(value.p_value)),
            ][: len(header)]
            for name, value in values(report.contrasts, time=time).items()
        ]
        for time in defined
    }
    caption = f"Differences in AUC for every pair{wording.brackets}"
    return table.section("Performance", PageTable("contrasts", caption, header, parts, "Horizon"))


def roc(report: Results) -> Section:
    blocks: list[Block] = [NO_HORIZON]
    if report._defined:
        text = "The dotted diagonal is chance."
        if len(report._defined) < len(report.auc.times):
            text += " Undefined horizons have no curve; the summary says why."
        curves = RocCurves._from(report.auc)
        figures = [chart(f"roc-{t:.7g}", curves._where(time=t)) for t in report._defined]
        blocks = [Text(text), *thin_horizons(report), Gallery(figures)]
    return Section("roc", "ROC curves", blocks)


def over_time(report: Results) -> Section:
    if not report.over_time:
        return Section("over-time", "AUC over time", [NO_HORIZON])
    blocks: list[Block] = [Gallery([chart("auc-over-time", report.over_time)])]
    if report.over_time is report.auc:
        blocks.append(Text("Scores or weights were given for these horizons alone.", "quiet"))
    blocks.append(report._analysed.at_risk([0, *report._defined]))
    return Section("over-time", "AUC over time", blocks)


def risks(report: Results) -> Section:
    about = Text(
        "Each risk is judged at the horizon that it predicts"
        + ", against all events up to then" * bool(report.definitions.kernel)
        + ". In calibration, dots are groups of subjects by predicted risk, the line is a smooth, "
        "the diagonal is perfect, and the histogram shows the risks. Acting on a risk pays at the "
        "thresholds where its decision curve is above both grey lines."
    )
    blocks: list[Block] = [about, *thin_horizons(report, [each.time for each in report.risks])]
    for each in report.risks:
        if each.time in report._defined:
            shown = {"calibration": each.calibration, "decision-curve": each.net_benefit}
            figures = [chart(f"{k}-{each.time:.7g}", x, report.auc.names) for k, x in shown.items()]
            blocks.append(Gallery(figures))
        else:
            by = report._wording.when(each.time)
            blocks.append(Text(f"No curves for the risk by {by}: it is undefined.", "quiet"))
    if not report.risks:
        needs = "calibration, Brier scores and decision curves need a column of predicted risks"
        blocks = [absent(needs)]
    return Section("risks", "Calibration and net benefit", blocks)


def thin_horizons(report: Results, shown: list[float] | None = None) -> list[Text]:
    """A reminder, for sections that show several horizons and have no footnotes of their own."""
    warned = {time for each in report._main_findings for time in each.times}
    thin = [time for time in report._defined if time in warned and time in (shown or warned)]
    if not thin:
        return []
    text = f"Read the findings at the top before the results at {report._wording.when(*thin)}."
    return [Text(text, "caution", "Caution.")]


def at_horizon(report: Results, time: float) -> str:
    return f"At {report._wording.when(time)}"


def risk_groups(report: Results) -> Section:
    if not report.risk_groups:
        reason = "risk groups need a defined horizon, and a score that varies only between subjects"
        return Section("risk-groups", "Risk groups", [absent(reason)])
    wording, parts, figures = report._wording, {}, []
    for name, groups in report.risk_groups.items():
        test = groups.test._columns()
        p = f", {p_value(test['p_value'][0], 'p ')}" if test["p_value"][0] >= 0 else " undefined"
        parts[name + f" ({test['test'][0]} test{p})" * bool(wording.level)] = _group_rows(
            report, groups
        )
        figures.append(chart(f"risk-groups-{report.auc.names.index(name) + 1}", groups))
    about = (
        f"{how_groups_were_made(report)} The groups' test and "
        f"{'cause-specific ' * report._analysed.has_competing}hazard ratios use all of follow-up."
    )
    if others := [name for name in report.auc.names if name not in report.risk_groups]:
        about += f" There are none for {and_list(others)}, where everyone has the same value."
    header = ["Group", *(f"Risk by {wording.when(t)}" for t in report._defined), "Hazard ratio"]
    caption = f"Observed risk in each group{wording.brackets}"
    table = PageTable("risk-groups", caption, header, parts, "Score")
    return Section("risk-groups", "Risk groups", [Text(about), Gallery(figures), table])


def _group_rows(report: Results, groups: RiskGroups) -> list[Row]:
    wording, decimals = report._wording, significant(groups.estimate.flat)
    sizes, ratios = values(groups, "n", key="group"), values(groups.hazard_ratios, key="group")
    risks = [_observed(groups, time) for time in report._defined]
    moved = any("other_reference" in by_code(each.note) for each in ratios.values())
    rows, lowest = [], TableCell("–" if moved else "1")
    for group, text in enumerate(groups._ranges, 1):
        size = counted(int(sizes[group].estimate), "subject")
        heading = TableCell(f"Group {group}: {text}", (f"({size})",))
        ratio = wording.cell(ratios[group], 2) if group in ratios else lowest
        rows.append([*wording.row(heading, (each[group] for each in risks), decimals), ratio])
    return rows


def _observed(groups: RiskGroups, time: float) -> dict[int, Reading]:
    """A plain risk's cautions come down to few being followed, which readers know from curves."""
    found = values(groups, key="group", time=time)
    if not all(each.is_plain for each in groups._splits):
        return found
    for group, at_risk in values(groups, "n_at_risk", key="group", time=time).items():
        if not np.isnan(found[group].estimate):
            few = f"fewer than {FEW} subjects of this group are still at risk"
            found[group] = found[group]._replace(note=few if at_risk.estimate < FEW else "")
    return found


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
    elif splits[0].is_plain:
        how = (
            "the cumulative incidence"
            if analysed.has_competing
            else "1 − the Kaplan–Meier estimate"
        )
    else:
        how = f"weighted for censoring (censoring model: {groups.definitions.censoring})"
    return how + reason_for_censoring(splits)
