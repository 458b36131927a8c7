"""The options that the commands share, checked against each other."""

from dataclasses import dataclass

from click import UsageError

TOP = 20
DIAGNOSTIC_TABLES = (
    *("findings", "horizons", "influence", "censoring-fit"),
    *("dependence", "weighting", "bandwidths"),
)


@dataclass(frozen=True)
class Settings:
    """Each field is the option of the same name. `options.py` describes them."""

    file: str
    time: str
    event: str
    at: tuple[float, ...]
    event_value: tuple[str, ...]
    censored_value: tuple[str, ...]
    lower_is_worse: tuple[str, ...]
    cases: str | None
    bandwidth: float | None
    kernel: str | None
    controls: str | None
    censoring: str | None
    covariate: tuple[str, ...]
    categorical: tuple[str, ...]
    strata: tuple[str, ...]
    covariates_only: bool
    common_end: bool
    bootstrap: int | None
    seed: int
    no_intervals: bool
    level: float
    weights: str | None
    cluster: str | None
    folds: str | None
    jobs: int | None
    drop_missing: bool
    encoding: str
    decimal: str | None
    sheet: str | None

    def __post_init__(self) -> None:
        if self.censoring == "km" and self.covariates:
            raise UsageError(
                "--censoring km takes no covariates. Use --censoring cox, or give the groups "
                "with --strata."
            )
        if self.covariates_only and not self.covariates:
            raise UsageError("--covariates-only needs at least one --covariate.")
        if self.common_end and not self.uses_cox:
            raise UsageError("--common-end matters to a Cox model alone. Add --censoring cox.")
        if self.cases == "cumulative" and (self.bandwidth or self.kernel):
            raise UsageError("--bandwidth and --kernel need incident cases. Use --cases incident.")
        if self.no_intervals and self.bootstrap:
            raise UsageError("--bootstrap gives intervals. Leave out either it or --no-intervals.")

    @property
    def covariates(self) -> tuple[str, ...]:
        return (*self.covariate, *self.categorical)

    @property
    def uses_cox(self) -> bool:
        return self.censoring == "cox" or bool(self.covariates)

    @property
    def is_incident(self) -> bool:
        return self.cases == "incident" or bool(self.bandwidth or self.kernel)

    @property
    def groupings(self) -> list[str]:
        """The columns that may hold labels."""
        design = [name for name in (self.cluster, self.folds) if name is not None]
        return [*self.covariates, *self.strata, *design]

    @property
    def columns(self) -> list[str]:
        """The columns that these options use."""
        weights = [] if self.weights is None else [self.weights]
        return [self.time, self.event, *self.groupings, *weights]
