"""Which rows are held out together: drawn here, or given by the caller and checked."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from survroc._base import limits
from survroc._base.messages import Message, listing
from survroc._base.types import Array, Flags, lazy
from survroc._data import columns
from survroc._data.factor import Factor
from survroc._data.models import seeded
from survroc._data.subjects import Subjects
from survroc._data.surv import CENSORED, COMPETING, EVENT

REPEATS = limits.Limit(1_000, "`repeats`", "A few dozen are enough.")
PREDICTIONS = limits.Limit(
    100_000_000, "repeats × rows × permutations", "A large cohort needs few of either."
)
_DEFAULT_REPEATS = 5
_PARTITION = (
    "Each row must be tested exactly once in each repeat, as with KFold or RepeatedKFold. "
    "For a single test set, fit the model yourself and call `auc`."
)


class Split(NamedTuple):
    """Positions in the caller's rows. If the split `may_fail`, a failure is kept, not raised.

    With a `shuffle`, each subject gets the features of the row that it names.
    """

    train: Array
    test: Array
    label: str
    may_fail: bool = False
    shuffle: Array | None = None


@dataclass(frozen=True)
class Plan:
    """`folds` is shaped (repeats, subjects). Without `trains`, all other folds train.

    If each fold is one of the groups, `names` has each row's.
    """

    folds: Array
    description: Message
    trains: list[Array] | None = None
    names: Factor | None = None

    @property
    def between_factor(self) -> float:
        """The multiple of the variance between repeats that their mean's variance lacks.

        Two subjects in different folds each help to fit the other's model. Influences count that
        once, but it acts twice, while a new split changes only one such pair in K. To second
        order, what is missing is then (K − 2) / 2 times the variance between repeats. That
        multiple is capped, because with many folds most of this variance is the noise of small
        test sets. The luck of the splits adds 1 / repeats.
        """
        return float(np.clip((self.folds.max() - 1) / 2, 1, 2) + 1 / len(self.folds))

    @lazy
    def distinct(self) -> int:
        """The number of repeats, or 1 if all are alike and so say nothing of training sets."""
        return 1 if (self.folds == self.folds[0]).all() else len(self.folds)

    def __len__(self) -> int:
        return int((self.folds.max(axis=1) + 1).sum())

    def __iter__(self) -> Iterator[Split]:
        given = iter(self.trains or ())
        for repeat, labels in enumerate(self.folds):
            for fold in range(labels.max() + 1):
                train = next(given) if self.trains else np.flatnonzero(labels != fold)
                test = np.flatnonzero(labels == fold)
                label = f"fold {fold} of repeat {repeat} (counting from 0)"
                if self.names:
                    label = f"the fold of {self.names.levels[self.names.codes[test[0]]]!r}"
                yield Split(train, test, label)


def plan_splits(cv: Any, repeats: Any, seed: int, X: Any, subjects: Subjects, groups: Any) -> Plan:
    repeats = None if repeats is None else columns.whole_number(repeats, "repeats", 1)
    whole = subjects.factor(groups, "groups") or subjects.cluster
    unit = whole.codes if whole else None
    if isinstance(cv, Number | str):
        plan = _drawn(columns.whole_number(cv, "cv", 2), repeats, seed, subjects, unit)
    elif repeats not in (None, 1):
        raise ValueError(
            "`repeats` needs `cv` to be a number of folds. Leave it out, and pass a splitter "
            "that repeats, such as RepeatedStratifiedKFold."
        )
    elif hasattr(cv, "split") and not isinstance(cv, type):
        rows = np.arange(subjects.size) if isinstance(X, Mapping) else X
        groups = unit if groups is None else columns.as_array(groups, "groups")
        pairs = seeded(cv, seed).split(rows, subjects.surv.status, groups)
        plan = _given(pairs, subjects.size, unit, f"from {type(cv).__name__}")
    else:
        plan = _given(cv, subjects.size, unit, "as given")
    labels, event = plan.folds[0], subjects.surv.event
    if not event.any():
        raise ValueError("`surv` has no events, so there is nothing to validate against.")
    if np.bincount(labels)[labels[event]].max() < 2:
        raise ValueError(
            "`cv` leaves every event alone in its fold, but the AUC compares subjects within a "
            "fold. Use fewer folds, such as `cv=5`."
        )
    one_in_each = whole and (plan.folds.max(axis=1) + 1 == whole.count).all()
    return replace(plan, names=whole) if one_in_each else plan


def _drawn(
    count: int, repeats: int | None, seed: int, subjects: Subjects, unit: Array | None
) -> Plan:
    limits.FOLDS.check(count)
    grouped = unit is not None
    unit = np.arange(subjects.size) if unit is None else unit
    present = True if subjects.weight is None else subjects.weight > 0
    status = subjects.surv.status
    tallies = [np.bincount(unit, present & (status == s)) for s in (CENSORED, COMPETING, EVENT)]
    # NumPy sorts small integer types in linear time.
    tallies = [each.astype(np.min_scalar_type(int(each.max()))) for each in tallies]
    units = len(tallies[0])
    if units < count:
        kind = "groups, from `groups` or `cluster`" if grouped else "subjects"
        raise ValueError(
            f"`cv` asks for {count} folds, but there are {units} {kind}. Use fewer folds."
        )
    if repeats is None:  # Leaving out one group at a time gives the same folds in every repeat.
        repeats = 1 if units == count else _DEFAULT_REPEATS
    _check_size(repeats, subjects.size)
    rng = np.random.default_rng(seed)
    dealt = (_deal(tallies, count, rng)[unit] if units > count else unit for _ in range(repeats))
    folds = np.array(list(dealt), np.intp)
    whole = ", keeping each of {groups:,} groups whole" * grouped
    text = "{count}, stratified by event status" + whole + " (seed {seed})"
    groups = units if grouped else None
    return Plan(folds, Message("drawn_folds", text, count=count, groups=groups, seed=seed))


def _deal(tallies: list[Array], count: int, rng: np.random.Generator) -> Array:
    """Rank the units by their events, then deal each run of `count` out at random, one a fold."""
    units = len(tallies[0])
    shuffled = np.empty(units, np.intp)
    shuffled[rng.permutation(units)] = np.arange(units)
    ranked = shuffled[np.lexsort([each[shuffled] for each in tallies])][::-1]
    rounds = rng.permuted(np.tile(np.arange(count), (-(-units // count), 1)), axis=1)
    fold = np.empty(units, np.intp)
    fold[ranked] = rounds.ravel()[:units]
    return fold


def _given(pairs: Any, size: int, unit: Array | None, source: str) -> Plan:
    """Each run of splits that tests every row once is one repeat."""
    folds: list[Array] = []
    trains, labels = [], np.full(size, -1)
    for place, pair in enumerate(pairs if isinstance(pairs, Iterable) else [pairs]):
        train, test = _read_pair(pair, place, size, unit)
        again = np.bincount(test, minlength=size) + (labels >= 0) > 1
        if again.any():
            raise ValueError(f"Split {place} of `cv` tests {_rows(again)} again. {_PARTITION}")
        labels[test] = labels.max() + 1
        limits.FOLDS.check(labels.max() + 1)
        trains.append(train)
        if labels.min() >= 0:
            folds.append(labels)
            labels = np.full(size, -1)
            _check_size(len(folds), size)
    if labels.max() >= 0 or not folds:
        raise ValueError(f"`cv` leaves {_rows(labels < 0)} untested. {_PARTITION}")
    counts = " or ".join(map(str, sorted({each.max() + 1 for each in folds})))
    description = Message("given_folds", "{count}, {source}", count=counts, source=source)
    return Plan(np.array(folds), description, trains)


def _read_pair(pair: Any, place: int, size: int, unit: Array | None) -> tuple[Array, Array]:
    try:
        train, test = map(np.array, pair)
    except (TypeError, ValueError):
        raise TypeError(
            "`cv` must be a number of folds, a scikit-learn splitter or (train, test) pairs of row "
            f"positions, but holds {pair!r:.80}. For a column of fold labels, use PredefinedSplit."
        ) from None
    for part, rows in (("training", train), ("test", test)):
        positions = rows.ndim == 1 and rows.size and rows.dtype.kind in "iu"
        if not positions or rows.min() < 0 or rows.max() >= size:
            raise ValueError(
                f"The {part} rows in split {place} of `cv` must be one or more positions from 0 "
                f"to {size - 1}, not labels or a mask. Got {rows!r:.80}."
            )
    leaked = test[np.isin(test, train) if unit is None else np.isin(unit[test], unit[train])]
    if len(leaked):
        raise ValueError(
            f"Split {place} of `cv` leaks: it tests rows {listing(leaked.tolist())} and also "
            "trains on them, or on their `groups` (or `cluster`). Keep the two parts apart, as "
            "GroupKFold does, or pass a number of folds."
        )
    return train.astype(np.intp), test.astype(np.intp)


def _check_size(repeats: int, size: int) -> None:
    REPEATS.check(repeats)
    PREDICTIONS.check(repeats * size)


def _rows(chosen: Flags) -> str:
    return f"rows {listing(np.flatnonzero(chosen).tolist())}"
