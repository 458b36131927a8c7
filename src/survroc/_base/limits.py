"""Sizes past which input is refused, before memory is spent. docs/limits.md lists them all.

These are the engine's. A workflow's own limits stand beside its code.
"""

from dataclasses import dataclass

from survroc._base.messages import bad_value


@dataclass(frozen=True)
class Limit:
    """`what` and `fix` are parts of a `Message`'s template."""

    most: int
    what: str
    fix: str

    def check(self, count: int) -> None:
        if count > self.most:
            template = f"{{count:,}} {self.what} is past the limit of {self.most:,}. {self.fix}"
            raise bad_value(template, count=count)


ROWS = Limit(30_000_000, "rows", "Use a random sample of the subjects.")
HORIZONS = Limit(100_000, "horizons in {@times}", "Use a coarser grid.")
CELLS = Limit(1_000_000, "scores × horizons", "Use fewer horizons, or {@scan} for many markers.")
CONTRASTS = Limit(20_000, "contrasts", "Name a {@reference} score, or compare fewer scores.")
BAND_CELLS = Limit(20_000, "scores × horizons in a band", "Use a coarser grid.")
REPLICATES = Limit(100_000, "bootstrap {@replicates}", "A few thousand are enough.")
REPLICATE_CELLS = Limit(
    200_000_000, "replicates × scores × horizons", "Use fewer, or influence-function errors."
)
COVARIATES = Limit(
    1_000, "covariate columns", "Each level of a text column counts as one: leave out id columns."
)
FOLDS = Limit(1_000, "folds of a cross-validation", "Each costs a refit, so use a few large ones.")
ANALYSES = Limit(10_000, "groups × landmarks", "Merge small groups, or use fewer landmarks.")
LANDMARK_ROWS = Limit(50_000_000, "subjects at risk, over all landmarks", "Use fewer landmarks.")
THREADS = Limit(4_096, "threads in {@n_jobs}", "Leave it out to use every core.")
THRESHOLDS = Limit(10_000, "thresholds", "Use fewer: the whole curve needs none.")
STRATIFIED_PAIRS = Limit(
    50_000_000,
    "subjects × censoring {@strata} for concordance",
    "Merge small strata, or compare subjects within them by {@within}.",
)
CONDITIONAL_PAIRS = Limit(
    2_000_000_000,
    "subjects × distinct event times for concordance with covariate-dependent weights",
    "Round the times, lower {@tau}, or use the default censoring model.",
)
