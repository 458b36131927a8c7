"""A file and the shared options become the library's arguments."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import polars as pl

import survroc as sr
from survroc._base.limits import Limit
from survroc._base.messages import Message, quoted
from survroc._base.types import Array, Floats, lazy
from survroc._cli import outcome, repeats
from survroc._cli.predictions import ScoreColumns
from survroc._cli.settings import Settings
from survroc._cli.voice import ALREADY_REVERSED, CommandVoice
from survroc._io.cells import MISSING_WORDS
from survroc._io.grid import Grid, ReadOptions
from survroc._io.named_columns import NamedColumns, read_columns, with_names
from survroc._io.source import open_grids

T = TypeVar("T")

_IMPUTATIONS = Limit(1_000, "imputations", "Name the column that numbers the imputed data sets.")
# The arguments that stand for a column, each with an option of the same name.
_COLUMNS = ("time", "event", "entry", "weights", "cluster", "folds", "by", "within", "measured")


@dataclass(frozen=True)
class Dataset:
    """The rows to analyse: complete, and with no subject counted twice."""

    settings: Settings
    columns: NamedColumns
    predictions: ScoreColumns
    endings: outcome.Endings

    def take(self, rows: Array) -> "Dataset":
        return replace(self, columns=self.columns.take(rows))

    @lazy
    def surv(self) -> "sr.Surv":
        return self.endings.surv(self.columns)

    @lazy
    def horizons(self) -> list[float]:
        return self.settings.numbers(self.settings.at)

    @lazy
    def scores(self) -> dict[str, Floats]:
        """On the file's own scale."""
        return self.predictions.read(self.columns)

    @property
    def reversed(self) -> list[str]:
        return self.predictions.reversed

    @property
    def oriented(self) -> dict[str, Floats]:
        """The scores, with higher meaning higher risk in all of them."""
        return {name: -x if name in self.reversed else x for name, x in self.scores.items()}

    def curves(self) -> dict[str, "sr.Curves"]:
        grid, size = self.horizons, len(self.columns)
        return {k: sr.Curves(times=grid, risk=x.reshape(size, -1)) for k, x in self.scores.items()}

    def worded(self, findings: Sequence["sr.Finding"]) -> list["sr.Finding"]:
        """A score that looks reversed needs other advice if the user reversed it."""
        return [
            replace(each, message=ALREADY_REVERSED.say(each.message))
            if each.score in self.reversed
            else each
            for each in findings
        ]

    @property
    def notes(self) -> list[str]:
        settings, columns = self.settings, self.columns
        notes = [*columns.notes, *self.endings.notes(columns), *self.predictions.notes(columns)]
        if settings.known_unit and not settings.unit and settings.start is None:
            notes.append(f"By its name, {quoted(settings.time)} is in {settings.known_unit}.")
        for name in dict.fromkeys([*settings.groupings, *filter(None, [settings.id])]):
            if name not in settings.covariate or not columns.holds_quantity(name):
                notes += columns.case_notes(name)
        return notes

    @lazy
    def imputations(self) -> list["Dataset"]:
        if self.settings.imputation is None:
            return [self]
        labels = self.columns.values[self.settings.imputation].labels()
        parts = pl.DataFrame({"label": labels}).with_row_index().group_by("label").agg("index")
        _IMPUTATIONS.check(len(parts))
        if len(parts) < 2:
            raise ValueError("--imputation has one value. Pooling needs two or more data sets.")
        return [self.take(np.array(rows)) for rows in sorted(parts["index"].to_list())]

    def each(self, analyse: Callable[["Dataset"], T]) -> list[T]:
        """Analyse each imputation, or else all the rows."""
        results = []
        for part in self.imputations:
            with in_file_terms(part.settings, part.columns):
                results.append(analyse(part))
        return results

    def pooled(self, analyse: Callable[["Dataset"], T]) -> T:
        return pool(self.each(analyse))

    def options(self) -> dict[str, Any]:
        """The keyword arguments that the library's functions share."""
        settings, columns = self.settings, self.columns
        options: dict[str, Any] = {"level": settings.level, "n_jobs": settings.jobs}
        if settings.is_incident:
            options["cases"] = sr.Incident(settings.bandwidth, settings.kernel or "epanechnikov")
        if settings.controls:
            options["controls"] = settings.controls.replace("-", "_")
        if settings.censoring or settings.covariates or settings.strata:
            options["censoring"] = self._censoring()
        if settings.bootstrap:
            options["inference"] = sr.Bootstrap(settings.bootstrap, settings.seed)
        if settings.no_intervals:
            options["inference"] = None
        if settings.weights is not None:
            options["weights"] = columns.numbers(settings.weights)
        for argument in ("cluster", "folds", "by", "within"):
            if (name := getattr(settings, argument)) is not None:
                options[argument] = columns.labels(name)
        # Only visits and start-stop rows need the ids, which are slow to convert.
        several_rows = settings.measured is not None or settings.entry is not None
        ids = columns.labels(settings.id) if settings.id is not None and several_rows else None
        if settings.landmark:
            visits = () if settings.measured is None else (ids, columns.numbers(settings.measured))
            options["landmarks"] = sr.Landmarks(settings.numbers(settings.landmark), *visits)
        # Start-stop rows of one subject are not independent.
        if ids is not None and settings.entry is not None and len(set(ids)) < len(ids):
            options.setdefault("cluster", ids)
        return options

    def _censoring(self) -> Any:
        settings = self.settings
        if not settings.uses_cox:
            return (sr.KaplanMeier if settings.censoring == "km" else sr.ByScore)(self._strata())
        return sr.CoxCensoring(
            self._covariates() or None,
            not settings.covariates_only,
            strata=self._strata(),
            common_end=settings.common_end is not False,
        )

    def _covariates(self) -> dict[str, Any]:
        settings, columns = self.settings, self.columns
        found: dict[str, Any] = {
            name: columns.covariate(name)
            for name in settings.covariate
            if name not in settings.categorical
        }
        for name in settings.categorical:
            labels = pl.Series(columns.labels(name), dtype=pl.String)
            found[name] = labels.cast(pl.Enum(labels.unique().sort()))
        return found

    def _strata(self) -> Any:
        columns = [self.columns.labels(name) for name in self.settings.strata]
        if len(columns) < 2:
            return columns[0] if columns else None
        # Quoting keeps the pairs ("a, b", "c") and ("a", "b, c") apart.
        return [", ".join(map(repr, labels)) for labels in zip(*columns, strict=True)]


