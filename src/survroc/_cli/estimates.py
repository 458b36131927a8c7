"""What the commands that give estimates have in common: comparisons, bands and integrals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from click import UsageError

from survroc._cli.paths import Destination
from survroc._cli.settings import Settings

if TYPE_CHECKING:
    from survroc import Estimates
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

    def check(self, settings: Settings) -> None:
        if (self.contrasts or self.reference) and len({*settings.score, *settings.risk}) < 2:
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

    def derive(self, result: "Estimates", scores: Sequence[str]) -> list[list["Estimates"]]:
        """The results over time, then their integrals. Each builds on the one before it."""
        from survroc._cli.predictions import one_of

        steps = [result]
        if self.contrasts or self.reference:
            reference = self.reference and one_of(scores, self.reference, "--reference")
            steps.append(result.contrasts(reference))
        if self.differences:
            steps.append(steps[-1].contrasts(between=self.differences))
        over_time = [each.band() if self.band else each for each in steps]
        weighting = self.integrate_by or ("time" if self.integrated else None)
        integrals = [each.integrated(weighting) for each in steps] if weighting else []
        if self.meta_analysis:
            for results in filter(None, (over_time, integrals)):
                results.append(results[-1].meta_analysis())
        return [over_time, integrals]


def run(given: dict[str, Any], measure: Callable[["Dataset"], "Estimates"]) -> None:
    """`given` holds the shared options, those of the output and those of `Wanted`."""
    settings = Settings.taken_from(given)
    destination, wanted = Destination.taken_from(given, settings.file), Wanted(**given)
    wanted.check(settings)

    from survroc._cli.dataset import read_dataset
    from survroc._cli.output import deliver
    from survroc._cli.printout import Printout

    data = read_dataset(settings)
    over_time, integrals = wanted.derive(data.pooled(measure), list(data.predictions.sources))
    results = [*over_time, *integrals]

    def fill(printout: Printout) -> None:
        for result in results:
            printout.result(result)
        printout.definitions(results[0].definitions, data.reversed)

    tables = [results[-1]._columns()]
    deliver(destination, fill, tables, data.notes, lambda f: over_time[-1].plot(f.add_subplot()))
