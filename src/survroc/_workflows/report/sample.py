"""One complete data set, and the ways in which the report's measures read it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from survroc._api.discrimination import auc
from survroc._api.imputations import pool_imputations
from survroc._api.prepare import Options, prepare
from survroc._base.types import Floats, lazy
from survroc._data.cohort import Cohort
from survroc._data.curves import Curves
from survroc._data.subjects import in_cohorts
from survroc._data.surv import Surv
from survroc._hazards.dependence import LEVEL, DependenceTest
from survroc._inference.analysis import Analysis
from survroc._results.estimates import Estimates
from survroc._results.table import Result

R = TypeVar("R", bound=Result)
# Each group's test of its follow-up takes a pass through the whole cohort.
_MOST_TESTED = 100


@dataclass(frozen=True, eq=False)
class Sample:
    """Higher is worse in all `scores`, and a matrix has a column for each of `times`.

    Most of the page is about all groups together, and with landmarks about one `landmark`.
    """

    surv: Surv
    scores: dict[str, Floats | Curves]
    times: Floats
    given_options: Options
    landmark: float | None = None

    def at(self, time: float, names: Collection[str] | None = None) -> dict[str, Floats | Curves]:
        def column(score: Any) -> Floats | Curves:
            is_matrix = getattr(score, "ndim", 1) == 2
            return score[:, self.times.searchsorted(time)] if is_matrix else score  # type: ignore[no-any-return]

        return {name: column(self.scores[name]) for name in names or self.scores}

    def options(self, *without: str, apart: str = "") -> Any:
        """The options, `without` some. Only the one named by `apart` gives several cells."""
        left_out = {*without, "by"} - {apart}
        found = {name: value for name, value in self.given_options.items() if name not in left_out}
        if self.landmark is not None and apart != "landmarks":
            found["landmarks"] = replace(found["landmarks"], at=[self.landmark])  # type: ignore[type-var]
        return found

    def auc(self, times: Floats, apart: str = "", **own: Any) -> Estimates:
        return auc(self.surv, self.scores, times, **self.options(apart=apart) | own)

    def risks(
        self, measure: Callable[..., R], names: list[str], time: float, apart: str = "", **own: Any
    ) -> R:
        """A risk is a chance of the event by its horizon, and is judged against its own subject."""
        options = self.options("cases", "controls", "within", apart=apart)
        return measure(self.surv, self.at(time, names), time, **options | own)

    def totals(self) -> list[float]:
        """Imputations are put in this order, so that their numbering can change nothing."""
        arrays = [self.surv.status, self.surv.time, *self.scores.values()]
        return [float(each.sum()) for each in arrays if isinstance(each, np.ndarray)]

    def with_own_censoring(self) -> "Sample":
        """If a test shows that the groups of `by` differ in follow-up, each gets its own censoring.

        Otherwise the whole cohort's figures are just those that it has without `by`.
        """
        if (by := self.given_options.get("by")) is None:
            return self
        marks = self.given_options.get("landmarks")
        apart = in_cohorts(self.surv, by, self.times[-1] + (marks.at[-1] if marks else 0))
        if apart._cohort is None:
            return self
        cohort = Cohort.of(self.surv, self.given_options.get("weights"))
        codes, test = cohort.take(apart._cohort), DependenceTest.of_leaving(cohort)
        tested = np.unique(codes)[:_MOST_TESTED]
        differs = (test.p_value(1.0 * (codes == each)) < LEVEL / len(tested) for each in tested)
        return replace(self, surv=apart) if any(differs) else self

    @lazy
    def analysis(self) -> Analysis:
        return prepare(self.surv, self.scores, self.times, **self.options())

    def values(self, name: str, time: float) -> Floats:
        """The scores of the subjects analysed."""
        study, h = self.analysis.study, int(self.times.searchsorted(time))
        values = study.scores.at(h).values[self.analysis.names.index(name)]
        return np.asarray(values[study.cohort.weight > 0])


def pooled(samples: Sequence[Sample], of: Callable[..., R], *given: Any, **own: Any) -> R:
    """The result of the only sample, or else those of the imputations as one."""
    results = [of(each, *given, **own) for each in samples]
    return pool_imputations(results) if len(results) > 1 else results[0]
