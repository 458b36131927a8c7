"""One estimate from several like ones: imputations, repeats, or the groups of a meta-analysis.

Each rule adds the variation between its members to the errors within them.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from survroc._base.messages import Message, by_code, joined
from survroc._base.types import Array, Floats, boxed
from survroc._inference.corrections import Correction, lost_to_splits
from survroc._inference.distributions import Student
from survroc._inference.ledger import Ledger, add_note
from survroc._inference.scales import from_scale, is_share, to_scale

_SPREADS, _HALVINGS = np.append(0, np.geomspace(1e-2, 1e5, 40)), 48
# The notes that some subjects are never followed to the horizon, a bias that pooling keeps.
_POSITIVITY = ("positivity", "crossing", "unfollowed_tail")
_FEW_GROUPS = Message(
    "few_groups", "undefined: fewer than two groups have an estimate and an error"
)


@np.errstate(all="ignore")
def on_scale(of: Ledger) -> tuple[Floats, Floats]:
    """Estimates and variances on the scale of each row's limits.

    An estimate of exactly 0 or 1 gets half an observation of each kind, so that its logit exists.
    """
    at_end = is_share(of.scale)[:, None] & ((of.estimate <= 0) | (of.estimate >= 1))
    size = of.denominator
    share = np.where(at_end, (size * of.estimate.clip(0, 1) + 0.5) / (size + 1), of.estimate)
    se = np.where(at_end, np.sqrt(share * (1 - share) / (size + 1)) + 0 * of.se, of.se)
    value, slope = to_scale(share, of.scale)
    return value, (se / slope) ** 2


def _off_scale(value: Floats, variance: Floats, scale: Array) -> tuple[Floats, Floats]:
    """The estimates and errors that these values and variances stand for."""
    estimate = from_scale(value, scale)
    return estimate, to_scale(estimate, scale)[1] * np.sqrt(variance)


@np.errstate(all="ignore")
def rubin(members: list[Ledger]) -> Ledger:
    """Rubin's rules on the scale of the limits, with Barnard and Rubin's degrees of freedom."""
    values, variances = np.array([on_scale(each) for each in members]).swapaxes(0, 1)
    m = len(members)
    between = (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    missing = np.nan_to_num(between / total)
    complete = np.min([each.freedom for each in members], axis=0)
    observed = complete * (1 - 2 / (complete + 3)) * (1 - missing)
    # Where the imputations agree, nothing was missing, and the result is that of any one of them.
    agreed = np.ptp([each.estimate for each in members], axis=0) == 0
    freedom = 1 / (missing**2 / (m - 1) + np.where(complete < np.inf, 1 / observed, 0))
    estimate, se = _off_scale(values.mean(axis=0), total, members[0].scale)
    plain_se = np.sqrt(np.mean([each.se**2 for each in members], axis=0))
    return _pooled(
        members,
        rubin,
        "imputation",
        estimate=np.where(agreed, members[0].estimate, estimate),
        se=np.where(agreed, plain_se, se),
        freedom=np.where(agreed, complete, np.maximum(freedom, 1)),
    )


@np.errstate(all="ignore")
def over_repeats(members: list[Ledger], factor: float = 1.0, *, ranks: bool = False) -> Ledger:
    """The mean of repeated cross-validations, with `factor` × the variance between them added.

    Repeats add no subjects, so each one's variance counts in full. Influences take the fitted
    models as given, and the variation between repeats is what shows how much those models vary.
    A measure of `ranks` also gets a higher upper limit, for what that variation costs it.
    """
    estimates = np.array([each.estimate for each in members])
    within = np.mean([each.se**2 for each in members], axis=0)
    between = estimates.var(axis=0, ddof=1)
    freedom = np.min([each.freedom for each in members], axis=0)
    pooled = _pooled(
        members,
        partial(over_repeats, factor=factor, ranks=ranks),
        "repeat",
        estimate=estimates.mean(axis=0),
        se=np.sqrt(within + factor * between),
        freedom=freedom,
    )
    # Differences are on the plain scale, and have no lead over ½.
    has_lead = ranks & (pooled.scale == "logit")[:, None]
    loss = lost_to_splits(pooled.estimate, between, within) * has_lead
    if not loss.any():
        return pooled
    # The variance above the estimate grows by loss / 2 for each unit of distance. A 95% limit lies
    # about two errors away, so that moves it by about the loss.
    shift = np.nan_to_num(loss / (2 * pooled.se), posinf=0)
    above = shift + np.hypot(shift, 1)
    applied = pooled.applied | (loss > 0) * Correction.SPLIT_NOISE
    return replace(pooled, lean=np.stack([np.ones(above.shape), above], axis=-1), applied=applied)


def _pooled(
    members: list[Ledger], rule: Callable[[list[Ledger]], Ledger], kind: str, **fields: Floats
) -> Ledger:
    def mean_count(name: str) -> Array:
        return np.asarray(np.mean([getattr(each, name) for each in members], axis=0).round(), int)

    lean = None
    if any(each.lean is not None for each in members):
        # Each side keeps its members' mean variance, and gains the variance between them.
        uneven = [each.sides() ** 2 - each.se[..., None] ** 2 for each in members]
        lean = np.nan_to_num(
            np.sqrt(1 + np.mean(uneven, axis=0) / fields["se"][..., None] ** 2), nan=1, posinf=1
        )
    return replace(
        members[0],
        lean=lean,
        denominator=np.mean([each.denominator for each in members], axis=0),
        note=_telling_note(members, kind),
        n_cases=mean_count("n_cases"),
        n_controls=mean_count("n_controls"),
        applied=np.bitwise_or.reduce([each.applied for each in members]),
        sampling=None,
        members=tuple(members),
        pool=rule,
        **fields,  # type: ignore[arg-type]
    )


def _telling_note(members: list[Ledger], kind: str) -> Array:
    """The note that all members share, or else the gravest, with the number that have its like."""
    notes = np.array([each.note for each in members])
    undefined, note = np.isnan([each.estimate for each in members]), notes[0].copy()
    for row, h in np.argwhere((notes != note).any(axis=0)):
        own = notes[:, row, h].tolist()
        *_, gravest = max(zip(undefined[:, row, h], map(len, own), own, strict=True))
        count = sum(by_code(each).keys() >= by_code(gravest).keys() for each in own)
        note[row, h] = _in_some(gravest, count, len(own), kind)
    return np.asarray(note)


def _in_some(note: str, count: int, among: int, kind: str) -> Message:
    fields = {"note": note, "count": count, "all": among, "kind": kind}
    return Message("in_one_member", "{note} (in {count} of {all} {kind}s)", **fields)


def _on_positivity(of_groups: list[str]) -> str:
    """Each kind of note on positivity at its gravest, with the number of groups that have it."""
    found, notes = list(map(_unwrapped, of_groups)), []
    for code in _POSITIVITY:
        if own := [each[code] for each in found if code in each]:
            gravest = max(own, key=lambda note: note.fields["share"])
            notes.append(_in_some(gravest, len(own), len(found), "group"))
    return joined(notes)


def _unwrapped(note: str) -> dict[str, Message]:
    """A note's parts by their codes, with those that only some imputations or repeats have."""
    found = by_code(note)
    some = found.get("in_one_member")
    return found | _unwrapped(some.fields["note"]) if some else found


