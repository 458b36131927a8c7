"""The library's own measures, taken of the refits' predictions, with what their limits cover."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Unpack

import numpy as np

from survroc._api.discrimination import auc
from survroc._api.prepare import Options, prepare_risks
from survroc._api.risks import brier, calibration, net_benefit
from survroc._api.up_to_tau import concordance
from survroc._base import limits
from survroc._base.messages import Message, by_code, joined
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.predictions import HeldOut
from survroc._data.subjects import Subjects
from survroc._data.surv import Surv
from survroc._hazards.cox_fit import ConvergenceError
from survroc._inference.pooling import over_repeats
from survroc._measures.calibration import CalibrationSummary, CalibrationTable
from survroc._results.calibration import Calibration
from survroc._results.estimates import Estimates, measured
from survroc._results.table import Result
from survroc._results.wording import in_sentence
from survroc._workflows.validation.refits import Predicted
from survroc._workflows.validation.splits import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes

R = TypeVar("R", bound=Result)


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationEstimates(Estimates):
    """A row for each model and each measure of `Calibration.summary`, which `labels` name."""

    def at(self, time: Any, *, groups: int | None = None) -> Calibration:
        """The whole result of `calibration` at one of the horizons, with its groups and curve."""
        places = np.flatnonzero(self.times == columns.number(time, "time"))[:1].tolist()
        if not places:
            raise ValueError(f"`time` must be one of the horizons, {self.times.tolist()}.")
        if groups is not None:
            limits.THRESHOLDS.check(groups := columns.whole_number(groups, "groups", 1))
        table = CalibrationTable(groups, None)
        ledger = self._ledger.derive(lambda of: measured(of.analysis.view(None, places), table))
        stated = replace(self.definitions, horizons=f"{self.times[places[0]]:g}")
        return Calibration._from(ledger, self.title, stated, _measure=table)

    def summary(self) -> Estimates:
        """As `Calibration.summary`."""
        return replace(self._derived(self.title, self._ledger), _listed=True)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The curves and quartiles at the latest horizon. `at(time).plot()` draws any other."""
        return self.at(self.times.max(), groups=4).plot(ax)


def _calibration(surv: Surv, risks: Any, times: Floats, **options: Unpack[Options]) -> Estimates:
    analysis = prepare_risks("Calibration", surv, risks, times, "risks", options)
    return CalibrationEstimates._of(analysis, CalibrationSummary())


def _over_follow_up(surv: Surv, risks: Any, times: Floats, **options: Unpack[Options]) -> Estimates:
    return calibration(surv, risks, times, groups=1, **options).over_follow_up()


def _concordance(method: str, surv: Surv, scores: Any, times: Floats, **options: Any) -> Estimates:
    return concordance(surv, scores, tau=times, method=method, **options)


class Criterion(NamedTuple):
    """What a measure `reads` ("scores", "curves" or "risks"), and the options that it `ignores`."""

    function: Callable[..., Estimates]
    reads: str
    ignores: tuple[str, ...] = ()


_OF_PAIRS, _OF_RISKS = ("cases", "controls"), ("cases", "controls", "within")
CRITERIA = {
    "auc": Criterion(auc, "scores"),
    "concordance": Criterion(partial(_concordance, "uno"), "scores", _OF_PAIRS),
    "harrell": Criterion(partial(_concordance, "harrell"), "scores", (*_OF_PAIRS, "censoring")),
    "antolini": Criterion(partial(_concordance, "antolini"), "curves", (*_OF_PAIRS, "censoring")),
    "brier": Criterion(brier, "risks", _OF_RISKS),
    "calibration": Criterion(_calibration, "risks", _OF_RISKS),
    "over_follow_up": Criterion(_over_follow_up, "risks", _OF_RISKS),
    "net_benefit": Criterion(net_benefit, "risks", _OF_RISKS),
}


