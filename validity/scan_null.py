"""The level and power of `scan`'s test.

A "ratio" is the share of unrelated markers with a p-value at or below a level, divided by that
level: 1 is exact, and less is conservative.
"""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

import survroc as sr
from validity.simulation import Reading, Row, simulate

SUBJECTS, MARKERS = 200, 2_500
LEVELS, POWER_LEVEL = (0.05, 1e-3, 1e-4, 1e-5), 1e-3

# Each draws a matrix of the given shape, in which `shift` raises each subject's values.
KINDS = {
    "Normal": lambda rng, shape, shift: rng.normal(shift, size=shape),
    "Poisson, mean 1": lambda rng, shape, shift: rng.poisson(np.exp(0.7 * shift), shape),
    "80% zeros": lambda rng, shape, shift: np.maximum(rng.normal(shift - 0.84, size=shape), 0),
    "Binary, 5% ones": lambda rng, shape, shift: rng.normal(shift, size=shape) > 1.645,
}


class Design(NamedTuple):
    """`rate` is that of censoring over that of the event, and a late batch has `late` times it.

    `size` is that of a cluster.
    """

    cases: int
    rate: float = 1.0
    option: str = ""
    late: float = 1.0
    size: int = 1


DESIGNS = {
    "5 cases": Design(5),
    "20 cases": Design(20),
    "10 cases, heavy censoring": Design(10, rate=15),
    "10 controls": Design(190, rate=0.001),
    "10 cases, late batch": Design(10, late=20),
    "60 cases, late batch": Design(60, rate=0.3, late=10),
    "Concordance, late batch": Design(20, rate=3, option="concordance", late=10),
    "Competing events, late batch": Design(40, rate=0.5, option="competing", late=10),
    "Yearly visits": Design(60, option="visits"),
    "Delayed entry": Design(20, option="entry"),
    "Incident cases": Design(20, option="incident"),
    "4 strata": Design(20, option="strata"),
    "40 strata": Design(40, option="within"),
    "5 cohorts pooled, late batch": Design(40, option="by", late=10),
    "Sampling weights": Design(20, option="weights"),
    "Clusters of 2": Design(20, option="cluster", size=2),
}


def cohort(design, rng, subjects=SUBJECTS):
    """Outcomes, and the arguments of `scan`. The horizon gives the design its cases."""
    row = np.arange(subjects)
    while True:
        event = rng.exponential(size=subjects)[row // design.size] * rng.uniform(0.8, 1.2, subjects)
        rate = design.rate * np.where(rng.random(subjects) < 0.5, design.late, 1)
        censoring = rng.exponential(1 / rate)
        if design.option == "visits":
            event, censoring = np.ceil(4 * event), np.ceil(4 * censoring)
        time, seen = np.minimum(event, censoring), event <= censoring
        horizons = np.sort(time[seen])[design.cases - 1 :]
        if len(horizons) and (time > horizons[0]).sum() >= 9:
            break
    y = sr.Surv.right(time, seen)
    if design.option == "competing":
        y = sr.Surv.competing(time, seen * rng.integers(1, 3, subjects), cause=1)
    if design.option == "entry":
        y = sr.Surv.right(time, seen, entry=time * rng.uniform(-1, 1, subjects).clip(0))
    options = {
        "concordance": {"measure": "concordance", "times": None},
        "incident": {"cases": sr.Incident(horizons[0] / 2)},
        "strata": {"within": row % 4},
        "within": {"within": row % 40},
        "by": {"by": row % 5},
        "weights": {"weights": np.where(seen, 1, rng.uniform(1, 5, subjects))},
        "cluster": {"cluster": row // design.size},
    }
    return y, {"times": horizons[0], **options.get(design.option, {})}


def null_p_values(design, kind, rng, markers=MARKERS):
    """Each marker is raised in a late batch of its own, so that the tests are nearly independent.

    That batch is drawn from its distribution given each subject's follow-up.
    """
    y, options = cohort(design, rng)
    shape, shift = (SUBJECTS, markers), 0.0
    if design.late > 1:
        odds = design.late ** (y.status == 0) * np.exp(-design.rate * (design.late - 1) * y.time)
        shift = 2.0 * (rng.random(shape) < (odds / (1 + odds))[:, None]) - 1
    X = KINDS[kind](rng, shape, shift)
    if design.size > 1:  # Most rows repeat a value that their cluster shares.
        X = np.where(rng.random(shape) < 0.7, KINDS[kind](rng, shape, 0.0)[options["cluster"]], X)
    # The test is that of the default, and these estimates take half the time.
    found = sr.scan(y, X, censoring=sr.KaplanMeier(), **options)
    return (found.meta_analysis() if "by" in options else found).p_value[:, 0]


def level_trial(design, markers, subjects, rng):
    for kind in KINDS:
        p = null_p_values(design, kind, rng, markers)
        for level in LEVELS:
            yield Reading("scan", kind, f"ratio at {level:g}", np.mean(p <= level) / level)


def power_trial(design, markers, subjects, rng):
    """Markers are raised in those with the event by the horizon. The comparison knows the markers'
    distribution, and rejects where Kaplan–Meier's AUC passes its simulated null quantile."""
    y, options = cohort(design, rng)
    horizon = options["times"]
    unseen = (y.status == 0) & (y.time + rng.exponential(size=subjects) <= horizon)
    case = unseen | ((y.status == 1) & (y.time <= horizon))
    marginal = {"times": horizon, "censoring": sr.KaplanMeier(), "inference": None}
    for kind, draw in KINDS.items():
        null = sr.scan(y, draw(rng, (subjects, 4 * markers), 0.0), **marginal).estimate
        X = draw(rng, (subjects, markers // 5), case[:, None] * 4 / np.sqrt(design.cases))
        known = sr.scan(y, X, **marginal).estimate > np.quantile(null, 1 - POWER_LEVEL / 2)
        yield Reading("scan", kind, "power", np.mean(sr.scan(y, X, horizon).p_value <= POWER_LEVEL))
        yield Reading("Known null", kind, "power", np.mean(known))


def batch_trial(markers, subjects, rng):
    """One later batch raises half the genes, and is followed for less time."""
    late = np.arange(subjects) % 2
    event, end = rng.exponential(5, subjects), rng.uniform(0, np.where(late, 4, 12))
    X = rng.normal(size=(subjects, markers)) + np.outer(late, np.arange(markers) % 2)
    found = sr.scan(sr.Surv.right(np.minimum(event, end), event <= end), X, 3)
    yield Reading("scan", "Normal", "ratio at 0.05", np.mean(found.p_value <= 0.05) / 0.05)
    yield Reading("scan", "Normal", "any q below 0.05", np.any(found.q_value < 0.05))


def rows(effort):
    markers = MARKERS if effort else 10
    alike = defaultdict(list)
    for name, design in DESIGNS.items():
        for row in simulate(partial(level_trial, design, markers), name, SUBJECTS, 25 * effort):
            alike[row.measure, row.statistic].append(row)
            yield row
    for each in alike.values():
        value, error, cohorts = np.transpose([row[-3:] for row in each])
        pooled = value.mean(), np.linalg.norm(error) / len(each), int(cohorts.sum())
        yield Row("All designs", *each[0][1:5], *pooled)
    for name in ("5 cases", "20 cases", "10 cases, heavy censoring"):
        trial = partial(power_trial, DESIGNS[name], markers)
        yield from simulate(trial, name, SUBJECTS, 5 * effort)
    yield from simulate(partial(batch_trial, markers // 5), "One late batch", 500, 200 * effort)
