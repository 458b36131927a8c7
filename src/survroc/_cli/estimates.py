"""What the commands that give estimates have in common: comparisons, bands and integrals."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from click import UsageError

from survroc._cli.paths import Destination
from survroc._cli.settings import Settings

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset


@dataclass(frozen=True)
class Wanted:
    """Each field is the option of the same name."""

    contrasts: bool = False
    reference: str | None = None
    differences: str | None = None
    meta_analysis: bool = False
    band: bool = False
    integrated: bool = False
    integrate_by: str | None = None

    def check(self, settings: Settings, *, has_own_rival: bool = False) -> None:
        """A measure `has_own_rival` if one score can be compared, as a risk with treating all."""
        parts = settings.by is not None or len(settings.landmark) > 1
        several = has_own_rival or parts or len({*settings.score, *settings.risk}) > 1
        if (self.contrasts or self.reference) and not several:
            again = "--score" if settings.score else "--risk"
            raise UsageError(f"Contrasts need two or more scores. Give {again} again.")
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


def _reference(typed: str | None, result: Any) -> tuple[str | None, Any]:
    """Whether --reference names a score, a group or a landmark, and which."""
    from survroc._cli.predictions import one_of
    from survroc._io.header import key
    from survroc._io.text import cell

    if typed is None:
        return None, None
    columns = result._columns()
    scores = [*dict.fromkeys(columns["score"]), *(["treat all"] if "treat_all" in columns else [])]
    for between in ("group", "landmark"):
        spelt = {cell(between, value): value for value in dict.fromkeys(columns.get(between, ()))}
        if key(typed) in map(key, spelt) and key(typed) not in map(key, scores):
            return between, spelt[one_of(list(spelt), typed, "--reference")]
    return "score", one_of(scores, typed, "--reference")


def run(
    given: dict[str, Any],
    measure: Callable[["Dataset"], Any],
    part: Callable[[Any], Any] | None = None,
    *,
    has_own_rival: bool = False,
) -> None:
    """`given` holds the shared options, those of the output and those of `Wanted`.

    With `part`, the tables come from that part of the result, and the plot from all of it.
    """
    settings = Settings.taken_from(given)
    destination, wanted = Destination.taken_from(given, *settings.files), Wanted(**given)
    wanted.check(settings, has_own_rival=has_own_rival)

    from survroc._cli.dataset import read_dataset
    from survroc._cli.output import deliver
    from survroc._cli.printout import Printout

    data = read_dataset(settings)
    whole = data.pooled(measure)
    over_time, integrals = wanted.derive(part(whole) if part else whole)
    results = [*over_time, *integrals]

    def fill(printout: Printout) -> None:
        for result in results:
            printout.result(result)
        printout.definitions(results[0].definitions, data.reversed)

    drawn = whole if part else over_time[-1]
    deliver(destination, fill, [results[-1]._columns()], data.notes, lambda ax: drawn.plot(ax))
