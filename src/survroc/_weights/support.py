"""What the data can support at each horizon: counts, reasons for NaN, and cautions."""

from typing import NamedTuple

import numpy as np

from survroc._base.types import Array, Flags, Floats, lazy
from survroc._weights.cases import Cases, Incident
from survroc._weights.groups import Groups
from survroc._weights.study import Study
from survroc._weights.weight_kernels import tally

# docs/diagnostics.md gives the reason for each threshold.
FEW = 15
LARGE_SHARE, LARGE_MULTIPLE = 0.10, 5
LEAST_EFFECTIVE_SHARE = 0.5
NEAR_ZERO, NEAR_ZERO_SHARE = 0.05, 0.02


def effective_size(total: Floats, squares: Floats) -> Floats:
    """Kish's effective sample size, from the sum of the weights and that of their squares."""
    with np.errstate(all="ignore"):
        return np.asarray(np.nan_to_num(total**2 / squares, posinf=0))


class Tally(NamedTuple):
    """The positive weights of one group, at each horizon."""

    size: Floats
    total: Floats
    squares: Floats
    largest: Floats

    @property
    def effective(self) -> Floats:
        return effective_size(self.total, self.squares)

    @property
    def largest_share(self) -> Floats:
        with np.errstate(all="ignore"):
            return self.largest / self.total


class Support:
    """`table` has a row for each horizon, as `measure` gives it."""

    def __init__(self, table: Floats) -> None:
        self.table = table
        self.cases, self.controls = Tally(*table.T[:4]), Tally(*table.T[4:8])
        # The shares of all subjects whose G(t | Z) is near zero, and exactly zero.
        self.near_zero, self.zero = table.T[8:10]
        self._past_follow_up = table[:, 10] > 0

    @classmethod
    def measure(cls, groups: Groups) -> "Support":
        everyone = np.array([len(groups.weight)])
        table = np.empty((1, 11))
        table[:, :4] = _tally(groups.case, everyone)
        table[:, 4:8] = _tally(groups.control, everyone)
        observed = (
            groups.observed if len(groups.observed) == 1 else groups.observed[groups.weight > 0]
        )
        table[0, 8] = np.count_nonzero(observed < NEAR_ZERO) / len(observed)
        table[0, 9] = np.count_nonzero(observed == 0) / len(observed)
        table[0, 10] = groups.past_follow_up
        return cls(table)

    @classmethod
    def sweep(cls, study: Study) -> "Support":
        """Every horizon in one pass, where `study.controls_share_one_weight`."""
        weighting, times = study.weighting(0), study.times
        stops, place = np.unique(
            study.cohort.time.searchsorted(times, "right"), return_inverse=True
        )
        observed = weighting.censoring.at_each(times)
        cases = _tally(weighting.event, stops)[place]
        controls = _tally(study.weight[::-1].copy(), study.cohort.size - stops[::-1])[::-1][place]
        controls[(observed == 0) & (controls[:, 0] > 0), 1:] = np.inf
        flags = [observed < NEAR_ZERO, observed == 0, times >= weighting.censored_from]
        return cls(np.column_stack([cases, controls, *flags]))

    @lazy
    def reasons(self) -> Array:
        """Why each horizon has no answer, or an empty string."""
        reasons = np.full(len(self.table), "", object)
        reasons[np.isinf(self.cases.total + self.controls.total)] = (
            "undefined: the chance of being observed is 0 for a subject who is needed; "
            "use an earlier horizon or a simpler censoring model"
        )
        reasons[self.controls.size == 0] = (
            "undefined: no controls, as nobody is event-free this long; use an earlier horizon"
        )
        reasons[self._past_follow_up] = (
            "undefined: follow-up ends by this time, so no controls are observed after it; "
            "use an earlier horizon"
        )
        reasons[self.cases.size == 0] = "undefined: no cases for this horizon; use one with events"
        return reasons

    @property
    def undefined(self) -> Flags:
        return np.not_equal(self.reasons, "")

    @property
    def trials(self) -> Floats:
        """The most independent case–control comparisons that the data hold."""
        return np.minimum(self.cases.effective, self.controls.effective)

    def cautions(self, cases: Cases) -> list[dict[str, str]]:
        """For each defined horizon, a phrase under the code of each caution that applies."""
        found: list[dict[str, str]] = [{} for _ in self.table]
        defined = ~self.undefined
        for name, group in (("cases", self.cases), ("controls", self.controls)):
            effective, share = group.effective, group.largest_share
            for h in np.flatnonzero(defined & (effective < FEW - 1e-9)):
                found[h][f"few_{name}"] = (
                    f"few {name}: {group.size[h]:,.0f}, effectively {effective[h]:.1f}"
                )
            large = (share > LARGE_SHARE) & (share * group.size > LARGE_MULTIPLE)
            # A kernel makes weights unequal by design, and a Gaussian gives every event some.
            if not (isinstance(cases, Incident) and name == "cases"):
                large |= effective < LEAST_EFFECTIVE_SHARE * group.size
            elif cases.kernel == "gaussian":
                large &= effective >= FEW
            for h in np.flatnonzero(defined & large):
                found[h]["large_weights"] = (
                    f"large weights: {group.size[h]:,.0f} {name} count as {effective[h]:,.1f}, "
                    f"and one carries {share[h]:.0%} of their weight"
                )
        for h in np.flatnonzero(defined & ((self.near_zero >= NEAR_ZERO_SHARE) | (self.zero > 0))):
            found[h]["positivity"] = (
                f"positivity: {self.near_zero[h]:.1%} of subjects have under a {NEAR_ZERO:.0%} "
                "chance of being observed this long"
            )
        return found

    def notes(self, study: Study) -> Array:
        """For each horizon, its reason or its cautions as one string."""
        cases = study.cases
        found = self.cautions(cases)
        if isinstance(cases, Incident):
            last = study.cohort.time[-1]
            for h, horizon in enumerate(study.times):
                if not cases._half_width() <= horizon <= last - cases._half_width():
                    edge = "time 0" if horizon < last - horizon else "the end of follow-up"
                    found[h]["window"] = f"one-sided window: it reaches past {edge}"
        notes = np.array(["; ".join(each.values()) for each in found], object)
        return np.where(self.undefined, self.reasons, notes)


def _tally(weight: Floats, stops: Array) -> Floats:
    out = np.empty((len(stops), 4))
    tally(weight, stops, out)
    return out
