"""The observed risk in groups of a score."""

from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from survroc._base.messages import Message, bad_value
from survroc._base.types import Array, Floats, boxed, lazy, read_only
from survroc._data import columns
from survroc._data.surv import EVENT
from survroc._hazards.cox_fit import ConvergenceError
from survroc._hazards.group_tests import p_of_maximum
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.pooling import on_scale
from survroc._inference.risk_groups import (
    OPTIMISTIC,
    GroupRisk,
    RiskGroupAnalysis,
    at_risk,
    compare_groups,
    hazard_ratios,
    reason_for_censoring,
    risks_at,
    split_behind,
)
from survroc._inference.run import run
from survroc._io.text import Columns
from survroc._results import plots
from survroc._results.estimates import Estimates, column_or_none, ledger_columns
from survroc._results.table import Table, stacked
from survroc._results.wording import cell_name, define, p_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The most steps in a curve and in its plot. Each step costs a pass through the group.
_MOST_STEPS, _STEPS_DRAWN = 400, 200
# With more groups, the bands would hide the curves.
_MOST_BANDS = 5
# In points: the height of a row of the table, and the room that the axis takes above it.
_ROW, _AXIS = 11, 36
_OF_A_CURVE = ("time", "estimate", "se", "lower", "upper", "n_at_risk", "note")
_NO_TEST = Message(
    "no_group_test", "undefined: no event happens while two groups are followed; use other {@cuts}"
)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RiskGroups(Estimates):
    """The observed risk of each risk group. Groups are numbered from 1, in rising order.

    Its rows are the groups, in each `subgroup` of `by=` and at each landmark. `contrasts()` gives
    differences in risk, and `meta_analysis()` pools each `risk_group` over the subgroups.

    Attributes
    ----------
    range, n, n_events, n_at_risk : ndarray
        Each group's scores in words, its size, and its counts at each horizon.
    predicted : ndarray or None
        The mean predicted risk, if the score is a risk for each horizon.
    cuts : ndarray
        A score equal to a cut is in the lower group. With subgroups or landmarks, `cuts` has a row
        and `p_value` an entry for each row of `test`. Pooled imputations give their mean cuts.
        Cuts that were made within folds are shares of each fold, such as 0.5.
    p_value : float
        That of `test`.
    test : Table
        The `test` by name, with its `statistic`, `df` and `p_value`.
    hazard_ratios : Table
        Each higher `group` against the lowest: `estimate`, `lower`, `upper` and `p_value`. `time`
        is the end of follow-up, all of which they use.
    """

    # The score was negated, so its ranges are worded on the scale that it had before.
    _negated: bool = False
    # The test's statistics with the outcomes shuffled, shaped (permutations, rows of `test`).
    _permuted: Floats | None = None

    predicted = column_or_none("predicted")
    p_value = property(attrgetter("test.p_value"))

    @classmethod
    def _of_split(cls, split: RiskGroupAnalysis) -> Self:
        whole = split.whole.study
        within, by = whole.cohort.subjects.within, whole.cohort.subjects.by
        strata = "the test and hazard ratios compare subjects within each of {:,} strata"
        latest = f"the groups are those of the score at {split.times.max():g}"
        rule = "a score equal to a cut is in the lower-risk group"
        if split.rule.best:
            rule = f"the cut has the largest log-rank statistic in the score's middle 80%; {rule}"
        if any(each.in_folds for each in split.divisions):
            rule = f"scores are cut within each fold; {rule}"
        stated = define(
            split,
            compares_scores=False,
            scores=latest if len(whole.scores.layers) > 1 else None,
            threshold_rule=rule,
            within=strata.format(within.count) if within else None,
            groups=f"{by.count:,} subgroups, each analysed on its own" if by else None,
        )
        stated = replace(stated, censoring=stated.censoring + reason_for_censoring([split]))
        risks = run(split, GroupRisk())
        add_note(risks.note, split.rule.best & ~np.isnan(risks.estimate), OPTIMISTIC)
        return cls._from(risks, GroupRisk.label, stated)

    def _tabulate(self) -> dict[str, Array]:
        n = np.mean([each.of_each_group("n") for each in self._splits], axis=0)
        data = ledger_columns(self._ledger, range=self._ranges, n=n.round().astype(int))
        predicted = np.mean([each.of_each_group("predicted") for each in self._splits], axis=0)
        if not np.isnan(predicted).all():
            data["predicted"] = predicted.ravel()
        del data["n_controls"]
        data["n_events"] = data.pop("n_cases")
        data["n_at_risk"] = np.ravel([self._at_risk(cell, self.times) for cell in range(len(n))])
        data["note"] = data.pop("note")  # It comes last.
        return data

    @property
    def cuts(self) -> Floats:
        first = self._splits[0]
        # Where ties leave fewer groups, a cell's cuts end in NaN.
        every = np.full((len(self._splits), len(first.divisions), first.count - 1), np.nan)
        for member, split in zip(every, self._splits, strict=True):
            for own, division in zip(member, split.divisions, strict=True):
                own[: len(division.cuts)] = division.cuts
        cuts = np.where((every == every[0]).all(axis=0), every[0], every.mean(axis=0))
        return read_only(cuts if first.whole.labels else cuts[0])

    @property
    def caption(self) -> str:
        """What the table or plot shows, how its groups were cut, and whether they differ."""
        rule, test = str(self.definitions.threshold_rule), self.test._columns()
        sentences = [super().caption, f"{rule[0].upper()}{rule[1:]}."]
        if self._splits[0].rule.best:
            sentences.append(
                "The cut was searched for in these data, so the groups' separation is optimistic."
            )
        if len(test["test"]) == 1 and not np.isnan(p := test["p_value"][0]):
            sentences.append(f"Test of no difference ({test['test'][0]}): {p_text(p)}.")
        return " ".join(sentences)

    @lazy
    def test(self) -> Table:
        split, cells = self._splits[0], zip(*(each.divisions for each in self._splits), strict=True)
        tests = [compare_groups(cell, split.spec.repeats > 1) for cell in cells]
        statistic, df, p_value = np.transpose(tests)
        p_value, suffix = self._after_search(p_value), ", maximum over cuts" * split.rule.best
        if self._permuted is not None:
            as_large = (self._permuted >= statistic * (1 - 1e-9)).sum(axis=0)
            p_value = (1 + as_large) / (1 + len(self._permuted)) + 0 * statistic
            suffix += ", permutation"
        data = {
            **{n: each.values[:: split.count] for n, each in split.labels.items() if n != "group"},
            "test": np.array([each.test + suffix for each in split.divisions], object),
            "statistic": statistic,
            "df": df.astype(int),
            "p_value": p_value,
            "note": np.where(np.isnan(p_value), boxed(_NO_TEST), boxed("")),
        }
        title = "Test of no difference between the groups"
        return Table(title, data, self.definitions, not split.whole.labels)

    @lazy
    def hazard_ratios(self) -> Table:
        ledger = hazard_ratios(self._ledger)
        data, (logarithm, variance) = ledger_columns(ledger), on_scale(ledger)
        z = logarithm / np.sqrt(np.where(variance > 0, variance, np.nan))
        data["p_value"] = self._after_search(ledger.student.two_sided(z)[:, 0])
        data["note"] = data.pop("note")
        del data["n_cases"], data["n_controls"]
        kind = "Cause-specific hazard" if self._competing else "Hazard"
        stated = replace(self.definitions, when="up to")
        return Table(f"{kind} ratio of each higher group to the lowest", data, stated)

    def curves(self) -> Table:
        """The whole step curves: the risk from each event time to the next, with pointwise limits.

        The `Table` has the labels, `time`, `estimate`, `se`, `lower`, `upper`, `n_at_risk` and
        `note`. A group with more than 400 event times keeps 400, evenly spread over its events.
        """
        curves = [self._curve(cell) for cell in range(len(self._ledger.estimate))]
        sizes = [len(curve["time"]) for curve in curves]
        data = {name: self[name][:, 0].repeat(sizes) for name in self._row_labels}
        return Table(GroupRisk.label, data | stacked(curves), self.definitions)

    def plot(self, ax: "Axes | None" = None, *, survival: bool = False) -> "Axes":
        """The whole step curves with their limits, above a table of the numbers at risk.

        Subgroups and landmarks get a panel each in the place of `ax`, which becomes the first.

        Parameters
        ----------
        survival : bool
            Draw 1 − risk, as Kaplan–Meier plots do. Not under competing risks.
        """
        competing, count = self._competing, self._splits[0].count
        if columns.flag(survival, "survival") and competing:
            raise bad_value("With competing events, 1 − risk is not survival. Omit {@survival}.")
        unit, origin = self.definitions.unit, " from the landmark" * ("landmark" in self.labels)
        x_label = f"Time{origin}" + f" ({unit})" * bool(unit)
        risk = "Cumulative incidence" if competing else "Observed risk"
        y_label = "Survival" if survival else risk
        test, highest = self.test._columns(), 0.0
        cells = {name: test[name] for name in ("subgroup", "landmark") if name in test}
        panels = [plots.axes(one, x_label, y_label) for one in plots.panels(ax, len(test["test"]))]
        for cell, panel in enumerate(panels):
            plots.title(panel, cell_name(cells, cell))
            title, p = self.names[0], test["p_value"][cell]
            title += "" if np.isnan(p) else f": {p_text(p)} ({test['test'][cell]})"
            rows = range(cell * count, (cell + 1) * count)
            highest = max(highest, self._draw(rows, panel, survival, title))
        for panel in panels:
            panel.set_ylim(0, 1.02 if survival else min(1.02, 1.25 * highest or 1))
        return panels[0]

    def _draw(self, rows: range, ax: "Axes", survival: bool, title: str) -> float:
        """One panel. Returns the highest risk drawn."""
        from matplotlib.ticker import MaxNLocator

        groups, colours, end, highest = self._ledger.labels["group"].values, {}, 0.0, 0.0
        for row in rows:
            curve = self._curve(row, _STEPS_DRAWN)
            if not len(curve["time"]):
                continue
            x = curve["time"].repeat(2)[1:]
            y, lower, upper = (curve[n].repeat(2)[:-1] for n in ("estimate", "lower", "upper"))
            end, highest = max(end, x[-1]), max(highest, y.max())
            if survival:
                y, lower, upper = 1 - y, 1 - upper, 1 - lower
            colours[row] = plots.series(ax, x, y, f"{groups[row]}: {self._ranges[row]}")
            if len(rows) <= _MOST_BANDS:
                plots.band(ax, x, lower, upper, colours[row])
        if not colours:
            return highest
        end = end or 1
        ticks = np.array(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(0, end))
        ticks = ticks[(ticks >= 0) & (ticks <= end)]
        ax.set(xticks=ticks, xlim=(-0.04 * end, 1.02 * end))
        _write(ax, "Number at risk", 0, None)
        for line, (row, colour) in enumerate(colours.items(), 1):
            _write(ax, str(groups[row]), line, None, colour)
            for tick, number in zip(ticks, self._at_risk(row, ticks), strict=True):
                _write(ax, f"{number:,}", line, tick, colour)
        plots.legend(ax, title=title, room=_ROW * (len(colours) + 1.5))
        return highest

    def _curve(self, cell: int, most: int = _MOST_STEPS) -> dict[str, Array]:
        cohorts = [study.cohort for each in self._splits if (study := each.cells[cell])]
        nothing = {name: self._data[name][:0] for name in _OF_A_CURVE}
        if len(cohorts) < len(self._splits):
            return nothing
        times = np.sort(self._ledger.times)
        if self._splits[0].spec.censoring._traits.any_time:
            events = np.unique(np.concatenate([c.time[c.status == EVENT] for c in cohorts]))
            kept = np.linspace(0, len(events) - 1, min(len(events), most)).round().astype(int)
            end = min(np.nextafter(cohort.just_before[-1], np.inf) for cohort in cohorts)
            times = np.unique(np.r_[0, events[kept], end])
        try:
            ledger = self._ledger.derive(lambda of: risks_at(of, cell, times))
        except ConvergenceError:  # The group's risks have a note that says so.
            return nothing
        curve = ledger_columns(ledger) | {"n_at_risk": self._at_risk(cell, times)}
        return {name: curve[name][~np.isnan(curve["estimate"])] for name in _OF_A_CURVE}

    def _after_search(self, p_values: Floats) -> Floats:
        """One p-value for each cell, raised to allow for the search if there was one."""
        if not self._splits[0].rule.best:
            return p_values
        tried = (each.tried for each in self._splits[0].divisions)
        return np.array(list(map(p_of_maximum, p_values, tried)))

    def _at_risk(self, cell: int, times: Floats) -> Array:
        counts = [at_risk(each.cells[cell], times) for each in self._splits]
        return np.asarray(np.mean(counts, axis=0).round(), int)

    @property
    def _splits(self) -> list[RiskGroupAnalysis]:
        return split_behind(self._ledger)

    @property
    def _competing(self) -> bool:
        return bool(self._ledger.analysis.study.cohort.surv.competing_causes)

    @lazy
    def _ranges(self) -> Array:
        """Each group's scores in words. A group that ties have removed gets none."""
        split, ranges = self._splits[0], []
        for cuts, division in zip(np.atleast_2d(self.cuts), split.divisions, strict=True):
            words = _in_words(cuts[~np.isnan(cuts)], division.in_folds, self._negated)
            ranges += words + [""] * (split.count - len(words))
        return np.array(ranges, object)

    def _compared(self, method: str) -> Estimates:
        ledger = self._data_for(method)
        if method != "meta_analysis":
            return self

        def renamed(labels: dict[str, Any]) -> dict[str, Any]:
            names = {"group": "risk_group", "subgroup": "group"}
            return {names.get(name, name): label for name, label in labels.items()}

        analysis = replace(ledger.analysis, labels=renamed(ledger.analysis.labels))
        ledger = replace(ledger, analysis=analysis, labels=renamed(ledger.labels))
        return self._derived(self.title, ledger)

    def _with(self, ledger: Ledger, pooling: str | None) -> Self:
        splits, pooled = split_behind(ledger), super()._with(ledger, pooling)
        named = max(splits, key=lambda each: bool(each.follows_score))
        censoring = define(named, compares_scores=False).censoring + reason_for_censoring(splits)
        return replace(pooled, definitions=replace(pooled.definitions, censoring=censoring))

    def _title(self) -> str:
        return "Observed risk in each risk group"

    def _shown(self) -> list[Columns]:
        # Beneath the risks, a second "estimate" would not say what it is.
        name = "cause_specific_hazard_ratio" if self._competing else "hazard_ratio"
        shown = {name if n == "estimate" else n: c for n, c in self.hazard_ratios._data.items()}
        del shown["time"], shown["se"]
        return [self._data, shown, self.test._columns()]


