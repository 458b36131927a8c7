"""One measure for each score at each horizon, and in each group or at each landmark."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, NamedArrays
from survroc._data import columns
from survroc._inference.analysis import Analysis
from survroc._inference.bands import simultaneous_tails
from survroc._inference.combinations import contrasts, integral
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.pooling import random_effects
from survroc._io.text import Columns
from survroc._measures.brier import Ipa, NullBrier
from survroc._measures.measure import Measure
from survroc._results import estimate_plots
from survroc._results.definitions import Definitions, define, with_kind_of_limits
from survroc._results.table import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REVERSED = Message(
    "reversed_score",
    "below one half: lower scores go with higher risk, so if this score is a survival time or "
    "probability, or lower is worse, reverse it",
)
_DISTANCES = Message(
    "pooled_distances",
    "Noise adds to each group's ICI, E50 and E90, and pooling would keep it in. "
    "Pool observed / expected, the intercept and the slope.",
)
_CLEARLY = 2.33


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Result):
    """Estimates with errors and intervals. Each row is a score, in one group or at one landmark.

    Attributes
    ----------
    measure : str
    names : tuple of str
        Each row's score.
    labels : mapping of ndarray
        Each row's "group", "landmark" and so on, if the result has any.
    times : ndarray
        The horizons, in the caller's order.
    estimate, se, lower, upper : ndarray
        Shaped (rows, times). NaN where undefined, and the last three without inference.
    note : ndarray
        Shaped likewise: why an estimate is NaN, or what to be careful of, or "".
    n_cases, n_controls : ndarray
        The number of subjects with any weight, for each horizon. With groups or landmarks they
        are shaped (rows, times).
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
    labels: Mapping[str, Array] = field(default_factory=lambda: NamedArrays({}), kw_only=True)
    _ledger: Ledger | None = field(default=None, kw_only=True)
    # The value that means "no better than chance", which plots mark.
    _chance: float | None = field(default=None, kw_only=True)

    @classmethod
    def _of(cls, analysis: Analysis, measure: Measure) -> Self:
        ledger = analysis.run(measure)
        if measure.chance == 0.5:
            add_note(ledger.note, _clearly_reversed(ledger), _REVERSED)
        stated = define(analysis, compares_scores=measure.compares_scores)
        return cls._from(ledger, measure.label, stated, measure.chance)

    @classmethod
    def _from(
        cls,
        ledger: Ledger,
        measure: str,
        definitions: Definitions,
        chance: float | None = None,
        **more: Any,
    ) -> Self:
        return cls(measure, definitions=definitions, _chance=chance, **_public(ledger), **more)

    @property
    def level(self) -> float:
        return self.definitions.level

    @property
    def kernel(self) -> str | None:
        return self.definitions.kernel

    @property
    def bandwidth(self) -> Any:
        return self.definitions.bandwidth

    def __float__(self) -> float:
        if self.estimate.size != 1:
            raise TypeError(
                f"This result has {self.estimate.size:,} estimates, so it is not one number. "
                "Pick one from `.estimate`, which is shaped (rows, times)."
            )
        return float(self.estimate.item())

    def contrasts(self, reference: Any = None, *, between: str | None = None) -> "Estimates":
        """Differences, first minus second, for all pairs or against one `reference`.

        Parameters
        ----------
        reference : optional
            The score, group or landmark to subtract from each of the others.
        between : {"score", "group", "landmark"}, optional
            By default, the first of these that the result has several of.

        Returns
        -------
        Estimates
            Their errors allow for shared subjects. `p_value` is two-sided, and is not adjusted
            for the number of contrasts.
        """
        ledger = self._data_for("contrasts")
        choices = [name for name in ("score", "group", "landmark") if name in ledger.labels]
        if between is None:
            several = [name for name in choices if ledger.labels[name].count > 1]
            named = [name for name in several if _is_among(reference, ledger.labels[name].levels)]
            between = [*named, *several, "score"][0]
        step = partial(contrasts, between=columns.one_of(between, "between", choices))
        difference = ledger.derive(partial(step, reference=reference))
        measure = f"Difference in {_in_sentence(self.measure)}"
        return self._derived(measure, difference, p_value=difference.p_value(), _chance=0.0)

    def band(self) -> Self:
        """The same estimates, with limits that hold at all horizons and landmarks at once.

        Returns
        -------
        Estimates
            Each score, in each group, has its own band.
        """
        ledger = self._data_for("band")
        if ledger.analysis.spec.inference is None:
            text = "A band needs errors, but {@inference} was None. Use the default."
            raise ValueError(Message("band_needs_errors", text))
        if not (ledger.sampling or ledger.members):
            return self
        lower, upper = ledger.limits(simultaneous_tails(ledger))
        inference = with_kind_of_limits(self.definitions.inference, "simultaneous limits")
        definitions = replace(self.definitions, inference=inference)
        return replace(self, lower=lower, upper=upper, definitions=definitions)

    def integrated(self, weighting: str = "time") -> "Estimates":
        """The mean over the defined horizons, with its error.

        Parameters
        ----------
        weighting : {"time", "events"}
            The trapezoid over the horizons divided by their span, or weights that are the drops
            of the Kaplan–Meier curve (under competing risks, the rises of the incidence).

        Returns
        -------
        Estimates
            `times` holds the last horizon used, and the note gives the span.
        """
        ledger = self._data_for("integrated")
        if len(self.times) < len(ledger.analysis.times):
            raise ValueError("This result is integrated already.")
        mean = ledger.derive(partial(integral, weighting=weighting))
        p_value = None if self.p_value is None else mean.p_value()
        return self._derived(f"Integrated {_in_sentence(self.measure)}", mean, p_value=p_value)

    def meta_analysis(self) -> "MetaAnalysis":
        """Pool the groups of a `by=` result under a random-effects model.

        The variance between groups is estimated by REML, and the limits are Hartung and Knapp's.
        All of it is done on the scale of the measure's limits, such as the logit for an AUC.
        The ICI, E50 and E90 are left out, as each group's noise would stay in their mean.

        Returns
        -------
        MetaAnalysis

        References
        ----------
        Snell, Ensor, Debray, Moons and Riley (2018). Meta-analysis of prediction model performance
        across multiple studies: which scale helps ensure between-study normality for the
        C-statistic and calibration measures? *Statistical Methods in Medical Research* 27.
        """
        ledger = self._data_for("meta_analysis")
        own, given = ledger.labels.get("group"), ledger.analysis.labels.get("group")
        if not own or not given or own.count < 2 or list(own.levels) != list(given.levels):
            text = "A meta-analysis pools the groups of a result. Give two or more with {@by}."
            raise ValueError(Message("meta_needs_groups", text))
        if ledger.analysis.spec.inference is None:
            text = "A meta-analysis needs errors, but {@inference} was None. Use the default."
            raise ValueError(Message("meta_needs_errors", text))
        groups, unbiased = self, np.flatnonzero(ledger.scale != "distance")
        if not len(unbiased):
            raise ValueError(_DISTANCES)
        if len(unbiased) < len(ledger.scale):
            ledger = ledger.take(unbiased)
            groups = self._with(ledger, self.definitions.pooling)
        found = random_effects(ledger)._asdict()
        pooled = found.pop("pooled")
        rule = "random effects over the groups, by REML, with Hartung–Knapp limits"
        stated = self._pointwise()
        stated = replace(stated, pooling=", then ".join(filter(None, [stated.pooling, rule])))
        p_value = None if self.p_value is None else pooled.p_value()
        measure = f"Pooled {_in_sentence(self.measure)}"
        result = MetaAnalysis._from(pooled, measure, stated, self._chance, p_value=p_value, **found)
        return replace(result, groups=groups, _ledger=None)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Lines against the landmark or the horizon, or else a forest. Many become a histogram."""
        return estimate_plots.draw(self, ax)

    def _data_for(self, method: str) -> Ledger:
        if self._ledger is None:
            raise ValueError(
                f"`{method}()` needs the subjects' data, which this result does not keep. "
                "Call it on the result of a measure, such as `auc`, before any pooling of groups."
            )
        return self._ledger

    def _pointwise(self) -> Definitions:
        inference = with_kind_of_limits(self.definitions.inference, "limits")
        return replace(self.definitions, inference=inference)

    def _derived(self, measure: str, ledger: Ledger, **changes: Any) -> "Estimates":
        own = {each.name: getattr(self, each.name) for each in fields(Estimates)}
        changes |= {"measure": measure, "definitions": self._pointwise()}
        return Estimates(**own | _public(ledger) | changes)

    def _with(self, ledger: Ledger, pooling: str | None) -> Self:
        p_value = None if self.p_value is None else ledger.p_value()
        stated = replace(self._pointwise(), pooling=pooling)
        return replace(self, **_public(ledger), definitions=stated, p_value=p_value)

    def _title(self) -> str:
        return self.measure

    def _columns(self) -> Columns:
        shape = self.estimate.shape
        labels = {"score": np.array(self.names, object), **self.labels}
        numbers = ("estimate", "se", "lower", "upper", "n_cases", "n_controls", "note")
        tests = [name for name in ("p_value", "q_value") if getattr(self, name) is not None]
        return {
            **{name: values.repeat(shape[1]) for name, values in labels.items()},
            "time": np.tile(self.times, shape[0]),
            **{n: np.broadcast_to(getattr(self, n), shape).ravel() for n in (*numbers, *tests)},
        }


@dataclass(frozen=True, eq=False, repr=False)
class BrierEstimates(Estimates):
    """Brier scores, where lower is better. `integrated()` gives the integrated score."""

    def null(self) -> Estimates:
        """The Brier score of giving everyone the observed risk.

        Under `ByScore` each risk has its own weights, and this is the mean of the values they give.
        """
        return self._of_same_data(NullBrier())

    def ipa(self) -> Estimates:
        """The index of prediction accuracy, 1 − Brier / null Brier. Higher is better."""
        return self._of_same_data(Ipa())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """As for any estimates, with the null model beside them."""
        return estimate_plots.draw(self, ax, self.null())

    def _of_same_data(self, measure: Measure) -> Estimates:
        ledger = self._data_for(measure.label).derive(lambda of: of.analysis.run(measure))
        return self._derived(measure.label, ledger, _chance=measure.chance)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MetaAnalysis(Estimates):
    """The mean of the groups' true values, with the spread between them.

    Attributes
    ----------
    i_squared : ndarray
        The share of the variation between the groups' estimates that is not chance, from 0 to 1.
    tau_squared : ndarray
        The variance between groups, on the scale of the limits.
    prediction_lower, prediction_upper : ndarray
        Limits for the true value in a new group. They allow for `tau_squared` being uncertain.
    n_groups : ndarray
    groups : Estimates
        The result that was pooled.
    """

    i_squared: Floats
    tau_squared: Floats
    prediction_lower: Floats
    prediction_upper: Floats
    n_groups: Array
    groups: Estimates | None = None

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A forest of the groups, with the pooled estimate and its prediction interval."""
        return estimate_plots.draw_pooled(self, ax)

    def _columns(self) -> Columns:
        own = ("prediction_lower", "prediction_upper", "i_squared", "tau_squared", "n_groups")
        return {**super()._columns(), **{name: getattr(self, name).ravel() for name in own}}


