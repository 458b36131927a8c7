"""Every public function gives a sound answer, a NaN with a reason, or an error of our own."""

import pickle
import traceback
import warnings
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import survroc as sr
from tests.odd.inputs import CASES, Draw
from tests.reference import brute, score_groups

PACKAGE = Path(sr.__file__).parent
# Options that only the AUC and its curve take, and those that only measures of ranks take.
OF_AUC, PARTS = ("cases", "controls"), ("folds", "within")


@contextmanager
def clear_refusals():
    """Let an error pass only if a `raise` in this package wrote it."""
    try:
        yield
    except (ValueError, TypeError) as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        if not (Path(origin.filename).is_relative_to(PACKAGE) and origin.line.startswith("raise")):
            raise


def check(result, d):
    assert repr(result)
    if d.rng.random() < 0.1:
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
        assert "<b>\n" not in result._repr_html_()
        assert result.to_frame(d.pick("polars", "pandas")).shape[1] > 1
    if isinstance(result, sr.Estimates):
        check_estimates(result)
    if hasattr(result, "plot") and d.rng.random() < 0.02:
        figure = Figure()
        result.plot(figure if isinstance(result, sr.Diagnostics) else figure.subplots())
        figure.draw_without_rendering()
    return result


def check_estimates(result):
    table = result.to_frame()
    estimate, se, lower, upper = table["estimate", "se", "lower", "upper"].to_numpy().T
    explained = table["note"].to_numpy() != ""
    assert explained[~np.isfinite(estimate)].all()
    if result.definitions.inference != "none":
        assert explained[np.isnan(se + lower + upper)].all()
    assert not (lower > estimate + 1e-9).any()
    assert not (upper < estimate - 1e-9).any()
    if result.title.startswith(("AUC", "Uno", "Harrell", "Partial", "Average")):
        assert not ((estimate < 0) | (estimate > 1)).any()


def follow(result, d):
    """Check a result, and one of those that it can give."""
    check(result, d)
    steps = [lambda: result.integrated(d.value("time", "events"))]
    several = len(set(result.to_frame()["score"])) > 1
    if several or d.careless:
        steps.append(lambda: result.contrasts(d.value(None, result.names[0])).integrated())
    if result.definitions.inference != "none" or d.careless:
        steps += [result.band, lambda: sr.pool_imputations([result, result]).band()]
        steps += [lambda: result.band().contrasts()] * several
        steps += [result.meta_analysis] * (d.careless or "group" in result.labels)
    check(d.pick(*steps)(), d)


def estimates(d):
    function = d.pick(sr.auc, sr.auc, sr.partial_auc, sr.average_precision)
    options = d.options(*OF_AUC * (function is sr.average_precision))
    follow(function(d.surv(), d.several(d.numbers), d.horizons(), **options), d)


def bare(d):
    surv, score, times = d.surv(), d.column(d.numbers()), d.horizons()
    options = {"censoring": d.pick(None, d.censoring()), "case_weight_power": d.value(1, 2)}
    with warnings.catch_warnings(record=True) as reasons:
        warnings.simplefilter("always", sr.UndefinedWarning)
        values = sr.time_dependent_auc(surv, score, times, **options)
        mean = sr.integrated_auc(surv, score, times, weighting=d.value("time", "events"), **options)
    assert np.isnan(values).any() == bool(reasons)
    assert np.isnan(mean) == np.isnan(values).all()


def concordance(d):
    own = {"tau": d.pick(None, d.horizon()), "method": d.value("uno", "uno", "harrell")}
    options = d.options(*OF_AUC, *["censoring"] * (str(own["method"]) == "harrell"))
    result = sr.concordance(d.surv(), d.several(d.numbers), **own, **options)
    check(result.pairs(), d)
    follow(result, d)


def of_curves(d):
    use = d.pick(sr.d_calibration, partial(sr.concordance, method="antolini"))
    options = d.options(*OF_AUC, *PARTS if use is sr.d_calibration else ["censoring"])
    check(use(d.surv(), d.curves(), tau=d.pick(None, d.horizon()), **options), d)


def risk_groups(d):
    score, cuts = d.column(d.numbers()), d.value(None, None, "best", 0, [-1, 0.5])
    check(sr.risk_groups(d.surv(), score, d.horizons(), cuts=cuts, **d.options(*OF_AUC)), d)


def curve(d):
    score = d.numbers()
    roc = check(sr.roc(d.surv(), d.column(score), d.horizon(), **d.options(*PARTS)), d)
    if not isinstance(roc, sr.RocCurve):
        check(roc.at(score[0]), d)
        return
    assert not (np.diff(roc.sensitivity) > 1e-12).any()
    assert np.isnan(roc.auc) == np.isnan(roc.sensitivity).any()
    criterion = d.pick("sensitivity", "specificity", "cost_ratio")
    step = d.pick(
        lambda: roc.at(d.value(score[0], score, -np.inf, [np.inf, 0])),
        lambda: roc.cutoff(bootstrap=d.value(None, sr.Bootstrap(4))),
        lambda: roc.cutoff(**{criterion: d.value(0.9, 1, 1e-320)}, bootstrap=sr.Bootstrap(4)),
        lambda: roc.band(d.value(0.5, [1e-9, 1 - 1e-9])),
        lambda: roc.partial_auc(d.value((0, 1), (0.5, 0.5 + 1e-9))),
        roc.precision_recall,
    )
    check(step(), d)


