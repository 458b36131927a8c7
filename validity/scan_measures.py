"""The level of `scan`'s adjusted hazard ratios, and whether a concordance scan agrees with itself.

A "ratio" is the share of unrelated markers with a p-value at or below a level, divided by that
level: 1 is exact, and less is conservative.
"""

from functools import partial

import numpy as np

import survroc as sr
from validity.scan_null import KINDS
from validity.simulation import Reading, simulate

MARKERS = 1_000
# The subjects, the rate of censoring, and any option.
DESIGNS = {
    "About 190 events": (300, 0.5, ""),
    "About 30 events": (200, 8, ""),
    "Strata": (200, 0.5, "within"),
    "Sampling weights": (200, 0.5, "weights"),
    "Clusters of 2": (200, 0.5, "cluster"),
}


def outcome(predictor, rate, rng):
    event, end = rng.exponential(np.exp(-predictor)), rng.exponential(1 / rate, len(predictor))
    return sr.Surv.right(np.minimum(event, end), event <= end)


def level_trial(rate, option, markers, subjects, rng):
    """Each marker tracks a clinical score, and adds nothing to it."""
    row, clinical = np.arange(subjects), rng.normal(size=subjects)
    unit = row // 2 if option == "cluster" else row
    y = outcome(0.7 * clinical + 0.5 * (row % 4) * (option == "within"), rate, rng)[unit]
    design = {"within": row % 4, "weights": rng.uniform(1, 5, subjects), "cluster": unit}
    options = {option: design[option]} if option else {}
    for kind in ("Normal", "Poisson, mean 1", "Binary, 5% ones"):
        X = KINDS[kind](rng, (subjects, markers), 0.5 * clinical[:, None])[unit]
        found = sr.scan(y, X, measure="hazard_ratio", adjust=clinical[unit], **options)
        for level in (0.05, 1e-3):
            ratio = np.mean(found.p_value <= level) / level
            yield Reading("Adjusted hazard ratio", kind, f"ratio at {level:g}", ratio)


def added_value_trial(markers, subjects, rng):
    """Of the genes that track a clinical score, 4% also add to it."""
    clinical, own = rng.normal(size=subjects), rng.normal(size=(subjects, markers))
    adds = np.arange(markers) < markers // 25
    y, X = outcome(clinical + 0.2 * own[:, adds].sum(axis=1), 0.5, rng), own + clinical[:, None]
    tertile = np.quantile(clinical, [1 / 3, 2 / 3]).searchsorted(clinical)
    for method, options in {
        "Adjusted hazard ratio": {"measure": "hazard_ratio", "adjust": clinical},
        "AUC within tertiles": {"times": 1, "within": tertile},
    }.items():
        hit = sr.scan(y, X, **options).q_value[:, 0] < 0.05
        yield Reading(method, "Normal", "false hits", hit[~adds].sum())
        yield Reading(method, "Normal", "true hits", hit[adds].sum())


def concordance_trial(markers, subjects, rng):
    """Most subjects leave early, as in many cancer cohorts. Markers run from weak to strong."""
    predictor = rng.normal(size=subjects)
    y = outcome(0.8 * predictor, 3, rng)
    X = rng.normal(size=(subjects, markers)) + np.outer(predictor, np.linspace(0, 0.9, markers))
    for method, tau in {"Default tau": None, "All follow-up": y.time.max()}.items():
        found = sr.scan(y, X, measure="concordance", tau=tau)
        hit = found.q_value < 0.05
        yield Reading(method, "Normal", "hits", hit.sum())
        includes = hit & (found.lower < 0.5) & (found.upper > 0.5)
        yield Reading(method, "Normal", "hits whose limits include 0.5", includes.sum())


def rows(effort):
    markers = MARKERS if effort else 25
    for name, (subjects, *design) in DESIGNS.items():
        yield from simulate(partial(level_trial, *design, markers), name, subjects, 20 * effort)
    trial = partial(added_value_trial, max(markers // 2, 25))
    yield from simulate(trial, "Genes that track a score", 600, 10 * effort)
    yield from simulate(partial(concordance_trial, markers // 10), "Concordance", 500, 20 * effort)
