"""A new intercept and slope for predicted risks, and how later risks move subjects."""

from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np

from survroc._base.types import Floats, lazy
from survroc._data import columns
from survroc._data.curves import as_curves
from survroc._data.predictions import as_probabilities, checked_curves
from survroc._inference.run import run
from survroc._io.text import Columns, printable
from survroc._measures.cloglog import cloglog, to_risk
from survroc._measures.reclassification import CrossTables
from survroc._results.calibration import one_measure
from survroc._results.estimates import Estimates
from survroc._results.wording import time_text


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Recalibration(Estimates):
    """The intercept and slope for each risk and horizon. `predict` applies them.

    Attributes
    ----------
    intercept, slope : Estimates
        Each on its own.
    equation : str
        A line for each risk and horizon.
    """

    _listed: bool = True

    intercept = one_measure("intercept", "Recalibration intercept", 0.0)
    slope = one_measure("slope", "Recalibration slope", 1.0)

    @property
    def equation(self) -> str:
        lines = []
        for own in self._split("score", *self._ledger.analysis.labels):
            for time, a, b in zip(self.times, *own.estimate.reshape(2, -1), strict=True):
                linear = f"{a:.5g} {'-' if b < 0 else '+'} {abs(b):.5g} * log(-log(1 - risk))"
                formula = "undefined" if np.isnan(a + b) else f"1 - exp(-exp({linear}))"
                by = time_text(time, self.definitions.unit)
                lines.append(printable(f"{own.title}: new risk by {by} = {formula}"))
        return "\n".join(lines)

    def predict(self, risks: Any, *, group: Any = None, landmark: Any = None) -> Any:
        """The recalibrated risks, for these subjects or for new ones.

        Parameters
        ----------
        risks : column, matrix, Curves, or a dict or frame of those
            As given to `recalibrate`. Several risks keep their names.
        group, landmark : optional
            Whose equation to use, after `by=` or `landmarks=`.

        Returns
        -------
        ndarray or dict
            A column or, for several horizons, a column for each. Named risks give a dict.
        """
        chosen = {"group": group, "landmark": landmark}
        for name, label in chosen.items():
            levels = list(dict.fromkeys(np.asarray(self.labels.get(name, [None])).tolist()))
            if np.ndim(label) or label not in levels:
                known = "None here" if levels == [None] else f"one of {levels}"
                raise ValueError(f"`{name}` must be {known}, got {columns.brief(label)}.")

        @np.errstate(all="ignore")
        def of_one(name: str, given: Any) -> Floats:
            a, b = self._where(score=name, **chosen).estimate.reshape(2, -1)
            new: Floats = to_risk(a + b * cloglog(self._read(given, landmark)))
            return new[:, 0] if len(self.times) == 1 else new

        names, named = dict.fromkeys(self.names), columns.named_columns(risks, "risks")
        if named and named.keys() <= names.keys():
            return {name: of_one(name, given) for name, given in named.items()}
        if named or len(names) > 1:
            raise ValueError(
                f"`risks` must be a dict or frame with some of the names {list(names)}, "
                "since each risk has its own equation."
            )
        return of_one(self.names[0], risks)

    def _read(self, risks: Any, landmark: Any) -> Floats:
        if (curves := as_curves(risks)) is not None:
            if landmark is not None:
                raise ValueError("At a landmark, give `risks` as the risks from that landmark.")
            surv = self._ledger.analysis.study.cohort.surv
            return checked_curves(curves, "risks", surv, self.times, True).risk_at(self.times)
        given = columns.numbers(columns.as_array(risks, "risks", matrix=True), "risks", matrix=True)
        given = given.reshape(len(given), -1)
        if given.shape[1] != len(self.times):
            raise ValueError(
                f"`risks` has shape {given.shape}. Give a row for each subject, and a column for "
                f"each of the {len(self.times)} horizons."
            )
        return as_probabilities(given, "risks", "the probability of the event by the horizon")

    def __repr__(self) -> str:
        return f"{self.equation}\n\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.equation)}</pre>{super()._repr_html_()}"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reclassification(Estimates):
    """A row for each later risk, `measure` and horizon, with a `p_value` for no improvement.

    Attributes
    ----------
    idi, nri, nri_cases, nri_non_cases : Estimates
        Each measure on its own.
    cuts : ndarray or None
    tables : Estimates or None
        With `cuts`, the two cross-tables. `among` the cases, and among the non-cases, each row has
        the share that was in one category `before` and is in one `after`.
    """

    cuts: Floats | None
    _listed: bool = True

    idi = one_measure("idi", "IDI", 0.0)
    nri = one_measure("nri", "NRI", 0.0)
    nri_cases = one_measure("nri_cases", "NRI of the cases", 0.0)
    nri_non_cases = one_measure("nri_non_cases", "NRI of the non-cases", 0.0)

    @lazy
    def tables(self) -> Any:
        if self.cuts is None:
            return None
        measure = CrossTables(self.cuts)
        ledger = self._ledger.derive(lambda of: run(of.analysis, measure))
        return Estimates._from(ledger, measure.label, self.definitions, _listed=True)

    def _shown(self) -> list[Columns]:
        """The cross-tables have a column for each category after."""
        if self.tables is None:
            return super()._shown()
        data, after = self.tables._data, CrossTables(self.cuts).categories
        labels = [name for name in (*self.tables._ledger.labels, "time") if name != "after"]
        crossed = {name: data[name][data["after"] == after[0]] for name in labels}
        crossed |= {f"now {name}": data["estimate"][data["after"] == name] for name in after}
        return [*super()._shown(), crossed]