def pool(results: list[T]) -> T:
    """The one result, or those of the imputations as one."""
    return results[0] if len(results) == 1 else sr.pool_imputations(results)  # type: ignore[type-var]


def open_file(settings: Settings, others: Sequence[str] = ()) -> tuple[Grid, Sequence[Grid]]:
    """The table that has the named columns, and all of the file's tables."""
    names = list(dict.fromkeys([*settings.columns, *settings.score, *others]))
    options = ReadOptions(settings.encoding, settings.decimal, settings.sheet)
    grids = open_grids(settings.file, names, options)
    return with_names(grids, names, options), grids


def read_dataset(
    settings: Settings,
    groupings: Sequence[str] = (),
    *,
    grid: Grid | None = None,
    risks_apart: bool = False,
    every_sample: bool = False,
) -> Dataset:
    """`groupings` are further columns of labels. `every_sample` keeps all of a TCGA patient's."""
    grid = grid or open_file(settings, groupings)[0]
    predictions = ScoreColumns.of(settings, grid.header, keep_apart=risks_apart)
    typed = (*settings.event_value, *settings.censored_value, *settings.competing_value)
    codes = [*typed, *(code for each in typed for code in each.split(","))]
    labels = {*settings.groupings, *groupings} - {*settings.covariate, *predictions.columns}
    columns = read_columns(
        grid,
        [*settings.columns, *predictions.columns, *groupings],
        settings.decimal,
        covariates=set(settings.covariate) - set(predictions.columns),
        kept=dict.fromkeys(labels, MISSING_WORDS) | predictions.orders | {settings.event: codes},
    )
    columns = _without_the_unimputed(columns, settings)
    with in_file_terms(settings, columns):
        endings = outcome.Endings.of(columns, settings)
    columns = endings.one_time_for_each(columns).complete(drop=settings.drop_missing)
    columns = outcome.with_times_read(columns, settings)
    if settings.id is not None:
        columns = repeats.one_row_each(columns, settings)
        columns = columns if every_sample else repeats.one_sample_each(columns, settings.id)
    elif settings.cluster is None and not settings.rows_are_subjects:
        event = pl.Series(endings.status(columns.codes(settings.event)) > 0)
        repeats.refuse_repeated_subjects(grid, columns, settings, predictions.columns, event)
    return Dataset(settings, columns, predictions, endings)


@contextmanager
def in_file_terms(settings: Settings, columns: NamedColumns) -> Iterator[None]:
    """Within the block, the library's errors name columns and lines of the file."""
    try:
        yield
    except (ValueError, TypeError) as error:
        if not (error.args and isinstance(error.args[0], Message)):
            raise
        named = {argument: getattr(settings, argument) for argument in _COLUMNS}
        raise ValueError(CommandVoice(named, columns.places.of).say(error)) from error


def _without_the_unimputed(columns: NamedColumns, settings: Settings) -> NamedColumns:
    """mice, Stata and SPSS keep the data as collected, gaps and all, as imputation 0."""
    if settings.imputation is None:
        return columns
    zero = (columns.values[settings.imputation].plain == 0).fill_null(False).to_numpy()
    gaps = (columns.gaps(name) for name in columns.values)
    if zero.all() or not any(each[zero].any() and not each[~zero].any() for each in gaps):
        return columns
    note = "Imputation 0 has missing values, so it is taken for the original data and left out."
    return columns.take(np.flatnonzero(~zero)).noting(note)
