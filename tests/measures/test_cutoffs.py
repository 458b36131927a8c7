"""Chosen thresholds, and precision and recall."""

import numpy as np
import pytest

import survroc as sr
from survroc._inference import bootstrap
from tests.reference import brute
from tests.reference.samples import assert_close, draw

# Each rule ranks a threshold by its sensitivity, its specificity and the cases' share.
RULES = {
    "youden": ({}, lambda se, sp, p: se + sp),
    "sensitivity": ({"sensitivity": 0.8}, lambda se, sp, p: sp - 2 * (se < 0.8 - 1e-12)),
    "all cases": ({"sensitivity": 1}, lambda se, sp, p: sp - 2 * (se < 1 - 1e-12)),
    "specificity": ({"specificity": 0.7}, lambda se, sp, p: se - 2 * (sp < 0.7 - 1e-12)),
    "dear misses": ({"cost_ratio": 4}, lambda se, sp, p: 4 * p * se + (1 - p) * sp),
    "cheap misses": ({"cost_ratio": 0.3}, lambda se, sp, p: 0.3 * p * se + (1 - p) * sp),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("tied", [False, True])
def test_each_rule_finds_its_best_threshold_and_none_beats_it_on_both_counts(rule, tied):
    arguments, merit = RULES[rule]
    for seed in range(10):
        s = draw(80, seed, tied=tied, competing=seed % 2)
        G = brute.kaplan_meier(s.time, s.status, s.weight)
        thresholds, se, sp = brute.roc(s.time, s.status, s.a, s.weight, G, 3)
        merits = merit(se, sp, brute.event_share(s.time, s.status, s.weight, G, 3))
        curve = sr.roc(s.surv, s.a, 3, weights=s.weight, censoring=sr.KaplanMeier())
        chosen = curve.cutoff(**arguments, bootstrap=None)
        place = thresholds.tolist().index(chosen.threshold)
        assert_close([chosen.sensitivity, chosen.specificity], [se[place], sp[place]])
        assert_close(merits[place], merits.max())
        gains = np.array([se - se[place], sp - sp[place]])
        assert not ((gains.min(axis=0) > -1e-12) & (gains.max(axis=0) > 1e-12)).any()


def test_a_cutoff_chosen_on_noise_flatters_itself_and_the_correction_helps():
    apparent, corrected = [], []
    for seed in range(12):
        s = draw(150, seed)
        chosen = sr.roc(s.surv, s.age, 4).cutoff(bootstrap=sr.Bootstrap(50))
        apparent.append(chosen.sensitivity + chosen.specificity - 1)
        corrected.append(chosen.sensitivity_corrected + chosen.specificity_corrected - 1)
        assert chosen.threshold_lower < chosen.threshold_upper
    assert (np.array(corrected) < apparent).all()
    assert np.mean(apparent) > 0.08
    assert abs(np.mean(corrected)) < 0.7 * np.mean(apparent)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sensitivity": 0.9, "specificity": 0.9}, "one criterion"),
        ({"sensitivity": 90}, "`sensitivity` must be above 0 and at most 1"),
        ({"cost_ratio": -1}, "`cost_ratio` must be above 0"),
        ({"method": "closest"}, "`method` must be one of 'youden'"),
    ],
)
def test_refused_rules(arguments, message):
    s = draw(50)
    with pytest.raises(ValueError, match=message):
        sr.roc(s.surv, s.a, 3).cutoff(**arguments)


def test_folds_share_no_thresholds():
    s = draw(80)
    curve = sr.roc(s.surv, s.a, 3, folds=s.site)
    for ask in (lambda: curve.at(0.5), curve.cutoff, curve.precision_recall):
        with pytest.raises(ValueError, match="share no thresholds"):
            ask()


def test_the_area_of_the_precision_recall_curve():
    s = draw(100, tied=True, competing=True)
    curve = sr.roc(s.surv, s.a, 3).precision_recall()
    assert_close(curve.area.estimate, np.nansum(-np.diff(curve.recall) * curve.precision[:-1]))


def test_precision_and_recall_count_all_non_cases_whoever_the_controls_are():
    s = draw(100, competing=True)
    free, everyone = (sr.roc(s.surv, s.a, 3, controls=c) for c in ("event_free", "non_cases"))
    assert_close(free.ppv, everyone.ppv)
    free, everyone = free.precision_recall().area, everyone.precision_recall().area
    assert_close([free.estimate, free.se], [everyone.estimate, everyone.se])


def test_a_cutoff_counts_its_undefined_replicates():
    s = draw(40)
    curve = sr.roc(s.surv, s.a, s.time[s.status == 1].min(), inference=sr.Bootstrap(50))
    lost = next(part for part in curve.note.split("; ") if "replicates undefined" in part)
    assert lost in sr.roc(s.surv, s.a, curve.time).cutoff(bootstrap=sr.Bootstrap(50)).note


@pytest.mark.parametrize(
    ("rule", "design"),
    [
        ({}, {}),
        ({"sensitivity": 0.9}, {"controls": "event_free"}),
        ({"cost_ratio": 2}, {"cluster": np.arange(3000) // 5, "weights": np.arange(3000) % 3}),
    ],
)
def test_bundles_give_what_resampling_every_subject_does(rule, design, monkeypatch):
    s = draw(3000, competing=True)
    curve = sr.roc(s.surv, s.a, 3, **design)
    exact = curve.cutoff(**rule, bootstrap=sr.Bootstrap(400))
    monkeypatch.setattr(bootstrap, "BUNDLED_FROM", 0)
    bundled = curve.cutoff(**rule, bootstrap=sr.Bootstrap(400))
    assert bundled.threshold == exact.threshold
    width = exact.threshold_upper - exact.threshold_lower
    for name in ("threshold_lower", "threshold_upper"):
        assert (
            abs(bundled[name] - exact[name]) < width / 3
        )  # Those of two seeds differ by a tenth or two.
    for name in ("sensitivity", "specificity", "ppv", "npv"):
        gap = bundled[f"{name}_corrected"] - exact[f"{name}_corrected"]
        assert abs(gap) < 0.25 * exact[f"{name}_se"]


@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_infinite_scores_are_merely_the_lowest_and_the_highest(kind):
    s = draw(120)
    finite = s.a.clip(0.3, 0.7)
    infinite = np.select([finite == 0.3, finite == 0.7], [-np.inf, np.inf], finite).astype(kind)
    plain, curve = (sr.roc(s.surv, score, 3) for score in (finite, infinite))
    assert (np.diff(curve.thresholds) > 0).all()
    table = curve.at(curve.thresholds)
    for name in ("sensitivity", "specificity", "ppv", "npv"):
        assert_close(getattr(curve, name), getattr(plain, name))
        assert_close(table[name], getattr(plain, name))
        assert_close(table[f"{name}_se"], plain.at(plain.thresholds)[f"{name}_se"])
    for rule in ({}, {"sensitivity": 1}, {"sensitivity": plain.sensitivity[1]}):
        ours, theirs = (each.cutoff(**rule, bootstrap=sr.Bootstrap(9)) for each in (curve, plain))
        assert_close(ours.specificity_corrected, theirs.specificity_corrected)
