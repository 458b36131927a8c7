"""`survroc risk-groups`."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._cli import options
from survroc._cli.options import CUTS, EXAMPLE, Settings, choice, command, option, plot_option

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset


@command(
    f"risk-groups {EXAMPLE} --score risk --at 365,1826 --plot groups.pdf",
    f"risk-groups {EXAMPLE} --score risk --cuts 0.1,0.3 --at 1826",
    without=("lower_is_worse", *options.CASES),
)
@option("--cuts [COL=]X,...", f"{CUTS} Or best, for the cut that separates most.", multiple=True)
@option("--groups N", "The number of quantile groups, 3 by default.", type=click.IntRange(2))
@option(
    "--table",
    "One table alone. CSV and JSON hold the observed risks by default.",
    type=choice("hazard-ratios", "test", "curves"),
)
@plot_option("the curves of the groups")
def risk_groups(cuts: Sequence[str], groups: int | None, table: str | None, **given: Any) -> None:
    """The observed risk in groups of a score, with a test and hazard ratios.

    Group 1 has the lowest scores. The default here is Kaplan-Meier in each group, or by-score if a
    test shows that censoring depends on the score inside the groups.
    """
    if cuts and groups:
        raise click.UsageError("--cuts and --groups both set the risk groups. Give one of them.")
    settings = Settings.taken_from(given)

    from survroc._base.messages import quoted
    from survroc._cli import output
    from survroc._cli.dataset import read_dataset
    from survroc._cli.predictions import read_cuts
    from survroc._inference.risk_groups import reason_for_censoring
    from survroc._results import plots

    data = read_dataset(settings, risks_apart=True)
    chosen = read_cuts(cuts, list(data.predictions.sources))

    def measure(part: "Dataset", name: str) -> "sr.RiskGroups":
        arguments = part.surv, {name: part.scores[name]}, part.horizons
        return sr.risk_groups(
            *arguments, cuts=chosen.get(name), groups=groups, **part.options(across_groups=False)
        )

    def wanted(result: "sr.RiskGroups") -> Any:
        if table == "curves":
            return result.curves()
        return getattr(result, table.replace("-", "_")) if table else result

    names = data.predictions.sources
    results = {name: data.pooled(partial(measure, name=name)) for name in names}
    # CSV, JSON and plots have no definitions to say so.
    notes = [
        f"The groups of {quoted(name)} use --censoring by-score"
        f"{reason_for_censoring(result._splits)}. For the plain curves, add --censoring km."
        for name, result in results.items()
        if any(each.follows_score for each in result._splits)
    ]
    shown = {name: wanted(result) for name, result in results.items()}
    blocks = []
    for name, own in shown.items():
        blocks += [output.result(own, f"{name}: {own._title()}"), output.definitions(results[name])]

    def draw(ax: Any) -> None:
        for name, panel in zip(results, plots.panels(ax, len(results)), strict=True):
            plots.title(results[name].plot(panel), name)

    tables = (own._columns() for own in shown.values())
    output.deliver(settings.destination, blocks, tables, [*data.notes, *notes], draw)
