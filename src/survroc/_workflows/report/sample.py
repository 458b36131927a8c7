"""One complete data set, and the ways in which the report's measures read it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from survroc._api.imputations import pool_imputations
from survroc._api.prepare import Options, prepare
from survroc._base.types import Floats, lazy
from survroc._data.curves import Curves
from survroc._data.surv import Surv
from survroc._inference.analysis import Analysis
from survroc._results.table import Result

R = TypeVar("R", bound=Result)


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

    def risk_options(self, apart: str = "") -> Any:
        """A risk is a chance of the event by its horizon, and is judged against its own subject."""
        return self.options("cases", "controls", "within", apart=apart)

    @lazy
    def analysis(self) -> Analysis:
        return prepare(self.surv, self.scores, self.times, **self.options()).view(cell=0)

    def view(self, name: str, time: float) -> Analysis:
        """One score at one horizon, with the weights that it has beside the other scores."""
        score, horizon = self.analysis.names.index(name), int(np.searchsorted(self.times, time))
        return self.analysis.view([score], [horizon])


def pooled(results: Sequence[R]) -> R:
    """The result of the only sample, or else those of the imputations as one."""
    return pool_imputations(results) if len(results) > 1 else results[0]