class RandomEffects(NamedTuple):
    """`tau_squared` is on the scale of the limits, and `i_squared` is a share."""

    pooled: Ledger
    tau_squared: Floats
    i_squared: Floats
    prediction_lower: Floats
    prediction_upper: Floats
    n_groups: Array


@np.errstate(all="ignore")
def random_effects(of: Ledger) -> RandomEffects:
    """Pool the groups by REML, with Hartung and Knapp's limits, or the fixed effect's error."""
    group, alike = of.labels["group"], of.rows_by("group")
    row = np.empty((group.count, alike.count), np.intp)
    row[group.codes, alike.codes] = np.arange(len(group.codes))
    value, variance = (each[row] for each in on_scale(of))
    used = np.isfinite(value) & (variance > 0)
    value, variance, k = (
        np.where(used, value, 0),
        np.where(used, variance, np.inf),
        used.sum(axis=0),
    )

    tau_squared = _reml(value, variance, k)
    weight = 1 / (variance + tau_squared)
    mean = np.where(k > 1, (weight * value).sum(axis=0) / weight.sum(axis=0), np.nan)
    mean_variance = (weight * (value - mean) ** 2).sum(axis=0) / (k - 1) / weight.sum(axis=0)
    precision = 1 / variance
    total = precision.sum(axis=0)
    # A few groups can agree by chance, which makes their mean no surer than a fixed effect's.
    mean_variance = np.maximum(mean_variance, 1 / total)
    typical = (k - 1) * total / (total**2 - (precision**2).sum(axis=0))

    first = replace(of, sampling=None, members=(), pool=None).take(row[0], drop=("group",))
    student = Student(np.maximum(k - 1.0, 1))
    reach = student.quantile((1 - of.level) / 2) * np.sqrt(mean_variance)
    estimate, se = _off_scale(mean, mean_variance, first.scale)
    note = np.where(k > 1, boxed(""), boxed(_FEW_GROUPS))
    for count in np.unique(k[(k > 1) & (k < group.count)]).tolist():
        text = "{count} of {groups} groups left out for lack of an estimate or an error"
        left_out = Message("groups_left_out", text, count=group.count - count, groups=group.count)
        add_note(note, k == count, left_out)
    of_groups = np.where(used, of.note[row], boxed(""))
    for r, h in np.argwhere(of_groups.astype(bool).any(axis=0) & (k > 1)):
        note[r, h] = joined([note[r, h], _on_positivity(of_groups[used[:, r, h], r, h].tolist())])
    pooled = replace(
        first,
        estimate=estimate,
        se=se,
        lean=None,
        unseen=None,
        note=note,
        n_cases=(of.n_cases[row] * used).sum(axis=0),
        n_controls=(of.n_controls[row] * used).sum(axis=0),
        freedom=student.freedom,
        applied=np.bitwise_or.reduce(of.applied[row] * used),
    )
    lowest, highest = _new_group(value, variance, k, typical, of.level)
    ends = np.minimum(lowest, mean - reach), np.maximum(highest, mean + reach)
    lower, upper = (from_scale(end, first.scale) for end in ends)
    tau_squared = tau_squared + 0 * mean
    return RandomEffects(
        pooled, tau_squared, tau_squared / (tau_squared + typical), lower, upper, k
    )


