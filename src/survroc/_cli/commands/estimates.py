"""The commands that give estimates, which can be compared, integrated and pooled."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import click
from click import UsageError

import survroc as sr
from survroc._cli import options
from survroc._cli.horizons import parse_numbers
from survroc._cli.options import EXAMPLE, Settings, choice, flag, one, option, plot_option

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset

_OVER_TIME = ("band", "integrated", "integrate_by")
_COMPARISONS = ("contrasts", "reference", "differences", "meta_analysis")


@dataclass(frozen=True)
class Results:
    """Each field is the option of the same name."""

    band: bool = flag("Limits that hold at all horizons at once.")
    integrated: bool = flag("The mean over the horizons.")
    integrate_by: str | None = one(
        None, "Weight that mean by time (the default) or by events.", type=choice("time", "events")
    )
    contrasts: bool = flag("The paired differences between scores, first minus second.")
    reference: str | None = one("NAME", "Differences from this score, group or landmark alone.")
    differences: str | None = one(
        None,
        "The differences between the groups of --by, or between landmarks.",
        type=choice("group", "landmark"),
    )
    meta_analysis: bool = flag("Pool the groups of --by, with I² and prediction limits.")

    def check(self, settings: Settings) -> None:
        if settings.no_intervals and (self.band or self.meta_analysis):
            option = "--band" if self.band else "--meta-analysis"
            raise UsageError(f"{option} gives intervals. Leave out either it or --no-intervals.")
        if settings.by is None and (self.meta_analysis or self.differences == "group"):
            raise UsageError("Groups are compared and pooled only with --by. Name their column.")
        if self.differences == "landmark" and len(settings.landmark) < 2:
            raise UsageError("--differences landmark needs two or more times in --landmark.")
        if self.meta_analysis and (self.band or self.differences == "group"):
            raise UsageError("--meta-analysis goes with neither --band nor --differences group.")

    def derive(self, result: Any) -> tuple[list[Any], list[Any]]:
        """The results over time, then their integrals. Each builds on the one before it."""
        steps = [result]
        between, reference = _reference(self.reference, result)
        if self.contrasts or (between and between != self.differences):
            if len(_scores(result)) < 2 and not {"group", "landmark"} & set(result._columns()):
                raise UsageError("Contrasts need two or more scores. Give --score or --risk again.")
            steps.append(result.contrasts(None if between == self.differences else reference))
        weighting = self.integrate_by or ("time" if self.integrated else None)
        # Each group has its own events to weight by, so integrals come before its differences.
        integrals = [each.integrated(weighting) for each in steps] if weighting else []
        if self.differences:
            own = reference if between == self.differences else None
            for results in filter(None, (steps, integrals)):
                results.append(results[-1].contrasts(own, between=self.differences))
        over_time = [each.band() if self.band else each for each in steps]
        if self.meta_analysis:
            for results in filter(None, (over_time, integrals)):
                results.append(results[-1].meta_analysis())
        return over_time, integrals


_command = functools.partial(options.command, groups=(options.Data, Results, *options.GROUPS[1:]))


def _scores(result: Any) -> list[str]:
    columns = result._columns()
    return [*dict.fromkeys(columns["score"]), *(["treat all"] if "treat_all" in columns else [])]


def _reference(typed: str | None, result: Any) -> tuple[str | None, Any]:
    """Whether --reference names a score, a group or a landmark, and which."""
    from survroc._cli.predictions import one_of
    from survroc._io.header import key
    from survroc._io.text import cell

    if typed is None:
        return None, None
    columns, scores = result._columns(), _scores(result)
    for between in ("group", "landmark"):
        spelt = {cell(between, value): value for value in dict.fromkeys(columns.get(between, ()))}
        if key(typed) in map(key, spelt) and key(typed) not in map(key, scores):
            return between, spelt[one_of(list(spelt), typed, "--reference")]
    return "score", one_of(scores, typed, "--reference")


def _run(
    given: dict[str, Any],
    measure: Callable[["Dataset"], Any],
    part: Callable[..., Any] | None = None,
) -> None:
    """`given` holds the options of `Settings` and of `Results`.

    With `part`, the tables come from that part of the result, and the plot from all of it.
    """
    settings = Settings.taken_from(given)
    wanted = Results(**given)
    wanted.check(settings)

    from survroc._cli import output
    from survroc._cli.dataset import read_dataset

    data = read_dataset(settings)
    whole = data.pooled(measure)
    over_time, integrals = wanted.derive(part(whole) if part else whole)
    results = [*over_time, *integrals]
    blocks = [*map(output.result, results), output.definitions(results[0], data.reversed)]
    draw = getattr(whole if part else over_time[-1], "plot", None)
    output.deliver(settings.destination, blocks, [results[-1]._columns()], data.notes, draw)


@_command(
    f"auc {EXAMPLE} --score risk --at 180,365,540",
    f"auc {EXAMPLE} --score risk --score age --at 365 --contrasts",
    f"auc {EXAMPLE} --score risk --at 30:720:30 --band --plot auc.pdf",
    f"auc {EXAMPLE} --score risk --at 365 --by site --meta-analysis",
)
@option(
    "--partial P",
    "The partial AUC instead, at specificities from P to 1.",
    type=click.FloatRange(0, 1, max_open=True),
)
@option("--average-precision", "The area under the precision-recall curve instead.")
@plot_option("the estimates and their limits")
def auc(partial: float | None, average_precision: bool, **given: Any) -> None:
    """The AUC of each score at each horizon, with intervals.

    The table shows every result that you ask for. CSV and JSON hold the last of them.
    """
    if partial is not None and average_precision:
        raise UsageError("Give either --partial or --average-precision.")

    def measure(data: "Dataset") -> "sr.Estimates":
        arguments = data.surv, data.oriented, data.horizons
        if partial is not None:
            return sr.partial_auc(*arguments, specificity=(partial, 1), **data.options())
        return (sr.average_precision if average_precision else sr.auc)(*arguments, **data.options())

    _run(given, measure)


@_command(
    f"concordance {EXAMPLE} --score risk --tau 1826",
    f"concordance {EXAMPLE} --risk p1,p3,p5 --at 365,1096,1826 --method antolini",
    without=(*options.CASES, *_OVER_TIME),
)
@option("--at TIMES", "The horizons of --risk.", heading="Data", **options.TIMES)
@option(
    "--method",
    "Uno's (the default), Harrell's, or Antolini's for risks at several horizons.",
    type=choice("uno", "harrell", "antolini"),
    default="uno",
)
@option("--pairs", "The counts of concordant, discordant and tied pairs instead.")
@option("--tau TIMES", "Count events up to here. By default the last --at.", **options.TIMES)
@plot_option("the estimates and their limits")
def concordance(method: str, pairs: bool, **given: Any) -> None:
    """The concordance of each score over all of follow-up, with intervals."""
    risks = given["risk"] or given["survival"]
    if len(given["at"]) > 1 and not risks:
        raise UsageError("--at gives the horizons of --risk. For end points, use --tau.")
    if risks and not given["at"]:
        raise UsageError("--risk needs the horizons of its columns in --at.")
    if method == "antolini" and given["score"]:
        raise UsageError("--method antolini compares risks over time. Give them with --risk.")

    if pairs and any(given[name] for name in ("plot", "imputation", *_COMPARISONS)):
        raise UsageError("--pairs gives counts, which are not plotted, compared or pooled.")

    def measure(data: "Dataset") -> Any:
        end = data.settings.numbers(data.settings.tau) or sorted(data.horizons)[-1:] or None
        if method != "antolini" and any(each.ndim > 1 for each in data.scores.values()):
            raise ValueError("Risks at several horizons need --method antolini. Or give one.")
        scores = data.curves() if method == "antolini" else data.oriented
        result = sr.concordance(data.surv, scores, tau=end, method=method, **data.options())
        return result.pairs() if pairs else result

    _run(given, measure)


@_command(
    f"brier {EXAMPLE} --risk p5 --at 1826",
    f"brier {EXAMPLE} --risk cox=p1,p3,p5 --at 365,1096,1826 --integrated",
    without=(*options.SCORES, *options.CASES),
)
@option("--ipa", "The scaled Brier score instead: 1 - Brier / that of the null model.")
@plot_option("the estimates and their limits")
def brier(ipa: bool, **given: Any) -> None:
    """The Brier score of predicted risks, with intervals.

    The table shows every result that you ask for. CSV and JSON hold the last of them.
    """

    def measure(data: "Dataset") -> "sr.Estimates":
        result = sr.brier(data.surv, data.scores, data.horizons, **data.options())
        return result.ipa() if ipa else result

    _run(given, measure)


@_command(
    f"calibration {EXAMPLE} --risk p5 --at 1826 --plot calibration.pdf",
    f"calibration {EXAMPLE} --risk p1,p5 --at 365,1826 -o summary.csv",
    without=(*options.SCORES, *options.CASES, *_OVER_TIME),
)
@option(
    "--table",
    "The summary (the default), or another table. d-test is the test of D-calibration.",
    type=choice("summary", "groups", "smooth", "d-calibration", "d-test"),
    default="summary",
)
@option(
    "--groups N",
    "The number of quantile groups. By default up to 10, and fewer with few events.",
    type=click.IntRange(1),
)
@plot_option("observed against predicted risk")
def calibration(table: str, groups: int | None, **given: Any) -> None:
    """Observed against predicted risk: O/E, intercept, slope, ICI, E50 and E90."""
    if table != "summary" and any(given[name] for name in _COMPARISONS):
        raise UsageError("Only the summary can be compared or pooled. Leave out --table.")

    def measure(data: "Dataset") -> "sr.Estimates":
        if table.startswith("d-"):
            return sr.d_calibration(data.surv, data.curves(), **data.options())
        options = data.options()
        return sr.calibration(data.surv, data.scores, data.horizons, groups=groups, **options)

    def shown(result: Any) -> Any:
        if table == "summary":
            return result.summary()
        return result.smooth if table == "smooth" else result.test if table == "d-test" else result

    _run(given, measure, shown)


@_command(
    f"net-benefit {EXAMPLE} --risk p5 --at 1826 --plot decisions.pdf",
    f"net-benefit {EXAMPLE} --risk new --risk old --at 1826 --threshold 0.2 --contrasts",
    without=(*options.SCORES, *options.CASES, *_OVER_TIME),
)
@option(
    "--threshold RISKS",
    "Treat above these risks: 0.1,0.2, or FIRST:LAST:STEP.",
    multiple=True,
    callback=parse_numbers,
)
@option("--standardised", "As a share of the observed risk, which is its maximum.")
@option("--avoided", "The net interventions avoided instead, against treating all.")
@plot_option("the decision curves")
def net_benefit(
    threshold: Sequence[float], standardised: bool, avoided: bool, **given: Any
) -> None:
    """Decision curves: the net benefit of treating by predicted risk.

    Contrasts include treating all.
    """

    def measure(data: "Dataset") -> "sr.DecisionCurve":
        own: dict[str, Any] = {"thresholds": threshold or None, "standardised": standardised}
        return sr.net_benefit(data.surv, data.scores, data.horizons, **own, **data.options())

    def shown(curve: "sr.DecisionCurve") -> "sr.Estimates":
        return curve.interventions_avoided() if avoided else curve

    _run(given, measure, shown)
