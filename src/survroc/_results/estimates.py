"""One measure for each score at each horizon."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.types import Array, Floats
from survroc._inference.analysis import Analysis
from survroc._inference.bands import critical_values
from survroc._inference.contrasts import choose_pairs, differences
from survroc._inference.estimation import Estimation
from survroc._inference.integrals import integrate
from survroc._io.text import Columns
from survroc._measures.brier import Ipa, NullBrier
from survroc._measures.statistic import Statistic
from survroc._results import plots
from survroc._results.definitions import Definitions, define
from survroc._results.table import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES, _MOST_IN_FOREST, _MOST_MARKED = 12, 40, 12


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Result):
    """Estimates with errors and intervals.

    Attributes
    ----------
    measure : str
    names : tuple of str
    times : ndarray
        The horizons, in the caller's order.
    estimate, se, lower, upper : ndarray
        Shaped (scores, times). NaN where undefined, and the last three without inference.
    note : ndarray
        Shaped likewise: why an estimate is NaN, or what to be careful of, or "".
    n_cases, n_controls : ndarray
        The number of subjects with any weight, for each horizon.
    p_value, q_value : ndarray or None
        Contrasts have the first, and scans have both.
    definitions : Definitions
    """

    measure: str
    names: tuple[str, ...]
    times: Floats
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    n_cases: Array
    n_controls: Array
    note: Array
    definitions: Definitions
    p_value: Floats | None = None
    q_value: Floats | None = None
    _source: tuple[Analysis, Estimation] | None = field(default=None, kw_only=True)
    # The value that means "no better than chance", which plots mark.
    _chance: float | None = field(default=None, kw_only=True)

    @classmethod
    def _of(cls, analysis: Analysis, statistic: Statistic) -> Self:
        estimation = analysis.run(statistic)
        stated = define(analysis, within_folds=statistic.compares_scores)
        return cls._from(analysis, estimation, statistic.label, stated, statistic.chance)

    @classmethod
    def _from(
        cls,
        analysis: Analysis,
        estimation: Estimation,
        measure: str,
        definitions: Definitions,
        chance: float | None,
    ) -> Self:
        names, times = analysis.study.scores.names, analysis.study.times
        fields = _fields(analysis, estimation)
        return cls(measure, names, times, definitions=definitions, _chance=chance, **fields)

    @property
    def level(self) -> float:
        return self.definitions.level

    @property
    def kernel(self) -> str | None:
        return self.definitions.kernel

    @property
    def bandwidth(self) -> float | None:
        return self.definitions.bandwidth

    def contrasts(self, reference: str | None = None) -> "Estimates":
        """Paired differences, first minus second, for all pairs or against a `reference` score.

        The p-values are two-sided, and are not adjusted for their number.
        """
        analysis, estimation = self._data_for("contrasts")
        first, second, names = choose_pairs(self.names, reference, len(self.times))
        difference = differences(analysis, estimation, first, second)
        changes = {"names": names, "p_value": difference.p_value(), "_chance": 0.0}
        return self._derived(f"Difference in {_in_sentence(self.measure)}", difference, **changes)

    def band(self) -> "Estimates":
        """The same estimates, with limits that hold for all of a score's horizons at once."""
        analysis, estimation = self._data_for("band")
        if self.definitions.inference == "none":
            raise ValueError("A band needs errors, but `inference` was None. Use the default.")
        if estimation.sampling is None:
            return self
        critical = critical_values(analysis, estimation.sampling, estimation.se)
        lower, upper = estimation.limits(self.level, critical)
        inference = self.definitions.inference.replace("limits", "simultaneous limits", 1)
        definitions = replace(self.definitions, inference=inference)
        return replace(self, lower=lower, upper=upper, definitions=definitions)

    def integrated(self, weighting: str = "time") -> "Estimates":
        """The mean over the defined horizons, with its error. `times` holds the last of them.

        Parameters
        ----------
        weighting : {"time", "events"}
            The trapezoid over the horizons divided by their span, or weights that are the drops
            of the Kaplan–Meier curve (under competing risks, the rises of the incidence).
        """
        analysis, estimation = self._data_for("integrated")
        if len(self.times) < len(analysis.study.times):
            raise ValueError("This result is integrated already.")
        mean, last = integrate(analysis, estimation, weighting)
        p_value = None if self.p_value is None else mean.p_value()
        measure = f"Integrated {_in_sentence(self.measure)}"
        return self._derived(measure, mean, times=np.array([last]), p_value=p_value)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Estimates and limits over time, or by score at one horizon. Many become a histogram."""
        one_horizon = len(self.times) == 1
        if len(self.names) > (_MOST_IN_FOREST if one_horizon else _MOST_LINES):
            return self._histogram(plots.axes(ax, self.measure, "Number of scores"))
        if not one_horizon:
            return self._over_time(plots.axes(ax, "Horizon", self.measure))
        ax = plots.axes(ax, f"{self.measure} at {self.times[0]:g}", "")
        plots.forest(ax, self.names, self.estimate[:, 0], self.lower[:, 0], self.upper[:, 0])
        if self._chance is not None:
            plots.guide(ax, [self._chance] * 2, ax.get_ylim())
        return ax

    def _over_time(self, ax: "Axes") -> "Axes":
        order = self.times.argsort()
        times, marker = self.times[order], "o" if len(order) <= _MOST_MARKED else ""
        for k, name in enumerate(self.names):
            colour = plots.series(ax, times, self.estimate[k, order], name, marker=marker, ms=4)
            plots.band(ax, times, self.lower[k, order], self.upper[k, order], colour)
        if self._chance is not None:
            plots.guide(ax, times[[0, -1]], [self._chance] * 2)
        return plots.legend(ax)

    def _histogram(self, ax: "Axes") -> "Axes":
        edges = np.histogram_bin_edges(self.estimate[np.isfinite(self.estimate)], 50)
        for h in np.unique(np.linspace(0, len(self.times) - 1, len(plots.COLOURS)).astype(int)):
            counts = np.histogram(self.estimate[:, h], edges)[0]
            plots.series(ax, edges.repeat(2)[1:-1], counts.repeat(2), f"at {self.times[h]:g}")
        return plots.legend(ax)

    def _data_for(self, method: str) -> tuple[Analysis, Estimation]:
        if self._source is None:
            raise ValueError(
                f"`{method}()` needs the subjects' data, which this result does not keep. "
                "Pass the scores that you want to `auc`."
            )
        return self._source

    def _derived(self, measure: str, estimation: Estimation, **changes: Any) -> "Estimates":
        analysis = self._data_for(measure)[0]
        pointwise = self.definitions.inference.replace("simultaneous ", "")
        changes |= {
            "measure": measure,
            "definitions": replace(self.definitions, inference=pointwise),
        }
        return Estimates(**vars(self) | _fields(analysis, estimation) | changes)

    def _title(self) -> str:
        return self.measure

    def _columns(self) -> Columns:
        scores, horizons = self.estimate.shape
        numbers = ("estimate", "se", "lower", "upper")
        tests = [name for name in ("p_value", "q_value") if getattr(self, name) is not None]
        return {
            "score": np.array(self.names, object).repeat(horizons),
            "time": np.tile(self.times, scores),
            **{name: getattr(self, name).ravel() for name in numbers},
            "n_cases": np.tile(self.n_cases, scores),
            "n_controls": np.tile(self.n_controls, scores),
            "note": self.note.ravel(),
            **{name: getattr(self, name).ravel() for name in tests},
        }


@dataclass(frozen=True, eq=False, repr=False)
class BrierEstimates(Estimates):
    """Brier scores, where lower is better. `integrated()` gives the integrated score."""

    def null(self) -> Estimates:
        """The Brier score of giving everyone the observed risk."""
        return replace(Estimates._of(self._data_for("null")[0], NullBrier()), names=("null model",))

    def ipa(self) -> Estimates:
        """The index of prediction accuracy, 1 − Brier / null Brier. Higher is better."""
        return Estimates._of(self._data_for("ipa")[0], Ipa())


def _fields(analysis: Analysis, estimation: Estimation) -> dict[str, Any]:
    lower, upper = estimation.limits(analysis.level)
    return {
        "estimate": estimation.estimate,
        "se": estimation.se,
        "lower": lower,
        "upper": upper,
        "n_cases": estimation.n_cases,
        "n_controls": estimation.n_controls,
        "note": estimation.notes(),
        "_source": (analysis, estimation),
    }


def _in_sentence(measure: str) -> str:
    proper = measure.startswith(("AUC", "Brier", "Uno", "Harrell"))
    return measure if proper else measure[0].lower() + measure[1:]
