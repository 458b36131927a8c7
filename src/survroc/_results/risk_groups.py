"""The observed risk in groups of a score."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Array, Floats, boxed, lazy, read_only
from survroc._data import columns
from survroc._data.surv import EVENT
from survroc._hazards.best_cut import p_of_maximum
from survroc._inference.chi_squared import pooled_test
from survroc._inference.combinations import contrasts
from survroc._inference.ledger import Ledger
from survroc._inference.pooling import on_scale
from survroc._inference.risk_groups import (
    GroupRisk,
    RiskGroupAnalysis,
    hazard_ratios,
    reason_for_censoring,
    split_behind,
)
from survroc._inference.run import run
from survroc._io.text import Columns
from survroc._results import risk_group_plots
from survroc._results.definitions import Definitions, define
from survroc._results.estimates import Estimates, MetaAnalysis
from survroc._results.table import Result, Table, long_columns

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More steps than this in one curve are finer than a plot can show.
_MOST_STEPS = 400
_OF_A_CURVE = ("time", "estimate", "lower", "upper")
_NO_TEST = Message(
    "no_group_test", "undefined: no event happens while two groups are followed; use other {@cuts}"
)


@dataclass(frozen=True, eq=False, repr=False)
class RiskGroups(Result):
    """The observed risk of each risk group. Groups are numbered from 1, in rising order.

    `to_frame()` has a row for each group and horizon. With `by=`, its groups are the `subgroup`.

    Attributes
    ----------
    times : ndarray
    estimate, se, lower, upper, n_at_risk, note : ndarray
        Shaped (rows, times), with a row for each group, in each subgroup and at each landmark.
    predicted : ndarray or None
        Shaped likewise: the mean predicted risk, if the score is a risk for each horizon.
    labels : dict of ndarray
        Each row's "group", and its "subgroup" and "landmark" if there are any.
    cuts : ndarray
        A score equal to a cut is in the lower group. With subgroups or landmarks, `cuts` has a row
        and `p_value` an entry for each row of `test`. Pooled imputations give their mean cuts.
        Cuts that were made within folds are shares of each fold, such as 0.5.
    p_value : float
        That of `test`.
    test : Table
        The `test` by name, with its `statistic`, `df` and `p_value`.
    hazard_ratios : Table
        Each higher `group` against the lowest: `hazard_ratio`, `lower`, `upper` and `p_value`.
    """

    times: Floats
    estimate: Floats
    se: Floats
    lower: Floats
    upper: Floats
    n_at_risk: Array
    note: Array
    labels: Mapping[str, Array]
    definitions: Definitions
    _risks: Estimates
    # The score was negated, so its ranges are worded on the scale that it had before.
    _negated: bool = False
    # The test's statistics with the outcomes shuffled, shaped (permutations, rows of `test`).
    _permuted: Floats | None = None

    @classmethod
    def _of(cls, split: RiskGroupAnalysis) -> Self:
        stated = define(split, compares_scores=False)
        subjects = split.whole.study.cohort.subjects
        within, by = subjects.within, subjects.by
        strata = "the test and hazard ratios compare subjects within each of {:,} strata"
        latest = f"the groups are those of the score at {split.times.max():g}"
        rule = "a score equal to a cut is in the lower group"
        if split.rule.best:
            rule = f"the cut has the largest log-rank statistic in the score's middle 80%; {rule}"
        if any(each.in_folds for each in split.divisions):
            rule = f"scores are cut within each fold; {rule}"
        stated = replace(
            stated,
            scores=latest if len(split.whole.study.scores.layers) > 1 else None,
            censoring=stated.censoring + reason_for_censoring([split]),
            threshold_rule=rule,
            within=strata.format(within.count) if within else None,
            groups=f"{by.count:,} subgroups, each analysed on its own" if by else None,
        )
        return cls._from(run(split, GroupRisk()), stated)

    @classmethod
    def _from(cls, ledger: Ledger, definitions: Definitions) -> Self:
        risks = Estimates._from(ledger, GroupRisk.label, definitions)
        at_risk = [_at_risk(ledger, cell, ledger.times) for cell in range(len(ledger.estimate))]
        numbers = risks.estimate, risks.se, risks.lower, risks.upper, np.array(at_risk)
        return cls(risks.times, *numbers, risks.note, risks.labels, definitions, risks)

    @property
    def cuts(self) -> Floats:
        return read_only(self._cuts if self._splits[0].whole.labels else self._cuts[0])

    @lazy
    def predicted(self) -> Floats | None:
        means = np.mean([each.of_each_group("predicted") for each in self._splits], axis=0)
        return None if np.isnan(means).all() else read_only(means)

    @property
    def p_value(self) -> Any:
        return self.test.p_value

    @lazy
    def test(self) -> Table:
        split, found = self._splits[0], [list(each.tests()) for each in self._splits]
        statistics, df = np.array([[test for _, test in each] for each in found]).transpose(2, 0, 1)
        if split.spec.repeats > 1:  # They have the same subjects, and nothing is missing.
            statistics = statistics.mean(axis=0, keepdims=True)
        statistic, p_value = pooled_test(statistics, df)
        p_value, suffix = self._after_search(p_value), ", maximum over cuts" * split.rule.best
        if self._permuted is not None:
            as_large = (self._permuted >= statistic * (1 - 1e-9)).sum(axis=0)
            p_value = (1 + as_large) / (1 + len(self._permuted)) + 0 * statistic
            suffix += ", permutation"
        names = [name + suffix for name, _ in found[0]]
        data = {
            **{name: self.labels[name][:: split.count] for name in self.labels if name != "group"},
            "test": np.array(names, object),
            "statistic": statistic,
            "df": df.max(axis=0).astype(int),
            "p_value": p_value,
            "note": np.where(np.isnan(p_value), boxed(_NO_TEST), boxed("")),
        }
        title = "Test of no difference between the groups"
        return Table(title, data, self.definitions, not split.whole.labels)

    @lazy
    def hazard_ratios(self) -> Table:
        ledger = hazard_ratios(self._ledger)
        data = long_columns(ledger, "hazard_ratio")
        logarithm, variance = on_scale(ledger)
        se = np.sqrt(np.where(variance > 0, variance, np.nan))
        data["p_value"] = self._after_search(ledger.student.two_sided(logarithm / se)[:, 0])
        data["note"] = data.pop("note")
        del data["se"]
        competing = ledger.analysis.study.cohort.surv.competing_causes
        title = (
            f"{'Cause-specific hazard' if competing else 'Hazard'} ratios against the lowest group"
        )
        return Table(title, data, self.definitions, False)

    def _after_search(self, p_values: Floats) -> Floats:
        """One p-value for each cell, raised to allow for the search if there was one."""
        if not self._splits[0].rule.best:
            return p_values
        tried = (each.tried for each in self._splits[0].divisions)
        return np.array(list(map(p_of_maximum, p_values, tried)))

    def contrasts(self, reference: Any = None, *, between: str = "group") -> Estimates:
        """Differences in risk, first minus second, for all pairs or against one `reference`.

        Parameters
        ----------
        between : {"group", "subgroup", "landmark"}

        Returns
        -------
        Estimates
        """
        between = columns.one_of(between, "between", list(self.labels))
        difference = self._ledger.derive(partial(contrasts, between=between, reference=reference))
        title = "Difference in observed risk"
        return self._risks._derived(title, difference, p_value=difference.p_value(), _chance=0.0)

    def band(self) -> Self:
        """The same risks, with limits that hold at all of `times` at once in each group."""
        band = self._risks.band()
        changes = {name: getattr(band, name) for name in ("lower", "upper", "definitions")}
        return replace(self, _risks=band, **changes)

    def meta_analysis(self) -> MetaAnalysis:
        """Each `risk_group`'s risk, pooled over the subgroups as by `Estimates.meta_analysis`."""

        def renamed(labels: dict[str, Any]) -> dict[str, Any]:
            names = {"group": "risk_group", "subgroup": "group"}
            return {names.get(name, name): label for name, label in labels.items()}

        ledger = self._ledger
        analysis = replace(ledger.analysis, labels=renamed(ledger.analysis.labels))
        ledger = replace(ledger, analysis=analysis, labels=renamed(ledger.labels))
        return Estimates._from(ledger, GroupRisk.label, self.definitions).meta_analysis()

    def curves(self) -> Table:
        """The whole step curves: the risk from each event time to the next, with pointwise limits.

        Returns
        -------
        Table
            The labels, `time`, `estimate`, `lower`, `upper` and `n_at_risk`. A group with more
            than 400 event times keeps 400 of them, evenly spread over its events.
        """
        curves = [self._curve(cell) for cell in range(len(self.estimate))]
        sizes = [len(curve["time"]) for curve in curves]
        data = {name: values.repeat(sizes) for name, values in self.labels.items()}
        data |= {name: np.concatenate([curve[name] for curve in curves]) for name in curves[0]}
        return Table("Observed risk over time", data, self.definitions, False)

    def plot(self, ax: "Axes | None" = None, *, survival: bool = False) -> "Axes":
        """The whole step curves with their limits, above a table of the numbers at risk.

        Subgroups and landmarks get a panel each in the place of `ax`, which becomes the first.

        Parameters
        ----------
        survival : bool
            Draw 1 − risk, as Kaplan–Meier plots do. Not under competing risks.
        """
        return risk_group_plots.draw(self, ax, columns.flag(survival, "survival"))

    def _curve(self, cell: int) -> dict[str, Array]:
        if not all(each.has_curve(cell) for each in self._splits):
            return {**dict.fromkeys(_OF_A_CURVE, np.empty(0)), "n_at_risk": np.empty(0, int)}
        times = self._steps(cell)
        ledger = self._ledger.derive(lambda of: split_behind(of)[0].risks_at(cell, times))
        values = times, *(each[0] for each in (ledger.estimate, *ledger.limits()))
        curve = dict(zip(_OF_A_CURVE, values, strict=True))
        curve["n_at_risk"] = self._n_at_risk(cell, times)
        return {name: column[~np.isnan(curve["estimate"])] for name, column in curve.items()}

    def _steps(self, cell: int) -> Floats:
        if not self._splits[0].spec.censoring._traits.any_time:
            return self.times  # That model has weights at the horizons alone.
        cohorts = [study.cohort for each in self._splits if (study := each.cells[cell])]
        events = np.unique(np.concatenate([c.time[c.status == EVENT] for c in cohorts]))
        kept = np.linspace(0, len(events) - 1, min(len(events), _MOST_STEPS)).round().astype(int)
        end = min(np.nextafter(cohort.just_before[-1], np.inf) for cohort in cohorts)
        return np.asarray(np.unique(np.r_[0, events[kept], end]))

    def _n_at_risk(self, cell: int, times: Floats) -> Array:
        return _at_risk(self._ledger, cell, times)

    @property
    def _ledger(self) -> Ledger:
        return self._risks._data_for("risk_groups")

    @property
    def _splits(self) -> list[RiskGroupAnalysis]:
        return split_behind(self._ledger)

    @lazy
    def _cuts(self) -> Floats:
        splits = self._splits
        cuts = np.full((len(splits), len(splits[0].divisions), splits[0].count - 1), np.nan)
        for member, split in zip(cuts, splits, strict=True):
            for own, division in zip(member, split.divisions, strict=True):
                own[: len(division.cuts)] = division.cuts
        return np.asarray(np.where((cuts == cuts[0]).all(axis=0), cuts[0], cuts.mean(axis=0)))

    @lazy
    def _ranges(self) -> Array:
        """Each row's scores in words."""
        cells = zip(self._cuts, self._splits[0].divisions, strict=True)
        words = [_ranges(cuts, own.in_folds, self._negated) for cuts, own in cells]
        return np.array(words, object).ravel()

    def _data_for(self, method: str) -> Ledger:
        return self._ledger

    def _with(self, ledger: Ledger, pooling: str) -> Self:
        splits = split_behind(ledger)
        named = max(splits, key=lambda each: bool(each.follows_score))
        censoring = define(named, compares_scores=False).censoring + reason_for_censoring(splits)
        stated = replace(self._risks._pointwise(), censoring=censoring, pooling=pooling)
        return replace(self._from(ledger, stated), _negated=self._negated)

    def _title(self) -> str:
        return f"Observed risk by risk group, then {self.hazard_ratios.title.lower()}, and the test"

    def _columns(self) -> Columns:
        risks, horizons = self._risks._columns(), len(self.times)
        sizes = [each.of_each_group("n") for each in self._splits]
        return {
            **{name: risks[name] for name in ("score", *self.labels)},
            "range": self._ranges.repeat(horizons),
            "n": np.mean(sizes, axis=0).round().astype(int).repeat(horizons),
            **{name: risks[name] for name in ("time", "estimate", "se", "lower", "upper")},
            **({} if self.predicted is None else {"predicted": self.predicted.ravel()}),
            "n_events": risks["n_cases"],
            "n_at_risk": self.n_at_risk.ravel(),
            "note": risks["note"],
        }

    def _shown(self) -> list[Columns]:
        return [self._columns(), self.hazard_ratios._columns(), self.test._columns()]


def _at_risk(ledger: Ledger, cell: int, times: Floats) -> Array:
    counts = [each.at_risk(cell, times) for each in split_behind(ledger)]
    return np.asarray(np.mean(counts, axis=0).round(), int)


def _ranges(cuts: Floats, in_folds: bool, negated: bool) -> list[str]:
    """Each group's scores in words. A group that ties have removed gets none."""
    used = cuts[~np.isnan(cuts)]
    if not len(used):
        words = ["all"]
    elif in_folds:
        shares = 1 - np.r_[0, used, 1] if negated else np.r_[0, used, 1]
        words = [f"{100 * min(ends):.0f}–{max(ends):.0%} of each fold" for ends in pairwise(shares)]
    else:
        used = 0 - used if negated else used
        digits = next(d for d in range(4, 18) if len({f"{c:.{d}g}" for c in used}) == len(used))
        shown = [f"{float(f'{cut:.{digits}g}'):.{digits + 4}g}" for cut in used]
        within, beyond = "≥<" if negated else "≤>"
        middle = [f"{beyond} {last} to {own}" for last, own in pairwise(shown)]
        words = [f"{within} {shown[0]}", *middle, f"{beyond} {shown[-1]}"]
    return words + [""] * (len(cuts) - len(used))
