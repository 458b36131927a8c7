"""`survroc concordance`."""

from typing import TYPE_CHECKING, Any

import click

import survroc as sr
from survroc._cli import estimates, options
from survroc._cli.horizons import TypedTime
from survroc._cli.options import EXAMPLE, FILE, command, option

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset


@command(
    [
        FILE,
        *options.data(
            *options.scores(),
            options.risks(),
            options.times("--at TIMES", "The horizons of the columns in --risk."),
        ),
        *options.comparisons(
            option(
                "--method",
                "Uno's (the default), Harrell's, or Antolini's for risks at several horizons.",
                type=options.choice("uno", "harrell", "antolini"),
                default="uno",
            ),
            option("--pairs", "The counts of concordant, discordant and tied pairs instead."),
            options.times("--tau TIMES", "Count events up to here. By default the last --at."),
        ),
        *options.output("the estimates and their limits"),
        *options.shared(without=options.CASES),
    ],
    f"concordance {EXAMPLE} --score risk --tau 1826",
    f"concordance {EXAMPLE} --risk p1,p3,p5 --at 365,1096,1826 --method antolini",
)
def concordance(method: str, tau: list[TypedTime], pairs: bool, **given: Any) -> None:
    """The concordance of each score over all of follow-up, with intervals.

    FILE has one row for each subject, and - is standard input.
    """
    risks = given["risk"] or given["survival"]
    if len(given["at"]) > 1 and not risks:
        raise click.UsageError("--at gives the horizons of --risk. For end points, use --tau.")
    if risks and not given["at"]:
        raise click.UsageError("--risk needs the horizons of its columns in --at.")
    if method == "antolini" and given["score"]:
        raise click.UsageError("--method antolini compares risks over time. Give them with --risk.")

    others = ("plot", "imputation", "contrasts", "reference", "differences", "meta_analysis")
    if pairs and any(given[name] for name in others):
        raise click.UsageError("--pairs gives counts, which are not plotted, compared or pooled.")

    def measure(data: "Dataset") -> Any:
        end = data.settings.numbers(tau) or sorted(data.horizons)[-1:] or None
        if method != "antolini" and any(each.ndim > 1 for each in data.scores.values()):
            raise ValueError("Risks at several horizons need --method antolini. Or give one.")
        scores = data.curves() if method == "antolini" else data.oriented
        result = sr.concordance(data.surv, scores, tau=end, method=method, **data.options())
        return result.pairs() if pairs else result

    estimates.run(given, measure)
