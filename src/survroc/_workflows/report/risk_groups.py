"""The section on risk groups."""

from itertools import pairwise

import numpy as np

from survroc._base.types import Floats
from survroc._inference.risk_groups import reason_for_censoring
from survroc._results.risk_groups import RiskGroups
from survroc._weights.support import FEW
from survroc._workflows.report import charts, summary
from survroc._workflows.report.page import (
    Block,
    Chart,
    Gallery,
    PageTable,
    Section,
    TableCell,
    Text,
)
from survroc._workflows.report.results import Results
from survroc._workflows.report.sections import level_of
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
        reason = (
            "Not shown: risk groups need a defined horizon, and a score that varies between "
            "subjects, on one scale and with one value for each."
        )
        return Section("risk-groups", "Risk groups", [Text(reason, "quiet")])
    wording, level, defined = report._wording, level_of(report), report._defined
    competing = report._follow_up.has_competing
    axis = "Cumulative incidence" if competing else "Observed risk"
    parts, figures = {}, []
    for name, groups in report.risk_groups.items():
        ranges = _ranges(groups.cuts.ravel(), name in report.lower_is_worse)
        table = groups.test._columns()
        test = f"{table['test'][0]} test"
        test += (
            f", {p_value(table['p_value'][0], 'p ')}" if table["p_value"][0] >= 0 else " undefined"
        )
        sizes = values(groups, "n", key="group")
        ratios = values(groups.hazard_ratios, "hazard_ratio", key="group")
        risks = [_observed(groups, time) for time in defined]
        decimals = significant(groups.estimate.flat)
        parts[f"{name} ({test})" if level else name] = [
            summary.with_shared_note(
                [
                    TableCell(
                        f"Group {group}: {text}",
                        (f"({counted(int(sizes[group].estimate), 'subject')})",),
                    ),
                    *(wording.cell(each[group], decimals) for each in risks),
                    wording.cell(ratios[group], 2) if group in ratios else TableCell("1"),
                ]
            )
            for group, text in enumerate(ranges, 1)
        ]
        figure = charts.risk_groups(groups, ranges, name, axis, wording)
        key = f"risk-groups-{report.auc.names.index(name) + 1}"
        figures.append(Chart(key, f"Observed risk by {name}", figure))
    about = (
        f"{cut_rule(report)} {risk_rule(report)} The groups' test and "
        f"{'cause-specific ' * competing}hazard ratios use all of follow-up."
    )
    header = ["Group", *(f"Risk by {wording.when(time)}" for time in defined), "Hazard ratio"]
    caption = "Observed risk in each group" + (level and f", with {level} intervals")
    blocks: list[Block] = [
        Text(about),
        Gallery(figures),
        PageTable("risk-groups", caption, header, parts, "Score"),
    ]
    return Section("risk-groups", "Risk groups", blocks)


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


def cut_rule(report: Results) -> str:
    given = [name for name in report.risk_groups if name in report._choices.cuts]
    rest = [name for name in report.risk_groups if name not in given]
    rules = [f"at given values of {and_list(given)}"] if given else []
    rules += [f"at the tertiles of {and_list(rest)}, as far as ties allow"] if rest else []
    scores = report._samples[0].scores
    changing = [name for name in report.risk_groups if getattr(scores[name], "ndim", 2) == 2]
    at = (
        f" ({and_list(changing)} as predicted for {report._wording.when(report._defined[-1])})"
        if changing
        else ""
    )
    return f"Risk groups were cut {', and '.join(rules)}{at}."


def risk_rule(report: Results) -> str:
    """How the risks were estimated and why, which can differ between the scores."""
    competing = report._analysed.has_competing
    rules: dict[str, list[str]] = {}
    for name, groups in report.risk_groups.items():
        splits = groups._splits
        if any(each.follows_score for each in splits):
            how = "weighted for censoring within finer groups of the score"
        elif splits[0].is_plain:
            how = "the cumulative incidence" if competing else "1 − the Kaplan–Meier estimate"
        else:
            how = f"weighted for censoring (censoring model: {groups.definitions.censoring})"
        rules.setdefault(how + reason_for_censoring(splits), []).append(name)
    return " ".join(
        f"{f'For {and_list(names)}, each' if len(rules) > 1 else 'Each'} group's risk was {rule}."
        for rule, names in rules.items()
    )


def _ranges(cuts: Floats, reverse: bool) -> list[str]:
    """Each group's scores on the user's scale. `cuts` are on the scale where higher is worse."""
    shown = [exact(-cut if reverse else cut) for cut in cuts]
    within, beyond = ("≥", "<") if reverse else ("≤", ">")
    middle = [f"{beyond} {last}, {within} {own}" for last, own in pairwise(shown)]
    return [f"{within} {shown[0]}", *middle, f"{beyond} {shown[-1]}"]
