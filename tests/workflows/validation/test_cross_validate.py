"""Estimates, errors, splits and results of `cross_validate`, none of which need scikit-learn."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import survroc as sr
from tests.reference import brute

N, TIMES = 80, [0.8, 0.4]
RNG = np.random.default_rng(1)
X = RNG.standard_normal((N, 3))
_EVENT, _CENSORING = RNG.exponential(np.exp(-X[:, 0])), RNG.exponential(3, N)
Y = sr.Surv.right(np.minimum(_EVENT, _CENSORING).round(2), _EVENT <= _CENSORING)
ROWS = np.arange(N)
PATIENT = RNG.permutation(N) // 2


def second_marker(X, surv, new):
    return sr.CoxPH().fit(surv, X[:, 1]).predict(new[:, 1])


MARGINAL = {"censoring": sr.KaplanMeier()}
MODELS = {"all": sr.CoxPH(), "second": second_marker}


def brute_auc(score, w, horizon, w_for_g=None):
    G = brute.kaplan_meier(Y.time, Y.status, w if w_for_g is None else w_for_g)
    return brute.auc(Y.time, Y.status, score, w, G, horizon)


def brute_per_repeat(result, w):
    """The mean of three folds' AUCs, shaped (repeats, models, times)."""

    def mean(score, folds, t):
        return np.mean([brute_auc(score, w * (folds == fold), t, w) for fold in range(3)])

    return np.array(
        [
            [[mean(score, folds, t) for t in TIMES] for score in result.predictions[:, repeat]]
            for repeat, folds in enumerate(result.folds)
        ]
    )


def recorded(**arguments):
    """The result, and the (train, test) rows of every fit after the first."""
    seen = []

    def spy(train, surv, test):
        assert np.array_equal(surv.time, Y.time[train])
        seen.append((train, test))
        return X[test, 0]

    return sr.cross_validate(spy, ROWS, Y, TIMES, **arguments), seen[1:]


@pytest.fixture(scope="module")
def result():
    return sr.cross_validate(
        MODELS, X, Y, TIMES, cv=3, repeats=2, bootstrap=sr.Bootstrap(20), **MARGINAL
    )


def test_predictions_come_from_fits_without_the_fold(result):
    assert result.predictions.shape == (2, 2, N)
    for scores, folds in zip(result.predictions[0], result.folds, strict=True):
        for held in (folds == fold for fold in range(3)):
            expected = sr.CoxPH().fit(Y[~held], X[~held]).predict(X[held])
            assert scores[held] == pytest.approx(expected)


def test_estimates_match_the_direct_sums(result):
    w, lp = np.ones(N), sr.CoxPH().fit(Y, X).predict()
    expected = brute_per_repeat(result, w).mean(axis=0)
    assert result.out_of_fold.estimate == pytest.approx(expected)
    assert result.apparent.estimate[0] == pytest.approx([brute_auc(lp, w, t) for t in TIMES])
    assert result.optimism == pytest.approx(result.apparent.estimate - expected)
    assert result.per_repeat == pytest.approx(brute_per_repeat(result, w))
    assert result.spread == pytest.approx(np.ptp(result.per_repeat, axis=0) / np.sqrt(2))


@pytest.mark.parametrize(
    "derive", [lambda same: same, sr.Estimates.contrasts, sr.Estimates.integrated]
)
def test_variance_is_that_within_repeats_and_that_between_them(result, derive):
    repeats = [
        sr.auc(
            Y,
            dict(zip(MODELS, result.predictions[:, r], strict=True)),
            TIMES,
            folds=folds,
            **MARGINAL,
        )
        for r, folds in enumerate(result.folds)
    ]
    # One repeat on its own has twice the variance, for want of others to compare with.
    variance = np.mean([derive(each).se ** 2 / 2 for each in repeats], axis=0)
    variance += 1.5 * np.var([derive(each).estimate for each in repeats], axis=0, ddof=1)
    assert derive(result.out_of_fold).se ** 2 == pytest.approx(variance)


def test_repeating_one_split_changes_nothing():
    pairs = [(ROWS[40:], ROWS[:40]), (ROWS[:40], ROWS[40:])]
    once, twice = (
        sr.cross_validate(MODELS, X, Y, TIMES, cv=cv).out_of_fold for cv in (pairs, pairs * 2)
    )
    assert twice.band().lower == pytest.approx(once.band().lower)
    expected = once.contrasts().integrated("events").se
    assert twice.contrasts().integrated("events").se == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["out_of_fold", "apparent", "corrected"])