def _public(ledger: Ledger) -> dict[str, Any]:
    lower, upper = ledger.limits()
    labels = {name: label.values for name, label in ledger.labels.items()}
    # Every score of a cell has the same subjects.
    rows = slice(None) if ledger.analysis.labels else 0
    return {
        "names": tuple(labels.pop("score")),
        "labels": NamedArrays(labels),
        "times": ledger.times,
        "estimate": ledger.estimate,
        "se": ledger.se,
        "lower": lower,
        "upper": upper,
        "n_cases": ledger.n_cases[rows],
        "n_controls": ledger.n_controls[rows],
        "note": ledger.notes(),
        "_ledger": ledger,
    }


@np.errstate(all="ignore")
def _clearly_reversed(ledger: Ledger) -> Array:
    if not np.count_nonzero(low := ledger.estimate < 0.5):
        return np.asarray(low)
    # The error of a rank statistic under chance, which needs no inference and is never 0.
    error = np.sqrt((1 / ledger.n_cases + 1 / ledger.n_controls) / 12)
    return np.asarray(ledger.estimate < 0.5 - _CLEARLY * np.fmax(error, ledger.se))


def _is_among(reference: Any, levels: Any) -> bool:
    return columns.is_single(reference) and reference in levels


def _in_sentence(measure: str) -> str:
    proper = measure.startswith(("AUC", "ICI", "E50", "E90", "Brier", "Uno", "Harrell", "Antolini"))
    return measure if proper else measure[0].lower() + measure[1:]