@dataclass(frozen=True)
class Judge:
    """Takes any measure of any predictions, always on one outcome and with the same options."""

    surv: Surv
    subjects: Subjects
    times: Floats
    plan: Plan
    options: Any
    thresholds: Any
    fitting: tuple[str, ...]

    def __call__(
        self, measure: str, predicted: Predicted, repeat: int | None = None, **changes: Any
    ) -> Estimates:
        """With a `repeat`, the predictions are from its folds."""
        function, reads, ignores = CRITERIA[measure]
        options = {name: x for name, x in (self.options | changes).items() if name not in ignores}
        options |= {"thresholds": self.thresholds} if measure == "net_benefit" else {}
        given = predicted.given(reads, None if repeat is None else self.held_out(repeat))
        return function(self.surv, given, self.times, **options)

    def out_of_fold(
        self, measure: str, predicted: list[Predicted], apparent: Estimates
    ) -> Estimates:
        ranks = CRITERIA[measure].reads != "risks"
        repeats = [self(measure, each, repeat) for repeat, each in enumerate(predicted)]
        mean = self.mean([_noting_tails(each, apparent) for each in repeats], ranks)
        use = "pairs are compared within each, then averaged" if ranks else "risks are pooled"
        folds = Message("folds", "{splits}; " + use, splits=self.plan.description)
        scope = "they cover the sampling of both test subjects and training sets"
        if self.plan.distinct == 1:
            scope = "with one repeat, the variance of a mean over folds is doubled"
        return self.described(mean, "Out-of-fold", scope, folds=folds)

    def mean(self, repeats: list[R], ranks: bool) -> R:
        """One result from those of the repeats, and of the same kind."""
        if len(repeats) == 1:
            return repeats[0]
        factor = self.plan.between_factor
        rule = f"the mean of {len(repeats):,} repeats, "
        rule += f"with {factor:.2g} times the variance between them added"
        if ranks:
            rule += "; upper limits, but not those of differences, allow for smaller training sets"
        ledgers = [each._data_for("cross_validate") for each in repeats]
        return repeats[0]._with(over_repeats(ledgers, factor, ranks=ranks), rule)

    def described(self, found: Estimates, kind: str, scope: str, **stated: Any) -> Estimates:
        """With its `kind` in its title. `scope` says what its limits cover and leave out."""
        if (own := found.definitions.inference) != "none":
            stated["inference"] = Message("scope", "{limits}; {scope}", limits=own, scope=scope)
        described = replace(found.definitions, fitting=self.fitting, **stated)
        return replace(found, title=f"{kind} {in_sentence(found.title)}", definitions=described)

    def held_out(self, repeat: int) -> HeldOut:
        return HeldOut(self.plan.folds[repeat], self.surv._cohort, self.plan.distinct)

    def values(self, like: Estimates, predicted: Predicted, **changes: Any) -> Floats:
        """Bare estimates, one for each row of a result. They are NaN for a missing model."""
        values, predicted = np.full(len(like._data["time"]), np.nan), predicted.of(like.names)
        if present := list(predicted.given(CRITERIA[like.measure].reads)):
            with suppress(ConvergenceError):
                found = self(like.measure, predicted, inference=None, **changes)
                values[np.isin(like._data["score"], present)] = found._data["estimate"]
        return values


def _noting_tails(repeat: Estimates, apparent: Estimates) -> Estimates:
    """With the notes of the fit on all rows on a tail that is never followed to the horizon.

    Each fold's model has a scale of its own, so out-of-fold scores can blur such a tail. Its
    outcomes are no less unknown for that.
    """
    ledger, seen = repeat._ledger, apparent._ledger.note
    note = ledger.note.copy()
    for row, h in np.argwhere(seen.astype(bool) & ~np.isnan(ledger.estimate)):
        tail = by_code(seen[row, h]).get("unfollowed_tail")
        if tail and tail.code not in by_code(note[row, h]):
            note[row, h] = joined([note[row, h], tail])
    return repeat._with(replace(ledger, note=note), repeat.definitions.pooling)