def _new_group(value: Floats, variance: Floats, k: Array, typical: Floats, level: float) -> Floats:
    """Limits for the true value in a new group, which allow for τ² being uncertain.

    A few groups often estimate τ² as 0, and limits that take it as known then cover too seldom.
    So each τ² on a grid counts by its confidence, which Cochran's Q gives, as in the method of
    Nagashima, Noma and Furukawa (2019).
    """
    edges = np.multiply.outer(_SPREADS, typical + np.ptp(value, axis=0) ** 2 / 100)

    def given(tau_squared: Floats) -> tuple[Floats, Floats, Floats]:
        weight = 1 / (variance + tau_squared)
        mean = (weight * value).sum(axis=0) / weight.sum(axis=0)
        confidence = scipy.special.chdtrc(k - 1, (weight * (value - mean) ** 2).sum(axis=0))
        return mean, np.sqrt(tau_squared + 1 / weight.sum(axis=0)), confidence

    mean, spread, confidence = np.array([given(edge) for edge in edges]).swapaxes(0, 1)
    confidence[-1] = 1
    share = np.diff(confidence, axis=0, prepend=0)
    spread[1:] = np.sqrt(spread[1:] * spread[:-1])
    # The quantiles of the mixture of normal distributions, for both tails at once.
    tails = np.array([1 - level, 1 + level])[:, None, None] / 2

    def short(limit: Floats) -> Array:
        return np.asarray(
            (share * scipy.special.ndtr((limit[:, None] - mean) / spread)).sum(axis=1) < tails
        )

    low, high = (np.array([mean[0] + side * 10 * spread[-1]] * 2) for side in (-1, 1))
    return _bisect(short, low, high)


def _reml(value: Floats, variance: Floats, k: Array) -> Floats:
    """The variance between groups, by bisection on the sign of the restricted score."""

    def rising(tau_squared: Floats) -> Array:
        weight = 1 / (variance + tau_squared)
        total, squared = weight.sum(axis=0), weight**2
        residual = value - (weight * value).sum(axis=0) / total
        return np.asarray((squared * (residual**2 + 1 / total)).sum(axis=0) > total)

    low = np.zeros(k.shape)
    # No estimate of the variance exceeds the squared range of the values.
    return _bisect(rising, low, np.where(rising(low), np.ptp(value, axis=0) ** 2, 0))


def _bisect(too_low: Callable[[Floats], Array], low: Floats, high: Floats) -> Floats:
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        rises = too_low(middle)
        low, high = np.where(rises, middle, low), np.where(rises, high, middle)
    return (low + high) / 2