def _write(ax: "Axes", text: str, line: int, x: float | None, colour: str | None = None) -> None:
    """In a line of the numbers at risk: under a tick or, without one, in the margin."""
    ax.annotate(
        text,
        (x or 0, 0),
        xycoords=("axes fraction" if x is None else "data", "axes fraction"),
        xytext=(-36 * (x is None), -_AXIS - _ROW * line),
        textcoords="offset points",
        ha="left" if x is None else "center",
        va="top",
        fontsize="small",
        color=colour,
        annotation_clip=False,
    )


def _in_words(cuts: Floats, in_folds: bool, negated: bool) -> list[str]:
    if not len(cuts):
        return ["all"]
    if in_folds:
        shares = 1 - np.r_[0, cuts, 1] if negated else np.r_[0, cuts, 1]
        return [f"{100 * min(ends):.0f}–{max(ends):.0%} of each fold" for ends in pairwise(shares)]
    cuts = 0 - cuts if negated else cuts
    digits = next(d for d in range(4, 18) if len({f"{cut:.{d}g}" for cut in cuts}) == len(cuts))
    shown = [f"{float(f'{cut:.{digits}g}'):.{digits + 4}g}" for cut in cuts]
    within, beyond = ("≥", "<") if negated else ("≤", ">")
    middle = [f"{beyond} {last} to {own}" for last, own in pairwise(shown)]
    return [f"{within} {shown[0]}", *middle, f"{beyond} {shown[-1]}"]
