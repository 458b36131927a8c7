"""The opening of a report, and its sections on discrimination and on predicted risks."""

from collections.abc import Iterator

import numpy as np

from survroc._results import plots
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
from survroc._workflows.report.results import Results, holds_at
from survroc._workflows.report.wording import (
    and_list,
    p_value,
    percent,
    values,
    with_interval,
)

NO_HORIZON = Text("Not shown: the data support none of the horizons.", "quiet")


def opening(report: Results) -> list[Section]:
    """Whatever touches the headline comes ahead of it, and other findings ahead of any table."""
    wording, time, blocks = report._wording, report._main_time, report._follow_up.opening()
    ahead = [each for each in report.findings if time is None or holds_at(each, time)]
    blocks += map(wording.finding, ahead)
    if time is None:
        return [Section("answer", "", [*blocks, Text(summary.NO_AUC, "headline")])]

    areas = values(report.auc, time=time)
    judged = [each.calibration.observed_expected for each in report.risks if each.time == time]
    ratios = values(judged[0]) if judged else {}
    notes = summary.cautions((areas, ratios), wording, [each.code for each in ahead])
    blocks += notes
    start = f"At {wording.when(time)}"
    if (landmark := report._samples[0].landmark) is not None:
        start += f" after the landmark at {wording.when(landmark)}"
    text = summary.headline(start, report.auc, time, wording)
    if 0 < len(ratios) <= 2:
        each = (f"{with_interval(ratio, report.auc.level)} for {n}" for n, ratio in ratios.items())
        text += f" Observed / expected is {and_list(each)}."
    blocks.append(Text(text, "headline"))

    rest = [wording.finding(each) for each in report.findings if each not in ahead]
    if len(report.auc.times) > 1:
        with_risks = 0 < len(report.risks) < len(report.auc.times) and ratios
        among = " among those with predicted risks" if with_risks else ""
        why = f"The headline takes the horizon that the data support best{among}."
        rest.insert(0, Text(why + " These findings concern the others." * bool(rest), "quiet"))
    rest += (Text(each, "quiet") for each in scope(report))
    if not report.findings and not notes:
        rest.append(
            Text("the checks on sample sizes, weights and censoring passed.", "", "No findings:")
        )
    return [Section("answer", "", blocks), Section("findings", "", rest)]


def scope(report: Results) -> Iterator[str]:
    """What the sections are about, where that is not simply the whole of one data set."""
    first, wording = report._samples[0], report._wording
    if first.landmark is not None:
        yield (
            "Horizons count from the landmark. Outside the section on landmarks, results are for "
            f"the {first.analysis.study.cohort.size:,} subjects at risk at "
            f"{wording.when(first.landmark)}."
        )
    if report.subgroups:
        yield "Outside the section on subgroups, results and checks are for the whole cohort."
    if report.definitions.within:
        yield (
            f"ROC curves, the AUC and concordance compare subjects within {wording.strata} only."
            + " Measures of predicted risks take the whole cohort." * bool(report.risks)
        )
    if len(report._samples) > 1:
        yield (
            f"Estimates pool {len(report._samples):,} imputations by Rubin's rules. The cohort, "
            "ROC curves, cutoffs and checks show the first."
        )


def performance(report: Results) -> Section:
    blocks: list[Block] = [
        *summary.table(report._compared, report.auc.names, report._wording, level_of(report))
    ]
    if report._other_weights_for_c:
        uno = report.concordance[0]
        blocks.append(
            Text(
                f"Uno's C uses another censoring model here ({uno.definitions.censoring}), because "
                "the chosen model's weights at every event time are unknown or too slow.",
                "quiet",
            )
        )
    if (
        report.contrasts
        and report._defined
        and len(report.contrasts.names) >= len(report.auc.names)
    ):
        blocks.append(_all_pairs(report))
    return Section("summary", "Summary", blocks)


