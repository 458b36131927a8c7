"""Several measures from the same fits, and designs beyond a plain cohort."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import survroc as sr
from tests.reference.samples import assert_close, assert_same, draw
from validity import left_out_cohorts
from validity.simulation import simulate

S, TIMES = draw(200, 4), [2.0, 5.0]
X = np.c_[S.a, S.b, S.age]
ALL = ["auc", "concordance", "brier", "calibration"]


def one_marker(X, surv, new):
    return sr.predict(sr.CoxPH().fit(surv, X[:, 1]), new[:, 1])


MODELS = {"all": sr.CoxPH(), "one": one_marker}


def by_hand(folds, surv=S.surv, times=TIMES):
    """The out-of-fold risks of the Cox model of all columns."""
    risk = np.empty((len(X), len(times)))
    for held in (folds == fold for fold in set(folds)):
        risk[held] = sr.CoxPH().fit(surv[~held], X[~held]).predict(X[held], "risk", times)
    return risk


@pytest.fixture(scope="module")
def result():
    found = sr.cross_validate(MODELS, X, S.surv, TIMES, measures=ALL, cv=3, repeats=2)
    return pickle.loads(pickle.dumps(found))


def test_each_measure_is_that_of_the_out_of_fold_predictions(result):
    for r, folds in enumerate(result.folds):
        risk = by_hand(folds)
        both = {"all": risk, "one": result.predicted(r)["one"].risk_at(TIMES)}
        brier = sr.brier(S.surv, both, TIMES, folds=folds)
        assert_close(result["brier"].per_repeat[r, 0], brier.estimate[0])
        for h, tau in enumerate(TIMES):
            expected = sr.concordance(S.surv, risk[:, h], tau=tau, folds=folds)
            assert_close(result["concordance"].per_repeat[r, 0, h], float(expected))
    assert result.measures == tuple(ALL)
    assert_same(result["auc"].out_of_fold, result.out_of_fold)
    alone = sr.cross_validate(MODELS, X, S.surv, TIMES, cv=3, repeats=2)
    assert_same(alone.out_of_fold, result.out_of_fold)
    with pytest.raises(KeyError, match="measures="):
        alone["brier"]


def test_the_brier_score_has_an_integral_a_null_model_and_contrasts(result):
    repeats = [sr.brier(S.surv, result.predicted(r), TIMES, folds=result.folds[r]) for r in (0, 1)]
    # One repeat alone has twice the variance, except for the null model, which nothing fitted.
    derived = {lambda b: b.integrated().contrasts(): 2, lambda b: b.ipa(): 2, lambda b: b.null(): 1}
    for derive, alone in derived.items():
        found, each = derive(result["brier"].out_of_fold), list(map(derive, repeats))
        between = np.var([e.estimate for e in each], axis=0, ddof=1)
        assert_close(found.estimate, np.mean([e.estimate for e in each], axis=0))
        assert_close(found.se**2, np.mean([e.se**2 / alone for e in each], axis=0) + 1.5 * between)


def test_calibration_is_pooled_over_the_repeats(result):
    found = result["calibration"].out_of_fold
    repeats = [
        sr.calibration(S.surv, result.predicted(r), 5, folds=result.folds[r]) for r in (0, 1)
    ]
    expected = np.mean([each.summary().estimate for each in repeats], axis=0)
    summary = found.summary()
    assert_close(summary.estimate[summary.time == 5], expected)
    assert_close(found.at(5).summary().upper, summary.upper[summary.time == 5])
    assert_close(found.at(5).estimate, np.mean([each.estimate for each in repeats], axis=0))
    assert set(found.contrasts().labels["measure"]) == set(summary.measure)
    with pytest.raises(ValueError, match="one of the horizons"):
        found.at(3)


def test_kept_curves_serve_other_measures_and_times(result):
    kept, folds = result.predicted(1), result.folds[1]
    assert_close(kept["all"].risk_at([1.3, 3.7]), by_hand(folds, times=[1.3, 3.7]), 0.02)
    assert_close(
        sr.net_benefit(S.surv, kept["all"], 5, thresholds=[0.3]).upper,
        sr.net_benefit(S.surv, by_hand(folds)[:, 1], 5, thresholds=[0.3], folds=folds).upper,
    )
    with pytest.raises(ValueError, match="must be below 2"):
        result.predicted(2)


def test_each_fold_on_its_own(result):
    held = result.folds[1] == 2
    expected = sr.auc(S.surv[held], result.predictions[0, 1, held], TIMES)
    assert_close(result.per_fold(1).estimate[4], expected.estimate[0])
    assert_close(result.per_fold(1).se[4], expected.se[0])
    assert result["brier"].per_fold().labels["group"].tolist() == [0, 0, 1, 1, 2, 2]


def test_centres_left_out_in_turn_can_be_pooled():
    centre = np.arange(200) % 4
    found = sr.cross_validate(sr.CoxPH(), X, S.surv, 5, cv=4, groups=centre)
    assert len(found.folds) == 1
    expected = sr.auc(S.surv, found.predictions[0, 0], 5, by=centre)
    assert_same(found.per_fold().meta_analysis(), expected.meta_analysis())


@pytest.mark.parametrize("measure", ALL)
def test_every_measure_prints_and_plots(result, measure):
    own = result[measure]
    assert own.to_frame()["estimate"].to_list() == own.out_of_fold.estimate.ravel().tolist()
    assert f"{own.out_of_fold.estimate[0, 0]:.3f}" in repr(result)
    assert own.caption.startswith("Cross-validated")
    assert "apparent" in own._repr_html_()
    assert own.plot(Figure().subplots()).lines


def test_models_with_scores_alone_sit_out_the_measures_of_risks():
    def scores(X, surv, new):
        return new[:, 2]

    def risks(X, surv, new):
        return sr.CoxPH().fit(surv, X).predict(new, "risk", TIMES[::-1])

    models = {"scores": scores, "risks": risks, "cox": sr.CoxPH()}
    found = sr.cross_validate(models, X, S.surv, TIMES[::-1], measures="brier", repeats=1)
    assert found["brier"].names == ("risks", "cox")
    assert not found["brier"].out_of_fold.contrasts().estimate.any()
    assert "for 'scores', there are scores but no risks" in repr(found)
    with pytest.raises(ValueError, match="need risks"):
        sr.cross_validate(scores, X, S.surv, TIMES, measures=ALL)


def test_a_functions_frame_is_read_by_its_labels():
    def as_frame(X, surv, new):
        curves = sr.CoxPH().fit(surv, X).predict_curves(new)
        return pd.DataFrame(curves.survival.T, curves.times, new.index)

    data = pd.DataFrame(X), S.surv, TIMES
    found = sr.cross_validate({"a": as_frame, "b": sr.CoxPH()}, *data, measures="brier", repeats=1)
    assert not found["brier"].out_of_fold.contrasts().estimate.any()
    for shuffled in (lambda *a: as_frame(*a).iloc[:, ::-1], lambda X, y, new: new[0].sort_values()):
        with pytest.raises(ValueError, match="in another order"):
            sr.cross_validate(shuffled, *data)


def test_risks_are_not_carried_past_a_training_set():
    last = np.sort(S.time)[-2:].mean()
    found = sr.cross_validate(sr.CoxPH(), X, S.surv, [5, last], measures="brier", repeats=1)
    assert np.isnan(found["brier"].out_of_fold.estimate).tolist() == [[False, True]]
    assert "curves end" in found["brier"].out_of_fold.note[0, 1]


def test_competing_events_are_judged_by_the_cumulative_incidence():
    surv = sr.Surv.competing(S.time, S.status * (1 + (np.arange(200) % 3 == 0)), cause=1)
    found = sr.cross_validate(sr.CoxPH(), X, surv, TIMES, measures=ALL, repeats=1)
    risk, folds = by_hand(found.folds[0], surv), found.folds[0]
    assert_same(found.out_of_fold, sr.auc(surv, risk, TIMES, folds=folds))
    assert_same(found["brier"].out_of_fold, sr.brier(surv, risk, TIMES, folds=folds))
    with pytest.raises(ValueError, match="overstates"):
        sr.cross_validate(sr.CoxPH(), X, surv, TIMES, measures=ALL, cause_specific=True)


def test_delayed_entry_acts_in_training_and_in_the_measures():
    surv = sr.Surv.right(S.time, S.status, entry=S.time * S.b * (np.arange(200) % 2))
    found = sr.cross_validate(sr.CoxPH(), X, surv, TIMES, measures=ALL, repeats=1)
    risk, folds = by_hand(found.folds[0], surv), found.folds[0]
    assert_same(found.out_of_fold, sr.auc(surv, risk, TIMES, folds=folds))
    assert_same(found["brier"].out_of_fold, sr.brier(surv, risk, TIMES, folds=folds))
    ignoring = pytest.importorskip("sksurv.linear_model").CoxPHSurvivalAnalysis()
    with pytest.raises(ValueError, match="entry, which CoxPHSurvivalAnalysis would ignore"):
        sr.cross_validate(ignoring, X, surv, TIMES)


@pytest.mark.parametrize("option", ["within", "by"])
def test_strata_and_groups(option):
    own = {"measures": ALL, "repeats": 1, "bootstrap": sr.Bootstrap(10), option: S.site}
    found = sr.cross_validate(MODELS, X, S.surv, TIMES, **own)
    options = {"folds": found.folds[0], option: S.site}
    assert_same(found.out_of_fold, sr.auc(S.surv, found.predicted(), TIMES, **options))
    options.pop("within", None)
    assert_same(found["brier"].out_of_fold, sr.brier(S.surv, found.predicted(), TIMES, **options))
    assert_close(found.corrected.estimate, found.out_of_fold.estimate, 0.06)
    assert ("north" in repr(found)) == (option == "by")


def test_every_library_with_no_wrapper():
    lifelines, xgboost = pytest.importorskip("lifelines"), pytest.importorskip("xgboost")
    linear = pytest.importorskip("sksurv.linear_model")
    trees = {"n_estimators": 10, "max_depth": 1, "n_jobs": 1}
    models = {
        "ours": sr.CoxPH(),
        "lifelines": lifelines.CoxPHFitter(),
        "sksurv": linear.CoxPHSurvivalAnalysis(),
        "coxnet": linear.CoxnetSurvivalAnalysis(),
        "weibull": lifelines.WeibullAFTFitter(),
        "xgb cox": xgboost.XGBRegressor(objective="survival:cox", **trees),
        "xgb aft": xgboost.XGBRegressor(objective="survival:aft", **trees),
    }
    genes = pd.DataFrame(X, columns=["TP53", "TP53", "age"])
    found = sr.cross_validate(models, genes, S.surv, TIMES, measures=ALL, cv=2, repeats=1)
    for estimate in (found[name].out_of_fold.estimate for name in ("auc", "brier")):
        assert_close(estimate[1:3], estimate[[0, 0]], 1e-4)
        assert_close(estimate[3:], estimate[[0] * 4], 0.05)


@pytest.mark.parametrize("backed", [None, "r"])
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
def test_anndata(tmp_path, backed, store):
    anndata = pytest.importorskip("anndata")
    anndata.AnnData(store(X)).write_h5ad(tmp_path / "genes.h5ad")
    data = anndata.read_h5ad(tmp_path / "genes.h5ad", backed=backed)
    found = sr.cross_validate(sr.CoxPH(), data, S.surv, TIMES, repeats=1)
    assert_same(
        found.out_of_fold, sr.cross_validate(sr.CoxPH(), X, S.surv, TIMES, repeats=1).out_of_fold
    )
    assert_close(
        sr.predict(sr.CoxPH().fit(S.surv, data), data).risk,
        sr.CoxPH().fit(S.surv, X).predict_curves().risk,
    )
    assert sr.predict(sr.CoxPH().fit(S.surv, data), data).index is None
    data.file.close()


@pytest.mark.parametrize("kind", ["forest", "lifelines", "xgboost", "ours"])
def test_any_model_can_model_censoring(kind):
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    need = pytest.importorskip
    model = {
        "forest": lambda: need("sksurv.ensemble").RandomSurvivalForest(5, min_samples_leaf=30),
        "lifelines": lambda: need("lifelines").CoxPHFitter(),
        "xgboost": lambda: need("xgboost").XGBRegressor(
            objective="survival:cox", n_estimators=5, max_depth=1, subsample=0.7, n_jobs=1
        ),
        "ours": sr.CoxPH,
    }[kind]()
    pipeline = make_pipeline(StandardScaler(), model)
    first, again = (
        sr.auc(S.surv, S.a, TIMES, censoring=sr.CrossFitted(pipeline, S.age, seed=0)) for _ in "12"
    )
    assert_same(first, again, 0)
    assert_close(first.estimate, sr.auc(S.surv, S.a, TIMES).estimate, 0.02)


def test_other_concordances_and_net_benefit_are_the_librarys_own():
    own = {"measures": ["harrell", "antolini", "net_benefit"], "thresholds": [0.2, 0.5]}
    forest = pytest.importorskip("sksurv.ensemble").RandomSurvivalForest(3, min_samples_leaf=20)
    found = sr.cross_validate(forest, X, S.surv, TIMES, cv=2, repeats=1, **own)
    curves = sr.predict(sr.fit(forest, X, S.surv), X)
    for method in ("harrell", "antolini"):
        assert_same(
            found[method].apparent, sr.concordance(S.surv, curves, tau=TIMES, method=method)
        )
    expected = sr.net_benefit(S.surv, found.predicted(), TIMES, thresholds=[0.2, 0.5])
    assert_same(found["net_benefit"], expected)
    assert_close(found["net_benefit"].per_repeat[0], expected.estimate)


def test_roc_curves_use_all_repeats_and_agree_with_the_table(result):
    curves = list(result["brier"].roc())
    assert_close([each.auc for each in curves], result.estimate.ravel())
    assert_close([each.auc_upper for each in curves], result.upper.ravel())
    areas = [np.abs(np.trapezoid(each.sensitivity, each.specificity)) for each in curves]
    assert_close(areas, result.estimate.ravel(), 1e-3)


def test_risk_groups_are_the_mean_of_the_repeats(result):
    found = result.risk_groups("one", groups=2)
    each = [sr.risk_groups(S.surv, result.predicted(r)["one"], TIMES, groups=2) for r in (0, 1)]
    assert_close(found.estimate, np.mean([e.estimate for e in each], axis=0))
    assert_close(found.test.statistic, np.mean([e.test.statistic for e in each]))
    with pytest.raises(ValueError, match="`model` must be one of"):
        result.risk_groups()


@pytest.mark.parametrize("measures", ["auc", "brier"])
def test_out_of_fold_predictions_know_their_folds(measures):
    found = sr.cross_validate(sr.CoxPH(), X, S.surv, TIMES, measures=measures, cv=3, repeats=2)
    assert_close(sr.auc(S.surv, found.predicted(1)["model"], TIMES).estimate, found.per_repeat[1])
    assert sr.auc(S.surv, found.predicted(), TIMES).names == ("model (repeat 0 of 2)",)
    with pytest.raises(ValueError, match="predicted in other folds"):
        sr.auc(S.surv, found.predicted(1), TIMES, folds=found.folds[0])


def test_folds_that_are_centres_have_their_names_and_errors():
    centre = np.array(["Ulm", "Bonn", "Kiel"])[np.arange(200) % 3]
    found = sr.cross_validate(sr.CoxPH(), X, S.surv, 5, cv=3, groups=centre)
    assert found.per_fold().labels["group"].tolist() == ["Bonn", "Kiel", "Ulm"]
    assert "Kiel" in repr(found)
    in_each = sr.cross_validate(sr.CoxPH(), X, S.surv, 5, cv=3, groups=centre, by=centre)
    assert (in_each.se > 0).all()
    assert_same(in_each, found.per_fold())
    assert_same(in_each.per_fold(), found.per_fold())


def test_censoring_is_estimated_within_the_cohorts_that_are_left_out():
    rows = simulate(left_out_cohorts.trial, "cohorts", 8_000, 2)
    bias = {row.method: row.value for row in rows if row.measure == "Observed / expected"}
    assert abs(bias["Default"]) < 0.04 < 0.08 < abs(bias["One censoring model for all"])
