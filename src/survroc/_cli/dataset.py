"""A file and the shared options become the library's arguments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import polars as pl

import survroc as sr
from survroc._base.messages import listing, quoted
from survroc._base.types import Floats
from survroc._cli.native import muted_readers
from survroc._cli.outcome import read_outcome
from survroc._cli.settings import Settings
from survroc._cli.wording import in_file_terms
from survroc._io.header import key
from survroc._io.table import Table, read_table


@dataclass(frozen=True)
class Dataset:
    """`scores` are on the file's own scale, and `reversed` names those where lower is worse."""

    settings: Settings
    table: Table
    surv: sr.Surv
    scores: dict[str, Floats]
    reversed: list[str]
    notes: list[str]

    @property
    def oriented(self) -> dict[str, Floats]:
        """The scores, with higher meaning higher risk in all of them."""
        return {name: -x if name in self.reversed else x for name, x in self.scores.items()}

    def options(self) -> dict[str, Any]:
        """The keyword arguments that the library's functions share."""
        settings, table = self.settings, self.table
        options: dict[str, Any] = {"level": settings.level, "n_jobs": settings.jobs}
        if settings.is_incident:
            options["cases"] = sr.Incident(settings.bandwidth, settings.kernel or "epanechnikov")
        if settings.controls:
            options["controls"] = settings.controls.replace("-", "_")
        if settings.uses_cox:
            options["censoring"] = sr.CoxCensoring(
                self._covariates() or None,
                not settings.covariates_only,
                strata=self._strata(),
                common_end=settings.common_end,
            )
        elif settings.strata:
            options["censoring"] = sr.KaplanMeier(self._strata())
        if settings.bootstrap:
            options["inference"] = sr.Bootstrap(settings.bootstrap, settings.seed)
        if settings.no_intervals:
            options["inference"] = None
        if settings.weights is not None:
            options["weights"] = table.numbers(settings.weights)
        for argument, name in (("cluster", settings.cluster), ("folds", settings.folds)):
            if name is not None:
                options[argument] = table.labels(name)
        return options

    def _covariates(self) -> dict[str, Any]:
        settings, table = self.settings, self.table
        found: dict[str, Any] = {
            name: table.covariate(name)
            for name in settings.covariate
            if name not in settings.categorical
        }
        for name in settings.categorical:
            labels = pl.Series(table.labels(name), dtype=pl.String)
            found[name] = labels.cast(pl.Enum(labels.unique().sort()))
        return found

    def _strata(self) -> Any:
        columns = [self.table.labels(name) for name in self.settings.strata]
        if len(columns) < 2:
            return columns[0] if columns else None
        # Quoting keeps the pairs ("a, b", "c") and ("a", "b, c") apart.
        return [", ".join(map(repr, labels)) for labels in zip(*columns, strict=True)]


@muted_readers()
def read_columns(settings: Settings, others: Sequence[str]) -> Table:
    return read_table(
        settings.file,
        [*settings.columns, *others],
        encoding=settings.encoding,
        decimal=settings.decimal,
        sheet=settings.sheet,
    )


@contextmanager
def open_dataset(
    settings: Settings, scores: Sequence[str], others: Sequence[str] = ()
) -> Iterator[Dataset]:
    """Read the file. Within the block, the library's errors point into that file."""
    names = list(dict.fromkeys(scores))
    reverse = [one_of(names, name, "--lower-is-worse") for name in settings.lower_is_worse]
    table = read_columns(settings, [*names, *others]).complete(drop=settings.drop_missing)
    with open_rows(settings, table, names, list(dict.fromkeys(reverse))) as dataset:
        yield dataset


@contextmanager
def open_rows(
    settings: Settings, table: Table, scores: Sequence[str] = (), reverse: Sequence[str] = ()
) -> Iterator[Dataset]:
    """As `open_dataset`, for rows that are already read and complete."""
    try:
        surv, notes = read_outcome(table, settings)
        for name in dict.fromkeys(settings.groupings):
            if name not in settings.covariate or not table.holds_quantity(name):
                notes += table.case_notes(name)
        values = {name: table.numbers(name) for name in scores}
        yield Dataset(settings, table, surv, values, list(reverse), [*table.notes, *notes])
    except (ValueError, TypeError) as error:
        arguments = ("time", "weights", "cluster", "folds")
        columns = {name: getattr(settings, name) for name in arguments}
        raise ValueError(in_file_terms(str(error), columns, table.places.of)) from error


def one_of(scores: Sequence[str], typed: str, option: str) -> str:
    """The score that an option names, in any letter case."""
    alike = [typed] if typed in scores else [name for name in scores if key(name) == key(typed)]
    if len(alike) != 1:
        raise ValueError(f"{option} {quoted(typed)} must be one of the scores: {listing(scores)}.")
    return alike[0]