def risks(d):
    surv, risk, options = d.surv(), d.risks(), d.options(*OF_AUC, *PARTS)
    brier = sr.brier(surv, risk, d.horizons(), **options)
    follow(d.pick(lambda: brier, brier.ipa, brier.null)(), d)
    shape = {"groups": d.value(1, 10), "span": d.value(None, 0.4, 1e-9)}
    calibration = check(sr.calibration(surv, risk, d.horizon(), **shape, **options), d)
    check(calibration.observed_expected, d)
    check(calibration.summary(), d)
    thresholds = d.value([0, 0.5], 0.3, [1 - 1e-16])
    benefit = check(sr.net_benefit(surv, risk, d.horizon(), thresholds=thresholds, **options), d)
    check(benefit.interventions_avoided(), d)
    if d.careless or len(set(benefit.score)) > 1:
        check(benefit.contrasts(), d)


def updating(d):
    surv, times, options = d.surv(), d.horizons(), d.options(*OF_AUC, *PARTS)
    both = {"old": d.column(d.probabilities()), "<b>\n": d.column(d.probabilities())}
    check(sr.reclassification(surv, both, times, cuts=d.value(None, [0.2, 0.5]), **options), d)
    check(sr.recalibrate(surv, both["old"], times, slope=d.value(True, False), **options), d)


def cox(d):
    covariates = d.pick(d.several(d.numbers), {"x": d.column(d.numbers()), "site": d.labels()})
    try:
        model = sr.CoxPH().fit(d.surv(), covariates, weights=d.pick(None, None, d.weights()))
    except sr.ConvergenceError:  # The fitter's own answer.
        return
    assert repr(model)
    assert np.isfinite(model.predict(d.value(None, covariates))).all()
    risk = model.predict(type=d.value("risk"), times=d.horizons())
    assert ((risk >= 0) & (risk <= 1)).all()


def diagnose(d):
    scores, groups = d.several(d.numbers), d.pick(None, d.labels())
    found = check(sr.diagnose(d.surv(), scores, d.horizons(), groups=groups, **d.options()), d)
    assert not any("nan" in finding.message.split() for finding in found.findings)


def scan(d):
    markers = d.pick(d.several(d.numbers), np.c_[d.numbers(), d.numbers(), d.numbers() * np.nan])
    found = check(sr.scan(d.surv(), markers, d.horizons(), **d.options()), d)
    assert not ((found.p_value < 0) | (found.p_value > found.q_value + 1e-12)).any()


def cross_validate(d):
    def by_row(train, surv, test):
        return np.arange(len(test))

    # Odd covariates often separate, which stops a Cox model.
    model = d.value(*[{"a": by_row, "b": by_row}] * 3, sr.CoxPH(), {"a": by_row, "b": sr.CoxPH()})
    own = {
        "cv": d.value(2, 3),
        "repeats": d.value(1, 2),
        "groups": d.pick(None, None, None, d.labels()),
    }
    x, options = d.value(np.c_[d.numbers(), d.numbers()]), d.options() | {"n_jobs": 1}
    for name in "folds", "by", "landmarks":
        options.pop(name, None)
    own["cause_specific"] = d.value(True)
    result = check(sr.cross_validate(model, x, d.surv(), d.horizons(), **own, **options), d)
    follow(result.out_of_fold, d)


def report(d):
    if d.rng.random() < 0.1:
        columns = {"t": d.time, "e": d.status, "<b>\n": d.numbers(), "p": d.probabilities()}
        frame = {name: d.column(values) for name, values in columns.items()}
        names = {"time": d.value("t"), "event": d.value("e"), "scores": d.value(["<b>\n", "p"])}
        codes = {"event_value": d.value(1), "censored_value": 0, "risks": d.value((), ["p"])}
        made = sr.evaluate(frame, **names, times=d.horizon(), **codes, **d.options())
        assert made.methods()
        made.save("report.html")


def scorer(d):
    class Model:
        def predict(self, x):
            return x[:, 0]

    score = sr.scorer(d.horizons(), metric=d.value("auc", "concordance"))
    with warnings.catch_warnings(record=True) as reasons:
        warnings.simplefilter("always", sr.UndefinedWarning)
        try:
            value = score(Model(), np.c_[d.numbers()], d.surv())
        except ValueError as error:
            if "is undefined" not in str(error):  # A scorer has no other way to give a note.
                raise
            return
    assert 0 <= value <= 1 or reasons


def agrees_with_brute_force(d):
    score, horizon = d.numbers().astype(float), np.sort(d.time)[d.size // 2]
    d.junk, d.late, ones = 0, False, np.ones(d.size)
    found = sr.auc(d.surv(), score, horizon).estimate.item()
    observed = score_groups.by_score(d.time, d.status, score, ones)
    expected = brute.auc(d.time, d.status, score, ones, observed, horizon)
    np.testing.assert_allclose(found, expected, atol=1e-10)


USES = [estimates, bare, concordance, of_curves, risk_groups, curve, risks, cox, diagnose, scan]
USES += [updating, cross_validate, report, scorer, agrees_with_brute_force]


@pytest.mark.parametrize("use", USES)
def test_odd_input(use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    answered, faults = 0, {}
    for seed in range(CASES):
        try:
            with clear_refusals():
                use(Draw(seed))
                answered += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if Path(f.filename).is_relative_to(PACKAGE)] or frames[1:]
            where = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
            faults.setdefault((where, type(error)), f"seed {seed}, {where}: {error!r:.150}")
    assert not faults, "\n".join(faults.values())
    assert answered > CASES / 2