def _all_pairs(report: Results) -> PageTable:
    assert report.contrasts
    wording, width = report._wording, 3 if report._spec.inference else 2
    parts = {
        at_horizon(report, time): [
            [
                TableCell(name),
                wording.cell(value._replace(p_value=np.nan)),
                TableCell(p_value(value.p_value)),
            ][:width]
            for name, value in values(report.contrasts, time=time).items()
        ]
        for time in report._defined
    }
    header = ["First minus second", "Difference", "p-value"][:width]
    return PageTable("contrasts", "Differences in AUC, for every pair", header, parts, "Horizon")


def discrimination(report: Results) -> list[Section]:
    if not report.over_time:
        return [Section("roc", "ROC curves", [NO_HORIZON])]
    wording, level, defined = report._wording, level_of(report), report._defined
    shading = f" Shading is a pointwise {level} band."
    shading *= bool(level) and len(report.auc.names) <= plots.MOST_BANDS
    text = f"The dotted diagonal is chance.{shading}"
    if report.definitions.folds:
        text += " Each curve is the mean of the folds' curves."
    if len(report._samples) > 1:
        text += " The curves are those of the first imputation, and the AUCs are pooled."
    if len(defined) < len(report.auc.times):
        text += " Undefined horizons have no curve; the summary says why."
    figures = [
        Chart(
            f"roc-{time:.7g}",
            f"ROC at {wording.when(time)}",
            charts.roc(
                [each for each in report._curves if each.time == time],
                values(report.auc, time=time),
                f"AUC at {wording.when(time)}{level and f' ({level} CI)'}",
            ),
        )
        for time in defined
    ]
    beneath = (
        f"Dots mark the chosen horizons.{shading} Beneath are the subjects still at risk after "
        "each time, and how follow-up had ended for the others."
    )
    if report.over_time is report.auc:
        beneath += " Scores or weights were given for these horizons alone."
    course = charts.over_time(report.over_time, defined, report._analysed)
    chart = Chart("auc-over-time", "AUC against the horizon", course)
    return [
        Section("roc", "ROC curves", [Text(text), *thin_horizons(report), Gallery(figures)]),
        Section("over-time", "AUC over time", [Text(beneath), Gallery([chart])]),
    ]


def risks(report: Results) -> Section:
    wording, names = report._wording, report.auc.names
    blocks: list[Block] = []
    for each in report.risks:
        by = f"by {wording.when(each.time)}"
        if each.time not in report._defined:
            blocks.append(Text(f"No curves for the risk {by}: that horizon is undefined.", "quiet"))
            continue
        blocks.append(
            Gallery(
                [
                    charts.calibration(each.calibration, each.time, names, wording),
                    charts.decision_curve(each.net_benefit, each.time, names, wording),
                ]
            )
        )
    about = Text(
        "Each risk is judged at the horizon that it predicts"
        + ", against all events up to then" * bool(report.definitions.kernel)
        + ". In calibration, dots are groups of subjects by predicted risk, the line is a smooth, "
        "the diagonal is perfect, and the histogram shows the risks. Acting on a risk pays at the "
        "thresholds where its decision curve is above both grey lines."
    )
    if not blocks:
        about = Text(
            "Not shown: calibration, Brier scores and decision curves need a column that is "
            "declared as a predicted risk.",
            "quiet",
        )
    return Section("risks", "Calibration and net benefit", [about, *blocks])


def thin_horizons(report: Results) -> list[Text]:
    """A reminder, for sections that show every horizon and have no footnotes of their own."""
    thin = [time for time in report._defined if any(time in each.times for each in report.findings)]
    if not thin:
        return []
    text = f"Read the findings at the top before the results at {report._wording.when(*thin)}."
    return [Text(text, "caution", "Caution.")]


def at_horizon(report: Results, time: float) -> str:
    return f"At {report._wording.when(time)}"


def level_of(report: Results) -> str:
    """Such as "95%", or "" without limits."""
    return percent(report.auc.level) if report._spec.inference else ""
