"""The section on risk groups."""

import numpy as np

from survroc._base.messages import by_code
from survroc._inference.risk_groups import reason_for_censoring
from survroc._results.risk_groups import RiskGroups
from survroc._weights.support import FEW
from survroc._workflows.report.page import (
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
    significant,
    values,
)


def section(report: Results) -> Section:
    if not report.risk_groups:
        reason = "risk groups need a defined horizon, and a score that varies only between subjects"
        return Section("risk-groups", "Risk groups", [absent(reason)])
    wording, parts, figures = report._wording, {}, []
    for name, groups in report.risk_groups.items():
        test = groups.test._columns()
        p = f", {p_value(test['p_value'][0], 'p ')}" if test["p_value"][0] >= 0 else " undefined"
        parts[name + f" ({test['test'][0]} test{p})" * bool(wording.level)] = _rows(report, groups)
        figures.append(chart(f"risk-groups-{report.auc.names.index(name) + 1}", groups))
    about = (
        f"{how_made(report)} The groups' test and "
        f"{'cause-specific ' * report._analysed.has_competing}hazard ratios use all of follow-up."
    )
    if others := [name for name in report.auc.names if name not in report.risk_groups]:
        about += f" There are none for {and_list(others)}, where everyone has the same value."
    header = ["Group", *(f"Risk by {wording.when(t)}" for t in report._defined), "Hazard ratio"]
    caption = f"Observed risk in each group{wording.brackets}"
    table = PageTable("risk-groups", caption, header, parts, "Score")
    return Section("risk-groups", "Risk groups", [Text(about), Gallery(figures), table])


def _rows(report: Results, groups: RiskGroups) -> list[Row]:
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


def how_made(report: Results) -> str:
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
