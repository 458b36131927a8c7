"""The permutation test of AUC = ½: how often would shuffling the marker give an AUC this far out?

With case and control weights that each sum to 1, AUC − ½ = ½ Σᵢ Σⱼ caseᵢ controlⱼ sign(Rᵢ − Rⱼ).
Its variance over all shuffles is exact, ties included (Daniels' formula). Nearly all of it belongs
to the linear part, Σᵢ (caseᵢ − controlᵢ) midrankᵢ / n, whose tail a saddlepoint gives. Whatever
that part leaves out, once weights and midranks are put in classes, counts as Gaussian noise.
"""

import numpy as np

from survroc._base.types import Array, Floats
from survroc._data.scores import Scores
from survroc._inference.estimation import two_sided
from survroc._weights.groups import Groups
from survroc._workflows.scan.clusters import DesignEffect
from survroc._workflows.scan.midranks import tally_ties
from survroc._workflows.scan.saddlepoint import upper_tails

# The normal curve serves where Edgeworth's first terms would change p by less than this share.
_NORMAL_ERROR = 0.02
_BINS = 64
# Cases' weights fall in this many classes above a class near 0, and controls' in as many below.
_CLASSES = 5


class PermutationTest:
    """The test at one horizon. The marker is shuffled among cases and controls, within folds."""

    def __init__(self, groups: Groups) -> None:
        folds, cluster = groups.weighting.cohort.folds, groups.weighting.cohort.cluster
        codes = folds.codes if folds else np.zeros(len(groups.weight), np.intp)
        case = groups.case / np.bincount(codes, groups.case)[codes]
        control = groups.control / np.bincount(codes, groups.control)[codes]
        # A fold without cases or controls is NaN here, and is left out, as it is of the AUC.
        rows = np.flatnonzero(case + control > 0)
        used, fold = np.unique(codes[rows], return_inverse=True)
        case, control = case[rows] / len(used), control[rows] / len(used)
        self._fold = np.full(len(codes), len(used), np.uint32)
        self._fold[rows] = fold

        self._size = np.bincount(fold).astype(float)
        cases, controls, both = (
            np.bincount(fold, product) for product in (case**2, control**2, case * control)
        )
        # An incident case can be its fold's only control too. That fold then adds nothing.
        self._others = np.maximum(self._size - 1, 1)
        weight = case - control
        square = weight**2
        self._linear = np.bincount(fold, square)
        self._bilinear = (cases * controls - both**2) * len(used) ** 2
        # How far a typical exchange of a case and a control moves the AUC, per unit of score.
        self._exchange = self._linear * len(used)
        powers = [np.bincount(fold, square * each) / self._size for each in (weight, square)]
        self._moments = np.column_stack(powers)
        self._classes = _classes(weight, fold, len(used))
        self._clusters = cluster and DesignEffect(rows, cluster.codes[rows], fold, weight)

    def p_values(self, scores: Scores, auc: Floats) -> Floats:
        """Twice the smaller tail. NaN for a marker that no shuffle changes."""
        sums, bins, place = self._tally(scores)
        variance, span = (each[place] for each in self._variance_and_span(sums))
        distance = np.abs(auc - 0.5)
        if self._clusters:
            distance /= np.sqrt(self._clusters.of(scores))
        # With ties the AUC moves in steps. Half a step back, a smooth curve counts the whole step.
        distance = np.maximum(distance - span / 2, 0)
        z = distance / np.sqrt(variance)
        p = two_sided(z)

        third, fourth = np.abs((sums[:, :, 4:] * self._moments).sum(axis=1))[place].T
        tilt = distance / variance
        far = np.flatnonzero(
            (z > 1) & (third * tilt**3 / 6 + fourth * tilt**4 / 24 > _NORMAL_ERROR)
        )
        if len(far):
            facing = bins[place[far]]
            facing[auc[far] < 0.5, :, :, 1] *= -1
            p[far] = 2 * self._upper_tails(facing, distance[far], variance[far], span[far])
        return np.minimum(p, 1)

    def _tally(self, scores: Scores) -> tuple[Floats, Floats, Array]:
        """The tables of `tally_ties`, and each marker's row in them."""
        order, last_of_tie = scores.ordering
        # Markers without ties all have the same midranks, so the first stands for the rest.
        untied = last_of_tie.all(axis=1)
        like = np.where(untied, untied.argmax(), np.arange(len(order)))
        markers, place = np.unique(like, return_inverse=True)
        folds = len(self._size)
        sums, bins = np.zeros((len(markers), folds, 6)), np.zeros((len(markers), folds, _BINS, 2))
        runs = np.empty((folds + 1, 3))
        tally_ties(order, last_of_tie, markers, self._fold, self._size, runs, sums, bins)
        return sums, bins, place

    def _variance_and_span(self, sums: Floats) -> tuple[Floats, Floats]:
        n = self._size
        squares, cubes, gaps, squared_gaps = sums.transpose(2, 0, 1)[:4]
        ranks, signs = (n**3 - cubes) / 3, n**2 - squares  # Σᵢ (Σⱼ sign)², and Σᵢ Σⱼ sign².
        linear = self._linear * ranks / (4 * n**2 * self._others)
        rest = (self._bilinear - self._linear / n) * (signs - 2 * ranks / n)
        variance = (linear + rest / (4 * self._others * np.maximum(n - 2, 1))).sum(axis=1)
        steps = np.where(gaps > 0, self._exchange * squared_gaps / gaps, 0)
        return variance, (linear * steps).sum(axis=1) / linear.sum(axis=1)

    def _upper_tails(self, bins: Floats, target: Floats, variance: Floats, span: Floats) -> Floats:
        size, weight = self._classes.transpose(2, 0, 1)
        score_squares = (bins[..., 1] ** 2 / np.maximum(bins[..., 0], 1)).sum(axis=2)
        classed = (score_squares * (size * weight**2).sum(axis=1) / self._others).sum(axis=1)
        noise = np.maximum(variance - classed, 0)
        folds, count = size.shape
        scratch = np.empty((2, folds, count)), np.empty((folds, count + 1, count + 2))
        tail = np.empty(len(target))
        upper_tails(self._classes, bins, target, noise, span, *scratch, np.empty(count), tail)
        return tail


def _classes(weight: Floats, fold: Array, folds: int) -> Floats:
    """The (size, mean weight) of each class in each fold, largest first, padded with zeros."""
    scale = np.where(weight > 0, weight.max(initial=0), -weight.min(initial=0))
    level = np.rint(np.nan_to_num(_CLASSES * weight / scale)).astype(np.intp) + _CLASSES
    width = 2 * _CLASSES + 1
    size, total = (
        np.bincount(fold * width + level, each, folds * width).reshape(folds, width)
        for each in (None, weight)
    )
    classes = np.stack([size, total / np.maximum(size, 1)], axis=2)
    largest = np.argsort(-size, axis=1, kind="stable")[:, : (size > 0).sum(axis=1).max(initial=0)]
    return np.take_along_axis(classes, largest[:, :, None], axis=1)