def test_each_estimate_has_bands_integrals_and_contrasts(result, kind):
    estimates = getattr(pickle.loads(pickle.dumps(result)), kind)
    assert (estimates.band().lower < estimates.lower).all()
    assert (estimates.integrated("events").contrasts().se > 0).all()
    assert estimates.contrasts().names == ("all - second",)


@pytest.mark.parametrize("inference", ["influence", sr.Bootstrap(20)])
def test_models_are_paired(inference):
    twins = {"a": sr.CoxPH(), "b": sr.CoxPH()}
    found = sr.cross_validate(
        twins, X, Y, TIMES, repeats=2, inference=inference, bootstrap=sr.Bootstrap(5)
    )
    for estimates in (found.out_of_fold, found.corrected):
        assert (estimates.se > 0).all()
        assert not estimates.contrasts().se.any()


def test_options_reach_the_auc():
    options = {
        "cases": sr.Incident(0.4),
        "censoring": sr.CoxCensoring(X[:, 2]),
        "weights": 1 + ROWS % 3,
        "level": 0.9,
    }
    found = sr.cross_validate(sr.CoxPH(), X, Y, TIMES, groups=PATIENT, repeats=1, **options)
    scores, folds = found.predictions[0, 0], found.folds[0]
    expected = sr.auc(Y, scores, TIMES, folds=folds, cluster=PATIENT, **options)
    assert found.out_of_fold.lower == pytest.approx(expected.lower)


def test_without_inference_and_past_follow_up():
    found = sr.cross_validate(
        sr.CoxPH(), X, Y, [0.8, 99], repeats=2, inference=None, bootstrap=sr.Bootstrap(5)
    )
    assert np.isnan(found.out_of_fold.se).all()
    for estimates in (found.out_of_fold, found.corrected):
        assert np.isnan(estimates.estimate).tolist() == [[False, True]]
        assert estimates.note[0, 1].startswith("undefined")


def test_a_fold_without_cases_is_noted_with_its_repeat():
    horizon = np.sort(Y.time[Y.event])[2]
    found = sr.cross_validate(sr.CoxPH(), X, Y, horizon, repeats=4).out_of_fold
    assert np.isfinite(found.se).all()
    assert "folds left out" in found.note[0, 0]
    assert "of 4 repeats" in found.note[0, 0]


def test_scores_may_differ_by_horizon():
    models = {"each": lambda X, y, new: new[:, :2], "one": lambda X, y, new: new[:, 1]}
    found = sr.cross_validate(models, X, Y, TIMES, bootstrap=sr.Bootstrap(5))
    assert np.array_equal(found.predictions[:, 0], [X[:, :2], X[:, [1, 1]]])
    for estimates in (found.out_of_fold, found.corrected):
        assert (estimates.contrasts().estimate == 0).tolist() == [[False, True]]


# Splits


def test_folds_are_stratified_and_follow_the_seed():
    folds = recorded(repeats=3)[0].folds
    for labels in folds:
        assert np.ptp(np.bincount(labels)) <= 1
        assert np.ptp(np.bincount(labels, Y.event)) <= 1
    assert not np.array_equal(folds[0], folds[1])
    assert np.array_equal(folds, recorded()[0].folds[:3])
    assert not np.array_equal(folds[:1], recorded(seed=1)[0].folds[:1])


@pytest.mark.parametrize("argument", ["groups", "cluster"])
def test_groups_stay_whole_in_folds_and_resamples(argument):
    found, seen = recorded(repeats=2, bootstrap=sr.Bootstrap(5), **{argument: PATIENT})
    assert len(seen) == 15
    assert not any(set(PATIENT[train]) & set(PATIENT[test]) for train, test in seen[:10])
    for train, _ in seen[10:]:
        copies = np.bincount(train, minlength=N)[PATIENT.argsort()]
        assert np.array_equal(copies[::2], copies[1::2])
    assert "in 40 clusters" in found.definitions.subjects


def test_leaving_one_site_out_gives_the_error_between_sites():
    found = recorded(cv=4, groups=ROWS % 4, **MARGINAL)[0].out_of_fold
    sites = [brute_auc(X[:, 0], 1.0 * (k == ROWS % 4), 0.8, np.ones(N)) for k in range(4)]
    # The two differ by the share of the censoring model, which all sites have in common.
    assert found.se[0, 0] == pytest.approx(np.std(sites, ddof=1) * np.sqrt(2 / 4), rel=0.1)
    assert "few clusters" in found.note[0, 0]


