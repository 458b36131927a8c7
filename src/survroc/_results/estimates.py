"""The one table of estimates, which every result that holds any is."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from survroc._base.messages import Message, bad_value
from survroc._base.types import Array, Floats, NamedArrays, lazy, read_only
from survroc._data import columns
from survroc._data.curves import Curves
from survroc._inference.analysis import Analysis
from survroc._inference.combinations import contrasts, integral, simultaneous_tails
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.pooling import random_effects
from survroc._inference.run import run
from survroc._io.text import Columns
from survroc._measures.antolini import PeriodPairs, ranking_of
from survroc._measures.measure import Measure
from survroc._measures.probabilities import Ipa, NullBrier
from survroc._results import estimate_plots
from survroc._results.table import Estimated, Table, rows_where
from survroc._results.wording import Definitions, define, in_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REVERSED = Message(
    "reversed_score",
    "below one half: lower scores go with higher risk, so if this score is a survival time or "
    "probability, or lower is worse, reverse it",
)
_NO_ERRORS = "{what} needs errors, but {@inference} was None. Use the default."
# In standard errors: a score that knows nothing falls this far below one half in 1% of cohorts.
_CLEARLY = 2.33
_SPREAD = ("prediction_lower", "prediction_upper", "i_squared", "tau_squared", "n_groups")
_PAIRS = ("concordant", "discordant", "tied")


def column_or_none(name: str) -> Any:
    return property(lambda self: self[name] if name in self._data else None)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Estimates(Table, Estimated):
    """Estimates with errors and intervals, as a table with a row for each.

    `to_frame()` starts with `score` and any other labels, such as `group`, `landmark`, `measure` or
    `threshold`. Then come `time`, `estimate`, `se`, `lower`, `upper`, counts and `note`.

    Each column is an attribute too. Where the rows are scores, it is shaped (rows, times). Where
    they are measures, thresholds or bins, it is a plain column, as in the frame.

    Attributes
    ----------
    estimate, se, lower, upper : ndarray
        NaN where undefined, and the last three without inference.
    note : ndarray
        Why an estimate is NaN, or what to be careful of, or "".
    n_cases, n_controls : ndarray
        The number of subjects with any weight.
    p_value, q_value : ndarray or None
        Contrasts have the first, and scans have both.
    measure : str
    names : tuple of str
        Each row's score.
    labels : mapping of ndarray
        Each row's "group", "landmark" and so on, if the result has any.
    times : ndarray
        The horizons, in the caller's order.
    caption : str
    definitions : Definitions
    """

    times: Floats
    _ledger: Ledger
    # Whether attributes are plain columns, because the rows are measures, thresholds or bins.
    _listed: bool = False
    # Why these rows cannot be compared or pooled, if they cannot. It may name the {method}.
    _refusal: str = ""
    # The definitions in which this kind of result differs from the rest.
    _defines: ClassVar[Mapping[str, str]] = {}

    p_value = column_or_none("p_value")
    q_value = column_or_none("q_value")

    @classmethod
    def _of(cls, analysis: Analysis, measure: Measure, **more: Any) -> Self:
        ledger = measured(analysis, measure)  # First, as the definitions say what its fits found.
        stated = define(analysis, compares_scores=measure.compares_scores, **cls._defines)
        return cls._from(ledger, measure.label, stated, measure.chance, **more)

    @classmethod
    def _from(
        cls,
        ledger: Ledger,
        title: str,
        definitions: Definitions,
        chance: float | None = None,
        **more: Any,
    ) -> Self:
        more.update(times=ledger.times, _ledger=ledger, _chance=chance)
        new = cls(title, {}, definitions, **more)
        new._data.update(new._tabulate())
        return new

    def _tabulate(self) -> dict[str, Array]:
        """The frame's columns. A kind of result that has further ones adds them here."""
        return ledger_columns(self._ledger)

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(name) if self._listed else read_only(self._grid(name))

    @property
    def measure(self) -> Any:
        return self["measure"] if self._listed and "measure" in self._data else self.title

    @lazy
    def names(self) -> tuple[str, ...]:
        return tuple(self._grid("score")[:, 0])

    @property
    def labels(self) -> Mapping[str, Array]:
        names = [name for name in self._ledger.labels if name != "score" and name in self._data]
        return NamedArrays({name: self._grid(name)[:, 0] for name in names})

    def __float__(self) -> float:
        estimate = self._data["estimate"]
        if len(estimate) != 1:
            raise TypeError(
                f"This result has {len(estimate):,} estimates, so it is not one number. "
                "Pick one from `.estimate`."
            )
        return float(estimate[0])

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
        own = self._compared("contrasts")
        labels = own._ledger.labels
        choices = [name for name in ("score", "group", "subgroup", "landmark") if name in labels]
        if between is None:
            several = [name for name in choices if labels[name].count > 1]
            is_label = columns.is_single(reference)
            named = [name for name in several if is_label and reference in labels[name].levels]
            between = [*named, *several, "score"][0]
        step = partial(contrasts, between=columns.one_of(between, "between", choices))
        difference = own._ledger.derive(partial(step, reference=reference))
        return own._derived(f"Difference in {in_sentence(own.title)}", difference, 0.0)._tested()

    def band(self) -> "Estimates":
        """The same estimates, with limits that hold at all horizons and landmarks at once.

        Each score, in each group, has its own band.
        """
        own = self._compared("band")
        ledger = own._ledger
        if ledger.analysis.spec.inference is None:
            raise bad_value(_NO_ERRORS, what="A band")
        if not (ledger.sampling or ledger.members):
            return own
        lower, upper = ledger.limits(simultaneous_tails(ledger))
        own = replace(own, definitions=own.definitions._of_band())
        return own._adding(lower=lower, upper=upper)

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
        own = self._compared("integrated")
        if len(own.times) < len(own._ledger.analysis.times):
            raise ValueError("This result is integrated already.")
        mean = own._ledger.derive(partial(integral, weighting=weighting))
        return own._derived(f"Integrated {in_sentence(own.title)}", mean, own._chance)

    def meta_analysis(self) -> "MetaAnalysis":
        """Pool the groups of a `by=` result under a random-effects model, as a `MetaAnalysis`.

        The variance between groups is estimated by REML, and the limits are Hartung and Knapp's.
        All of it is done on the scale of the measure's limits, such as the logit for an AUC.
        The ICI, E50 and E90 are left out, as each group's noise would stay in their mean.

        References
        ----------
        Snell, Ensor, Debray, Moons and Riley (2018). Meta-analysis of prediction model performance
        across multiple studies: which scale helps ensure between-study normality for the
        C-statistic and calibration measures? *Statistical Methods in Medical Research* 27,
        3505–3522.
        """
        groups = self._compared("meta_analysis")
        ledger = groups._ledger
        own, given = ledger.labels.get("group"), ledger.analysis.labels.get("group")
        if not own or not given or own.count < 2 or list(own.levels) != list(given.levels):
            raise bad_value("A meta-analysis pools groups. Give two or more with {@by}.")
        if ledger.analysis.spec.inference is None:
            raise bad_value(_NO_ERRORS, what="A meta-analysis")
        unbiased = np.flatnonzero(ledger.scale != "distance")
        if not len(unbiased):
            raise ValueError(
                "Noise adds to each group's ICI, E50 and E90, and pooling would keep it in. "
                "Pool observed / expected, the intercept and the slope."
            )
        if len(unbiased) < len(ledger.scale):
            ledger = ledger.take(unbiased)
            groups = groups._derived(groups.title, ledger, groups._chance)
        rule = "random effects over the groups, by REML, with Hartung–Knapp limits"
        pooling = ", then ".join(filter(None, [groups.definitions.pooling, rule]))
        stated = groups.definitions._pointwise(pooling=pooling)
        found = random_effects(ledger)
        title = f"Pooled {in_sentence(groups.title)}"
        result = MetaAnalysis._from(
            found.pooled, title, stated, groups._chance, groups=groups, _listed=groups._listed
        )
        result = result._tested() if "p_value" in groups._data else result
        return result._adding(**{name: getattr(found, name) for name in _SPREAD})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Lines against the landmark or the horizon, or else a forest. Many become a histogram."""
        return estimate_plots.draw(self, ax)

    def _grid(self, name: str) -> Array:
        """A column, shaped (rows, times). In a list, each horizon has rows of its own."""
        return self._data[name].reshape(-1, 1 if self._listed else len(self.times))

    @property
    def _row_labels(self) -> tuple[str, ...]:
        labels = "score", *self.labels
        return (*labels, "time") if self._listed and len(self.times) > 1 else labels

    @property
    def _is_single(self) -> bool:
        """Whether the call had one score and one horizon, and neither `by` nor `landmarks`.

        Only then does what follows from it read as one value, so no shape depends on the data.
        """
        analysis = self._ledger.analysis
        return len(analysis.names) == len(analysis.times) == 1 and not analysis.labels

    @property
    def _places(self) -> Array:
        """The ledger's cell, score and horizon for each estimate in this part of a result."""
        labels = {name: label.values for name, label in self._ledger.labels.items()}
        rows = rows_where(labels, self._only).reshape(len(self._ledger.analysis.cells), -1, 1)
        return np.argwhere(rows & rows_where({"time": self._ledger.times}, self._only))

    def _data_for(self, method: str) -> Ledger:
        if self._refusal:
            raise ValueError(self._refusal.format(method=method))
        if self._only:
            raise ValueError(f"`{method}()` needs a whole result, and this is a part of one.")
        return self._ledger

    def _compared(self, method: str) -> "Estimates":
        """The estimates that contrasts, bands, integrals and meta-analyses are made from."""
        self._data_for(method)
        return self

    def _derived(self, title: str, ledger: Ledger, chance: float | None = None) -> "Estimates":
        """Plain estimates from these. Differences keep their test, and a part stays that part."""
        stated = self.definitions._pointwise()
        result = Estimates._from(ledger, title, stated, chance, _listed=self._listed)
        return (result._tested() if "p_value" in self._data else result)._where(**self._only)

    def _rerun(self, measure: Measure) -> "Estimates":
        """Another measure of the same data, pooled over the same imputations or repeats."""
        ledger = self._ledger.derive(lambda of: measured(of.analysis, measure))
        return self._derived(measure.label, ledger, measure.chance)

    def _tested(self) -> Self:
        return self._adding(p_value=self._ledger.p_value())

    def _with(self, ledger: Ledger, pooling: str | None) -> Self:
        stated = self.definitions._pointwise(pooling=pooling)
        result = replace(self, _data={}, definitions=stated, _ledger=ledger)
        result._data.update(result._tabulate())
        return result._tested() if "p_value" in self._data else result

    def _where(self, **wanted: Any) -> Self:
        part = super()._where(**wanted)
        if "time" not in wanted:
            return part
        return replace(part, times=self.times[rows_where({"time": self.times}, wanted)])

    def _shown(self) -> list[Columns]:
        """A list of measures or thresholds would only repeat its counts."""
        hidden = ("n_cases", "n_controls") if self._listed else ()
        return [{name: column for name, column in self._data.items() if name not in hidden}]


