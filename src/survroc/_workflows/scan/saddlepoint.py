"""The upper tail of Σᵢ weightᵢ × score_π(i) + Gaussian noise, for random permutations π in folds.

Weights and scores come in classes, so a permutation is a table of counts with fixed margins. Let
each score draw its weight class independently, and condition on the classes' sizes: that is
Skovgaard's double saddlepoint. Its tilts, one for each class and θ for the statistic, minimise

    Σ_scores log Σ_classes (size / n) exp(tilt + θ weight score) − Σ size tilt + noise θ²/2 − θ t.

`classes[fold, a]` is a (size, weight), and `bins[fold, b]` a (count, total of scores). Each fold
has a Newton system whose rows are the classes and then θ, and whose last column is the gradient.
"""

from math import erfc, exp, log, pi, sqrt

from survroc._base.compiled import kernel
from survroc._base.types import Floats

_MOST_STEPS, _MOST_HALVINGS = 100, 40
_CONVERGED_GAIN = 1e-7
# Keeps the system solvable where a class is empty, or certain of its scores.
_TINY = 1e-9
# A count of variance v takes its likeliest value with chance near 1 / √(2π v + 1), never above 1.
_WHOLE_COUNTS = 1 / (2 * pi)


@kernel
def upper_tails(
    classes: Floats,
    bins: Floats,
    target: Floats,
    noise: Floats,
    span: Floats,
    tilts: Floats,
    system: Floats,
    chance: Floats,
    tail: Floats,
) -> None:
    """For each marker k, the chance of exceeding `target[k]`, midway between points `span` apart.

    `tilts` (2, folds, classes), `system` (folds, classes + 1, classes + 2) and `chance` (classes)
    are scratch.
    """
    tilt, step = tilts[0], tilts[1]
    for k in range(len(target)):
        problem = (classes, bins[k], target[k], noise[k], system, chance)
        tilt[:] = 0
        theta, value = 0.0, _evaluate(problem, tilt, 0.0)
        null_volume = volume = _eliminate(system)
        for _ in range(_MOST_STEPS):
            gain, d_theta = _newton_step(problem, theta, step)
            if gain < _CONVERGED_GAIN:
                break
            theta, value = _descend(problem, tilt, theta, value, step, d_theta)
            volume = _eliminate(system)
        # Skovgaard's second continuity correction puts 2 sinh(θ span / 2) / span in place of θ.
        x = theta * span[k]
        log_u = x / 2 + log((1 - exp(-x)) / span[k])
        log_u += (volume - null_volume + log(_curvature(problem))) / 2
        w = sqrt(-2 * value)
        tail[k] = erfc((w + (log_u - log(w)) / w) / sqrt(2)) / 2


Problem = tuple[Floats, Floats, float, float, Floats, Floats]


@kernel
def _evaluate(problem: Problem, tilt: Floats, theta: float) -> float:
    """The objective. Its derivatives, but for those of the noise and target, go in `system`."""
    classes, bins, target, noise, system, chance = problem
    last = classes.shape[1]
    value = theta * (noise * theta / 2 - target)
    system[:] = 0
    for s in range(len(classes)):
        n = 0.0
        for a in range(last):
            n += classes[s, a, 0]
            value -= classes[s, a, 0] * tilt[s, a]
            system[s, a, last + 1] = -classes[s, a, 0]
        for b in range(bins.shape[1]):
            count = bins[s, b, 0]
            if count == 0:
                continue
            score = bins[s, b, 1] / count
            top, total, mean = tilt[s, 0] + theta * classes[s, 0, 1] * score, 0.0, 0.0
            for a in range(last):
                chance[a] = tilt[s, a] + theta * classes[s, a, 1] * score
                top = max(top, chance[a])
            for a in range(last):
                chance[a] = classes[s, a, 0] * exp(chance[a] - top)
                total += chance[a]
            value += count * (top + log(total / n))
            for a in range(last):
                chance[a] /= total
                mean += chance[a] * classes[s, a, 1] * score
            for a in range(last):
                expected, deviation = count * chance[a], classes[s, a, 1] * score - mean
                system[s, a, a] += expected
                for c in range(a, last):
                    system[s, a, c] -= expected * chance[c]
                system[s, a, last] += expected * deviation
                system[s, a, last + 1] += expected
                system[s, last, last] += expected * deviation * deviation
            system[s, last, last + 1] += count * mean
        # A constant added to every tilt changes nothing. This holds the first still.
        system[s, 0, 0] += n
    return value


@kernel
def _eliminate(system: Floats) -> float:
    """Gaussian elimination of the classes, in the upper triangle. Gives their log determinant."""
    last = system.shape[1] - 1
    volume = 0.0
    for s in range(len(system)):
        for a in range(last):
            system[s, a, a] += _TINY
            volume += log(system[s, a, a] + _WHOLE_COUNTS)
            for row in range(a + 1, last + 1):
                factor = system[s, a, row] / system[s, a, a]
                for c in range(row, last + 2):
                    system[s, row, c] -= factor * system[s, a, c]
    return volume


@kernel
def _curvature(problem: Problem) -> float:
    """After elimination: the tilted variance of the statistic, given the classes' sizes."""
    system, variance = problem[4], problem[3]
    for s in range(len(system)):
        variance += system[s, -1, -2]
    return variance


@kernel
def _newton_step(problem: Problem, theta: float, step: Floats) -> tuple[float, float]:
    """After elimination: twice the expected fall, and the step in θ. The others go in `step`."""
    _, _, target, noise, system, _ = problem
    last = step.shape[1]
    slope = noise * theta - target
    for s in range(len(system)):
        slope += system[s, last, last + 1]
    d_theta = -slope / _curvature(problem)
    gain = -slope * d_theta
    for s in range(len(system)):
        for a in range(last - 1, -1, -1):
            rest = system[s, a, last + 1] + system[s, a, last] * d_theta
            for c in range(a + 1, last):
                rest += system[s, a, c] * step[s, c]
            step[s, a] = -rest / system[s, a, a]
            gain += system[s, a, last + 1] ** 2 / system[s, a, a]
    return gain, d_theta


@kernel
def _descend(
    problem: Problem, tilt: Floats, theta: float, value: float, step: Floats, d_theta: float
) -> tuple[float, float]:
    """Take the step, and go back by halves until the objective, which is convex, has fallen."""
    length, move, trial = 0.0, 1.0, value
    for _ in range(_MOST_HALVINGS):
        for s in range(tilt.shape[0]):
            for a in range(tilt.shape[1]):
                tilt[s, a] += move * step[s, a]
        length += move
        trial = _evaluate(problem, tilt, theta + length * d_theta)
        if trial <= value:
            break
        move = -length / 2
    return theta + length * d_theta, trial