def test_cluster_may_differ_from_groups():
    assert "in 80 clusters" in recorded(groups=PATIENT, cluster=ROWS)[0].definitions.subjects


def test_given_splits_are_used_as_they_are():
    halves, thirds = ROWS % 2, ROWS % 3
    pairs = [(ROWS[f != k][1:], ROWS[f == k][::-1]) for f in (halves, thirds) for k in set(f)]
    found, seen = recorded(cv=iter(pairs))
    assert np.array_equal(found.folds, [halves, thirds])
    assert np.array_equal(found.predictions[0], [X[:, 0]] * 2)
    assert all(np.array_equal(a[0], b[0]) for a, b in zip(seen, pairs, strict=True))


LOW, HIGH = ROWS[:40], ROWS[40:]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"cv": [(LOW, HIGH)]}, ValueError, "leaves rows 0, 1.* untested"),
        ({"cv": []}, ValueError, "untested"),
        ({"cv": [(LOW, HIGH), (LOW, HIGH)]}, ValueError, "Split 1 .* tests rows 40, .* again"),
        ({"cv": [(ROWS, HIGH), (HIGH, LOW)]}, ValueError, "leaks: it tests rows 40"),
        ({"cv": [(LOW, HIGH), (HIGH, LOW)], "groups": PATIENT}, ValueError, "leaks.*`groups`"),
        ({"cv": [(ROWS < 40, ROWS >= 40)]}, ValueError, "not labels or a mask"),
        ({"cv": [(LOW, HIGH + 1)]}, ValueError, "positions from 0 to 79"),
        ({"cv": [(LOW, HIGH), (HIGH, LOW)], "repeats": 2}, ValueError, "`repeats` needs"),
        ({"cv": ROWS % 2}, TypeError, "PredefinedSplit"),
        ({"cv": None}, TypeError, "`cv` must be"),
        ({"cv": 1}, ValueError, "`cv` must be a whole number"),
        ({"cv": N}, ValueError, "alone in its fold"),
        ({"groups": ROWS % 3}, ValueError, "5 folds, but there are 3 groups"),
        ({"groups": ROWS * 0}, ValueError, "`groups` has one value"),
        ({"groups": LOW}, ValueError, "`groups` has 40 rows"),
        ({"repeats": 10**9}, ValueError, "past the limit"),
        ({"seed": None}, ValueError, "`seed`"),
        ({"bootstrap": 200}, TypeError, "`bootstrap` must be"),
        ({"cause_specific": "no"}, TypeError, "`cause_specific` must be"),
        ({"measures": ["auc", "c"]}, ValueError, "`measures` must be one of"),
        ({"within": LOW}, ValueError, "`within` has 40 rows"),
        ({"level": 95}, ValueError, "`level`"),
        ({"folds": ROWS % 2}, TypeError, "no argument `folds`"),
        ({"landmarks": sr.Landmarks(1)}, TypeError, "no argument `landmarks`"),
        ({"fold": 3}, TypeError, "no argument `fold`"),
        ({"X": X[1:]}, ValueError, "`X` has 79 rows"),
        ({"X": np.array(1.0)}, TypeError, "`X` must hold"),
        ({"X": Y}, TypeError, "`X` must hold"),
        ({"X": None}, TypeError, "`X` must hold"),
        ({"surv": sr.Surv.right(Y.time, ROWS < 0)}, ValueError, "no events"),
        ({"model": {}}, ValueError, "at least one model"),
        ({"model": sr.CoxPH}, TypeError, r"Pass an instance: `CoxPH\(\)`"),
        ({"model": {"a": X[:, 0]}}, TypeError, r"`model\['a'\]` is a ndarray"),
        ({"model": lambda X, y: 0}, TypeError, r"f\(X_train, surv_train, X_test\)"),
    ],
)
def test_bad_input_is_refused_before_any_fit(arguments, error, message):
    given = {"model": lambda *_: pytest.fail("fitted"), "X": X, "surv": Y, "times": TIMES}
    with pytest.raises(error, match=message):
        sr.cross_validate(**given | arguments)


# The bootstrap


