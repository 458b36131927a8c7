"""Each censoring model twice: as the library takes it, and as a brute-force function of weights."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import survroc as sr
from tests.reference import brute, score_groups
from tests.reference.samples import draw


class Model(NamedTuple):
    censoring: object
    fit: Callable[[np.ndarray], brute.Curves]


class SiteWise:
    """A user's model: Kaplan–Meier within each site."""

    def __init__(self, site):
        self.site = site

    def fit(self, surv, weights):
        self.curves = brute.kaplan_meier(surv.time, surv.status, weights, self.site)

    def survival(self, times):
        return self.curves.at(times)


def predictors(sample, scores=True):
    columns = [sample.age, sample.stage == "II", sample.stage == "III"]
    return np.column_stack(columns + [sample.a, sample.b] * scores)


def kaplan_meier(s, w, times):
    return Model(sr.KaplanMeier(), lambda w: brute.kaplan_meier(s.time, s.status, w))


def stratified(s, w, times):
    return Model(sr.KaplanMeier(s.site), lambda w: brute.kaplan_meier(s.time, s.status, w, s.site))


def cox(s, w, times):
    """The scores are listed as covariates, so that a call with one score fits the same model."""
    return Model(
        sr.CoxCensoring(s.covariates | s.scores, include_scores=False),
        lambda w: brute.cox_censoring(s.time, s.status, predictors(s), w),
    )


def cox_stratified(s, w, times):
    return Model(
        sr.CoxCensoring(s.covariates, include_scores=False, strata=s.site),
        lambda w: brute.cox_censoring(s.time, s.status, predictors(s, False), w, s.site),
    )


def by_score(s, w, times):
    return Model(sr.ByScore(), lambda w: score_groups.by_score(s.time, s.status, s.a, w))


def by_score_stratified(s, w, times):
    return Model(
        sr.ByScore(s.site), lambda w: score_groups.by_score(s.time, s.status, s.a, w, s.site)
    )


def cox_by_rank(s, w, times):
    def fit(w):
        return brute.cox_censoring(s.time, s.status, np.c_[s.age, brute.normal_scores(s.a, w)], w)

    return Model(sr.CoxCensoring(s.age), fit)


def _trained_elsewhere(s):
    """A training set, and both sets stacked with all the weight on the training set."""
    other = draw(70, 99, tied=len(set(s.time)) < len(s), competing=True)
    both = type(s)(*(np.r_[mine, vars(other)[name]] for name, mine in vars(s).items()))
    return other, both, np.r_[np.zeros(len(s)), other.weight]


def _held_fixed(censoring, curves, s, strata=None):
    closing = brute.closing(s.time, s.status, s.weight, strata)
    own = brute.Curves(curves.jumps, curves.values[: len(s)], closing)
    return Model(censoring, lambda w: own)


def kaplan_meier_elsewhere(s, w, times):
    other, both, weight = _trained_elsewhere(s)
    model = sr.KaplanMeier().fitted_on(other.surv, weights=other.weight)
    return _held_fixed(model, brute.kaplan_meier(both.time, both.status, weight), s)


def stratified_elsewhere(s, w, times):
    other, both, weight = _trained_elsewhere(s)
    model = sr.KaplanMeier(s.site).fitted_on(other.surv, strata=other.site, weights=other.weight)
    curves = brute.kaplan_meier(both.time, both.status, weight, both.site)
    return _held_fixed(model, curves, s, s.site)


def cox_elsewhere(s, w, times):
    other, both, weight = _trained_elsewhere(s)
    model = sr.CoxCensoring(s.covariates, include_scores=False, strata=s.site).fitted_on(
        other.surv, other.covariates, strata=other.site, weights=other.weight
    )
    x = predictors(both, False)
    curves = brute.cox_censoring(both.time, both.status, x, weight, both.site)
    return _held_fixed(model, curves, s, s.site)


def precomputed(s, w, times):
    G = cox(s, w, times).fit(w)
    table = np.column_stack([G.at(t) for t in times])
    return _held_fixed(sr.CensoringProbabilities(G.before(s.time), table), G, s)


def users(s, w, times):
    return _held_fixed(SiteWise(s.site), stratified(s, w, times).fit(w), s)


FITTED = (kaplan_meier, stratified, cox, cox_stratified)
HELD_FIXED = (kaplan_meier_elsewhere, stratified_elsewhere, cox_elsewhere, precomputed, users)
# Their twins are right for a call with the score `a` alone.
OF_THE_SCORE = (by_score, by_score_stratified, cox_by_rank)
