"""What every censoring model must do, given what it declares. Add a new model to `MODELS`."""

import pickle
from inspect import isabstract

import numpy as np
import pytest
from sksurv.linear_model import CoxPHSurvivalAnalysis

import survroc as sr
from survroc._hazards.censoring import Censoring, Unweighted
from survroc._hazards.custom import as_censoring
from tests.reference import brute, models
from tests.reference.samples import assert_close, assert_same, draw

S, TRAINING, TIMES = draw(50, 2), draw(80, 3), [2, 4]
MODELS = {
    "ByScore()": lambda s: sr.ByScore(),
    "ByScore(strata=<ndarray>, covariates=<dict>)": lambda s: sr.ByScore(s.site, s.covariates),
    "KaplanMeier()": lambda s: sr.KaplanMeier(),
    "KaplanMeier(strata=<ndarray>)": lambda s: sr.KaplanMeier(s.site),
    "KaplanMeier().fitted_on(...)": lambda s: sr.KaplanMeier().fitted_on(TRAINING.surv),
    "CoxCensoring()": lambda s: sr.CoxCensoring(),
    "CoxCensoring(covariates=<ndarray>, include_scores=False)": (
        lambda s: sr.CoxCensoring(s.age, False)
    ),
    "CoxCensoring().fitted_on(...)": (
        lambda s: sr.CoxCensoring().fitted_on(TRAINING.surv, scores=TRAINING.a)
    ),
    "CrossFitted(estimator=CoxPHSurvivalAnalysis(), folds=2)": (
        lambda s: sr.CrossFitted(CoxPHSurvivalAnalysis(), folds=2)
    ),
    "CensoringProbabilities(at_exit=<ndarray>, at_horizons=<ndarray>)": (
        lambda s: sr.CensoringProbabilities(
            np.exp(-s.b * s.time / 9), np.exp(-np.outer(s.b, TIMES) / 9)
        )
    ),
    "Unweighted()": lambda s: Unweighted(),
    "a user's": lambda s: models.SiteWise(s.site),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=list(MODELS))


def traits(make):
    return as_censoring(make(S))._traits


def auc(make, s=S, scores=None, **options):
    return sr.auc(s.surv, s.a if scores is None else scores, TIMES, censoring=make(s), **options)


def test_every_model_of_the_package_is_listed():
    def below(of):
        return {of}.union(*map(below, of.__subclasses__()))

    listed = {type(as_censoring(make(S))) for make in MODELS.values()}
    ours = {x for x in below(Censoring) if "._hazards." in x.__module__ and not isabstract(x)}
    assert ours == listed


def test_a_model_must_declare_its_traits():
    class Silent(Censoring):
        def _bind(self, cohort, times): ...

    with pytest.raises(TypeError, match="_traits"):
        Silent()


def test_a_repr_shows_the_choices_and_no_data():
    for name, make in MODELS.items():
        assert name == "a user's" or repr(make(S)) == name


@each_model
def test_each_horizons_score_has_the_weights_that_it_has_alone(make):
    both = auc(make, scores={"x": np.c_[S.a, S.b]})
    alone = [auc(make, scores=score) for score in (S.a, S.b)]
    for name in "estimate", "se":
        expected = [getattr(each, name)[0, h] for h, each in enumerate(alone)]
        assert_close(getattr(both, name)[0], expected)


@each_model
def test_other_scores_matter_only_to_a_model_of_them_all(make):
    if traits(make)[:2] == ("together", "trained"):
        with pytest.raises(ValueError, match="fitted on the scores"):
            auc(make, scores=S.scores)
    else:
        same = np.allclose(auc(make, scores=S.scores).estimate[:1], auc(make).estimate, 0, 1e-12)
        assert same == (traits(make).scores != "together")


@each_model
@pytest.mark.usefixtures("uncorrected")
def test_errors_are_the_finite_differences_unless_they_say_that_g_is_fixed(make):
    if "G held fixed" in auc(make).definitions.inference:
        assert "errors hold G fixed" in auc(make).note[0, 0]
        return

    def estimates(w):
        return auc(make, weights=w, inference=None).estimate[0]

    expected = brute.standard_error(brute.influence(estimates, S.weight))
    assert_close(auc(make, weights=S.weight).se[0], expected, 1e-7)


@each_model
def test_a_landmark_is_the_cohort_then_at_risk_or_is_refused(make):
    if not traits(make).landmarks:
        with pytest.raises(ValueError, match="cannot start at `landmarks`"):
            auc(make, landmarks=sr.Landmarks([1]))
        return
    later = S[S.time > 1]
    expected = sr.auc(
        sr.Surv.right(later.time - 1, later.status), later.a, TIMES, censoring=make(later)
    )
    assert_same(auc(make, landmarks=sr.Landmarks([1])), expected)


@each_model
def test_delayed_entry_is_allowed_for_or_refused(make):
    late = sr.Surv.right(S.time, S.status, entry=0.9 * S.time * (S.age > 70))
    if traits(make).delayed_entry:
        delayed, plain = (sr.concordance(y, S.a, tau=4, censoring=make(S)) for y in (late, S.surv))
        assert abs(delayed.estimate - plain.estimate) > 1e-3
    else:
        with pytest.raises(ValueError, match="does not allow for delayed entry"):
            sr.auc(late, S.a, TIMES, censoring=make(S))


@each_model
def test_it_suits_other_subjects_unless_it_holds_columns(make):
    if traits(make).columns:
        with pytest.raises(ValueError, match=r"length|rows|values|shape"):
            sr.auc(TRAINING.surv, TRAINING.a, TIMES, censoring=make(S))
    else:
        assert np.isfinite(sr.auc(TRAINING.surv, TRAINING.a, TIMES, censoring=make(S)).se).all()


@each_model
def test_concordance_needs_weights_at_any_time(make):
    if traits(make).any_time:
        assert np.isfinite(sr.concordance(S.surv, S.a, tau=TIMES, censoring=make(S)).se).all()
    else:
        with pytest.raises(ValueError, match="needs G at every event time"):
            sr.concordance(S.surv, S.a, tau=TIMES, censoring=make(S))


@each_model
def test_the_bootstrap_and_a_pickled_model_give_the_same_estimate(make):
    copied = auc(lambda s: pickle.loads(pickle.dumps(make(s))), inference=sr.Bootstrap(2))
    assert_close(copied.estimate, auc(make).estimate)


def test_a_model_fitted_in_another_unit_is_refused():
    days, years = (sr.Surv.right(S.time, S.status, unit=unit) for unit in ("days", "years"))
    with pytest.raises(ValueError, match="fitted on times in days, and the outcome is in years"):
        sr.auc(years, S.a, 2, censoring=sr.KaplanMeier().fitted_on(days))