def test_corrected_estimate_is_the_632_plus_rule():
    resamples = []

    def memorise(train, surv, test):
        resamples.append((train, test))
        return np.where(np.isin(test, train), -Y.time[test], X[test, 0])

    found = sr.cross_validate(
        memorise, ROWS, Y, 0.8, cv=2, repeats=1, bootstrap=sr.Bootstrap(20), **MARGINAL
    )
    for train, _ in resamples[3:]:
        assert len(train) == N
    aucs = [brute_auc(X[:, 0], 1.0 * ~np.isin(ROWS, train), 0.8) for train, _ in resamples[3:]]
    weight = 0.632 / (1 - 0.368 * (1 - np.mean(aucs)) / 0.5)
    assert found.apparent.estimate.item() == pytest.approx(1)
    assert found.corrected.estimate.item() == pytest.approx(1 - weight + weight * np.mean(aucs))
    assert found.corrected.se.item() == pytest.approx(np.std(aucs, ddof=1))


@pytest.mark.parametrize(("copies", "defined"), [(2, True), (1, False)])
def test_failed_replicates_are_counted(copies, defined):
    failures = []

    def fragile(train, surv, test):
        if np.bincount(train)[:4].max() > copies:
            failures.append(train)
            raise np.linalg.LinAlgError("singular")
        return X[test, 0]

    models = {"fragile": fragile, "sound": lambda train, surv, test: X[test, 1]}
    found = sr.cross_validate(models, ROWS, Y, 0.8, bootstrap=sr.Bootstrap(40)).corrected
    assert np.isfinite(found.estimate[:, 0]).tolist() == [defined, True]
    assert f"{len(failures)} of 40 bootstrap replicates gave no estimate" in found.note[0, 0]
    assert "singular" in found.note[0, 0]
    assert found.note[1, 0] == ""


# The result


def test_result_is_immutable(result):
    for each in (result, pickle.loads(pickle.dumps(result))):
        for name in ("predictions", "folds", "optimism", "spread", "per_repeat"):
            assert not getattr(each, name).flags.writeable
        with pytest.raises(AttributeError):
            each.folds = None


def test_result_says_what_its_limits_leave_out(result):
    for text in (repr(result), result._repr_html_()):
        for phrase in ("both test subjects and training sets", "cover both fitting", "2 repeats"):
            assert phrase in text
    assert "leave out its optimism" in repr(result.apparent)
    assert "variance of a mean over folds is doubled" in repr(recorded(repeats=1)[0])
    frame = result.to_frame()
    assert frame["optimism"].to_list() == result.optimism.ravel().tolist()
    assert frame["corrected_upper"].to_list() == result.corrected.upper.ravel().tolist()


@pytest.mark.parametrize("times", [TIMES, 0.8])
def test_plot_shows_the_apparent_auc_too(times):
    def memorise(train, surv, test):
        return np.where(np.isin(test, train), -Y.time[test], X[test, 1])

    found = sr.cross_validate(memorise, ROWS, Y, times, repeats=2)
    ax = found.plot(Figure().subplots())
    assert max(ax.get_ylim() if np.ndim(times) else ax.get_xlim()) >= found.apparent.estimate.max()
    drawn = np.concatenate([line.get_xydata().ravel() for line in ax.lines])
    assert np.isin([found.apparent.estimate, found.out_of_fold.estimate], drawn).all()


def test_scikit_learn_is_needed_only_to_clone():
    script = """if True:
        import sys
        sys.modules["sklearn"] = sys.modules["dask"] = None
        import survroc as sr
        lung = sr.load_dataset("lung")
        data = lung[["age"]], sr.Surv.right(lung["time"], lung["status"] == 2), 365
        print(sr.cross_validate(sr.CoxPH(), *data))
        class Estimator:
            fit = predict = get_params = None
        sr.cross_validate(Estimator(), *data)
    """
    ran = subprocess.run([sys.executable, "-X", "utf8", "-c", script], capture_output=True)
    assert b"Cross-validated AUC" in ran.stdout
    assert b'pip install "survroc[sklearn]"' in ran.stderr


@pytest.mark.parametrize("name", ["X", "groups"])
def test_pandas_rows_in_another_order_are_refused(name):
    frame = pd.DataFrame({"time": np.arange(40.0), "event": True, "x": np.arange(40) % 7})
    y, given = sr.Surv.right(frame.time, frame.event), {"X": frame[["x"]], "groups": frame.x}
    given[name] = given[name][::-1]
    with pytest.raises(ValueError, match=f"`{name}` has the pandas index"):
        sr.cross_validate(sr.CoxPH(), surv=y, times=20, **given)
