"""Each measure twice, as the library gives it and as a literal sum, and their comparison."""

import json
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

import survroc as sr
from tests.reference import brute
from tests.reference.cohorts import HERE
from tests.reference.samples import assert_close

IN_R = json.loads((HERE / "frozen_designs.json").read_text())
CENTRES = pl.read_csv(HERE / "centres.csv")
# No corner of a curve lies on either end, where the area would have no derivative.
SPECIFICITY = (0.4137, 0.9371)


class Twin(NamedTuple):
    """`library(surv, score, horizon, **options)`, and `literal` called as `brute.auc` is."""

    library: Callable
    literal: Callable


def _uno(surv, score, horizon, **options):
    return sr.concordance(surv, score, tau=horizon, **options)


def _mean_sensitivity(*arguments):
    return brute.partial_auc(*arguments, SPECIFICITY) / np.ptp(SPECIFICITY)


def _ipa(*arguments, **options):
    return sr.brier(*arguments, **options).ipa()


TWINS = {
    "auc": Twin(sr.auc, brute.auc),
    "incident": Twin(partial(sr.auc, cases=sr.Incident(2)), partial(brute.auc, bandwidth=2)),
    "partial_auc": Twin(partial(sr.partial_auc, specificity=SPECIFICITY), _mean_sensitivity),
    "average_precision": Twin(sr.average_precision, brute.average_precision),
    "uno": Twin(_uno, brute.concordance),
    "brier": Twin(sr.brier, brute.brier),
    "ipa": Twin(_ipa, brute.ipa),
}


def each_twin(*names):
    names = names or list(TWINS)
    return pytest.mark.parametrize("twin", [TWINS[name] for name in names], ids=names)


def assert_matches(result, literal, w, cluster=None):
    """The estimates are `literal(w)`, and the errors come from its finite differences."""
    assert np.isfinite(result.estimate).all()
    assert_close(result.estimate.ravel(), np.ravel(literal(w)))
    errors = brute.standard_error(brute.influence(literal, w), cluster)
    assert_close(result.se.ravel(), np.ravel(errors), 1e-7)


def assert_all_match(names, s, fit, horizon, surv=None, **options):
    """Several measures of the score `a`. They share each refit of G, which is the slow part."""
    twins = [TWINS[name] for name in names]

    def literal(w):
        G = fit(w)
        return [twin.literal(s.time, s.status, s.a, w, G, horizon) for twin in twins]

    surv = s.surv if surv is None else surv
    results = [twin.library(surv, s.a, horizon, weights=s.weight, **options) for twin in twins]
    estimate, se = np.array([[each.estimate.item(), each.se.item()] for each in results]).T
    assert_matches(
        SimpleNamespace(estimate=estimate, se=se), literal, s.weight, options.get("cluster")
    )