@dataclass(frozen=True, eq=False, repr=False)
class BrierEstimates(Estimates):
    """Brier scores, where lower is better. `integrated()` gives the integrated score."""

    def null(self) -> Estimates:
        """The Brier score of giving everyone the observed risk."""
        return self._rerun(NullBrier())

    def ipa(self) -> Estimates:
        """The index of prediction accuracy, 1 − Brier / null Brier. Higher is better."""
        return self._rerun(Ipa())

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """As for any estimates, with the null model beside them."""
        null = replace(self, _only={**self._only, "score": NullBrier.name}).null()
        return estimate_plots.draw(self, ax, null)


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

    groups: Estimates
    _refusal: str = (
        "`{method}()` needs the subjects' data, which a meta-analysis does not keep. "
        "Call it on the result of a measure, such as `auc`, before any pooling of groups."
    )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A forest of the groups, with the pooled estimate and its prediction interval."""
        return estimate_plots.pooled(self, self.groups, ax)


@dataclass(frozen=True, eq=False, repr=False)
class ConcordanceEstimates(Estimates):
    """Concordances. `pairs()` counts the pairs behind them."""

    # The curves that Antolini's C follows over time, by name.
    _curves: Mapping[str, Curves] = field(default_factory=dict, kw_only=True)

    def pairs(self) -> Table:
        """The numbers of `concordant` and `discordant` pairs, and of those `tied` in the score.

        Each pair counts once, whatever its weights. So without `weights` or `folds`, Harrell's and
        Antolini's C are (concordant + tied / 2) / (concordant + discordant + tied).

        The `Table` has a row for each row of this result's frame. Its columns read as single
        values for one score and one `tau`, without `by` or `landmarks`.
        """
        ledger = self._data_for("pairs")
        if ledger.members:
            raise ValueError("Each data set has its own pairs. Call `pairs()` before pooling.")
        counts = np.zeros((len(self._places), len(_PAIRS)), np.int64)
        for own, (cell, k, h), c in zip(counts, self._places, self.estimate.flat, strict=True):
            if (study := ledger.analysis.cells[cell]) and not np.isnan(c):
                ranking = ranking_of(study.scores.at(h).each[k], self._curves, study.cohort)
                tau, once_each = float(self.times[h]), np.sign(study.weight)
                own[:] = np.round(PeriodPairs(study.cohort, ranking, tau, once_each).counts())
        data = {name: self._data[name] for name in (*self._row_labels, "time")}
        data |= zip(_PAIRS, counts.T, strict=True)
        return Table(f"Pairs behind {self.title}", data, self.definitions, self._is_single)

    def _following(self, curves: Mapping[str, Curves]) -> Self:
        scores = "each pair is compared by its risks at the time of its event"
        return replace(self, _curves=curves, definitions=replace(self.definitions, scores=scores))


def ledger_columns(ledger: Ledger, **of_rows: Array) -> dict[str, Array]:
    """A row for each row of the ledger and each horizon. `of_rows` follow the labels."""
    labels = {name: ledger.labels[name].values for name in ("score", *ledger.labels)} | of_rows
    lower, upper = ledger.limits()
    numbers = {"estimate": ledger.estimate, "se": ledger.se, "lower": lower, "upper": upper}
    numbers |= {"n_cases": ledger.n_cases, "n_controls": ledger.n_controls, "note": ledger.notes()}
    return {
        **{name: values.repeat(len(ledger.times)) for name, values in labels.items()},
        "time": np.tile(ledger.times, len(ledger.estimate)),
        **{name: values.ravel() for name, values in numbers.items()},
    }


@np.errstate(all="ignore")
def measured(analysis: Analysis, measure: Measure) -> Ledger:
    """The measure's estimates, with a note on any score that is clearly the wrong way round."""
    ledger = run(analysis, measure)
    if measure.chance == 0.5 and np.count_nonzero(ledger.estimate < 0.5):
        # The error of a rank statistic under chance, which needs no inference and is never 0.
        error = np.sqrt((1 / ledger.n_cases + 1 / ledger.n_controls) / 12)
        clearly = ledger.estimate < 0.5 - _CLEARLY * np.fmax(error, ledger.se)
        add_note(ledger.note, clearly, _REVERSED)
    return ledger
