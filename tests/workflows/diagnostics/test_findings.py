"""Each finding appears in cohorts that have its fault, and seldom in those that do not."""

import re
from collections import Counter

import numpy as np
import pytest

import survroc as sr
from survroc._base.messages import Voice

TIMES = [0.25, 0.5, 1.0]
DEPENDS = "censoring_depends_on_score"
MARGINAL = sr.KaplanMeier()


def simulate(seed, n=800, effect=0.0, rate=0.5):
    """Censoring has hazard `rate` × exp(`effect` × score), and follow-up ends at 2."""
    rng = np.random.default_rng(seed)
    score = rng.normal(size=n)
    return observe(rng, score, rate * np.exp(effect * score)), score


def observe(rng, score, hazard):
    event = rng.exponential(np.exp(-score))
    censoring = np.minimum(rng.exponential(size=len(score)) / hazard, 2)
    return sr.Surv.right(np.minimum(event, censoring), event <= censoring)


def by_code(result):
    return {finding.code: finding for finding in result.findings}


def rates(cohorts, censoring=None, cases=None, **design):
    counts = Counter()
    for seed in range(cohorts):
        y, score = simulate(seed, **design)
        codes = by_code(sr.diagnose(y, score, TIMES, censoring=censoring, cases=cases))
        counts.update([*codes, "any"] if codes else [])
    return Counter({code: count / cohorts for code, count in counts.items()})


@pytest.mark.parametrize(("n", "effect"), [(200, 0), (800, 0), (800, 0.6)])
def test_sound_cohorts_seldom_yield_a_finding(n, effect):
    assert rates(60, n=n, effect=effect)["any"] <= 0.05


@pytest.mark.parametrize("effect", [0.4, 1.0])
def test_positivity_is_found_where_two_scores_truly_leave_many_unfollowed(effect):
    rng = np.random.default_rng(0)
    own, first, second = rng.normal(size=(3, 3000))
    hazard = 0.5 * np.exp(effect * (first + second))
    scores = {"own": own, "first": first, "second": second}
    found = by_code(sr.diagnose(observe(rng, own, hazard), scores, 1))
    assert ("positivity" in found) == (np.mean(np.exp(-hazard) < 0.05) >= 0.02)


@pytest.mark.parametrize("effect", [0.6, -0.6])
def test_marginal_weights_are_told_of_dependent_censoring(effect):
    assert rates(20, MARGINAL, effect=effect)[DEPENDS] >= 0.9


def test_dependence_on_the_score_is_a_finding_only_where_the_weights_miss_it():
    y, score = simulate(0, 3000, effect=0.6, rate=1)
    found = by_code(sr.diagnose(y, score, TIMES, censoring=MARGINAL))[DEPENDS]
    assert (found.score, found.time, found.serious) == ("score", None, True)
    assert "`ByScore()`" in str(found)
    default = sr.diagnose(y, score, [0.25, 0.5])
    assert default.findings == ()
    assert {*default.dependence.verdict, *default.weighting.verdict} == {"allowed_for"}


def test_dependence_without_a_trend_is_found_by_what_it_does_to_the_auc():
    rng = np.random.default_rng(0)
    score = rng.normal(size=3000)
    leaves_at_once = (np.abs(score) > 0.8) & (rng.random(3000) < 0.6)
    y = observe(rng, score, np.where(leaves_at_once, 1e6, 0.2))
    result = sr.diagnose(y, score, 1, censoring=MARGINAL)
    assert result.dependence.verdict.item() == result.weighting.verdict.item() == DEPENDS
    assert by_code(result)[DEPENDS].serious


def test_dependence_on_another_score_is_found_until_the_model_includes_it():
    rng = np.random.default_rng(0)
    gene, stage = rng.normal(size=(2, 3000))
    y = observe(rng, gene + stage, 0.7 * np.exp(0.6 * stage))
    scores = {"gene": gene, "stage": stage}
    assert sr.diagnose(y, scores, 0.5).findings == ()  # The default splits the gene's groups.
    models = sr.ByScore()._alone(), sr.CoxCensoring()
    result, cox = (sr.diagnose(y, scores, 0.5, censoring=m) for m in models)
    (found,) = result.findings
    assert (found.code, found.score) == (DEPENDS, "gene")
    assert "depends on 'stage'" in found.message
    assert result.other_scores.adjusted.item() == pytest.approx(cox.weighting.auc[0])
    assert cox.findings == ()


@pytest.mark.parametrize("n", [300, 2000])
def test_what_a_split_leaves_of_another_score_is_allowed_for(n):
    verdicts = Counter()
    for seed in range(15):
        rng = np.random.default_rng(seed)
        gene, stage = rng.normal(size=(2, n))
        y = observe(rng, gene, np.exp(0.6 * stage))
        result = sr.diagnose(y, {"gene": gene, "stage": stage}, 0.6)
        assert DEPENDS not in by_code(result)
        verdicts.update(result.other_scores.verdict)
    assert verdicts["allowed_for"] >= 3


@pytest.mark.parametrize("split_by", ["stage", "covariate"])
def test_a_split_by_something_else_excuses_no_other_score(split_by):
    # The old leave before the horizon and the young just after it, so over all follow-up the
    # default finds no dependence on age.
    rng, n = np.random.default_rng(0), 3000
    gene, stage, age = rng.normal(size=(3, n))
    y = observe(rng, gene + age, 0.5 * np.exp(0.6 * stage))
    leaves = np.where(rng.random(n) < 0.1, np.where(age > 0, 0.02, 0.11), np.inf)
    y = sr.Surv.right(np.minimum(y.time, leaves), y.event & (y.time < leaves))
    scores, model = {"gene": gene, "age": age, "stage": stage}, sr.ByScore()
    if split_by == "covariate":
        model = sr.ByScore(covariates=scores.pop("stage"))
    result = sr.diagnose(y, scores, 0.1, censoring=model)
    assert "split" in result.definitions.censoring
    (found,) = [each for each in result.findings if each.score == "gene"]
    assert "depends on 'age'" in found.message


def test_a_close_copy_of_the_score_is_no_other_score():
    y, score = simulate(0, 20_000, effect=0.6)
    noise = np.random.default_rng(1).normal(size=20_000)
    scores = {"risk": score, "ratio": np.exp(score), "rounded": (score + noise / 50).round(1)}
    assert sr.diagnose(y, scores, 0.5).findings == ()


def enrolled(seed, n, years_too_late):
    """Ten years of enrolment, which is the score, and a study that closes on one date."""
    rng = np.random.default_rng(seed)
    date = 10 * rng.random(n)
    event, follow_up = rng.exponential(8 * np.exp(0.75 - 0.15 * date)), 15 - years_too_late - date
    return sr.Surv.right(np.minimum(event, follow_up), event <= follow_up), date.astype(int)


@pytest.mark.parametrize(("n", "years_too_late"), [(300, 3), (2000, 2)])
def test_the_year_of_enrolment_loses_positivity(n, years_too_late):
    y, year = enrolled(0, n, years_too_late)
    result = sr.diagnose(y, {"year": year}, [1.9, 5])
    (found,) = [each for each in result.findings if each.code == "positivity"]
    assert (found.score, found.times, found.serious) == ("year", (5,), True)
    assert "passed to subjects with other scores" in sr.auc(y, year, 5).note.item()


@pytest.mark.parametrize(("n", "strata"), [(100, 1), (300, 1), (2000, 1), (2000, 40)])
def test_groups_that_run_low_by_chance_seldom_count_as_lost_positivity(n, strata):
    model = sr.ByScore(np.arange(n) % strata)
    notes = [sr.auc(*simulate(seed, n, rate=1.5), 1, censoring=model).note for seed in range(100)]
    assert sum("other scores" in note.item() for note in notes) <= 3


def test_dependence_that_the_model_explains_is_no_finding():
    rng = np.random.default_rng(0)
    site = rng.integers(2, size=2000)
    score = site + rng.normal(size=2000) - 0.5
    y = observe(rng, score, np.where(site, 1.0, 0.2))

    def found(score, model):
        return DEPENDS in by_code(sr.diagnose(y, score, TIMES, censoring=model))

    assert found(score, MARGINAL)
    assert found(score, sr.KaplanMeier(rng.integers(2, size=2000)))
    assert not found(score, sr.KaplanMeier(site))
    assert not found(score, sr.CoxCensoring(site, include_scores=False))
    assert not found(site, sr.KaplanMeier(site))


def test_dependence_is_found_when_only_high_scores_are_censored():
    rng = np.random.default_rng(0)
    score = rng.integers(2, size=400)
    found = by_code(
        sr.diagnose(observe(rng, score, np.where(score, 1, 1e-9)), score, 0.5, censoring=MARGINAL)
    )
    assert "nan" not in found[DEPENDS].message


def test_misfit_by_site_is_found_until_the_model_has_strata():
    rng = np.random.default_rng(0)
    score, site = rng.normal(size=800), rng.choice(["north", "south", "west"], 800)
    y = observe(rng, score, np.where(site == "west", 1.5, 0.2))
    (found,) = sr.diagnose(y, score, TIMES, groups={"site": site}).findings
    assert (found.code, found.score) == ("censoring_misfit", None)
    assert "'site'" in found.message
    assert "'west'" in found.message
    assert sr.diagnose(y, score, TIMES, groups=site, censoring=sr.KaplanMeier(site)).findings == ()


def test_misfit_is_found_where_censoring_bends_with_the_score():
    rng = np.random.default_rng(0)
    score = rng.normal(size=2000)
    y = observe(rng, score, np.where(np.abs(score) > 0.8, 1.5, 0.2))
    found = by_code(sr.diagnose(y, score, TIMES, censoring=sr.CoxCensoring()))
    assert found["censoring_misfit"].score == "score"


def test_a_group_that_is_wholly_censored_is_a_misfit():
    y, score = simulate(0)
    closed = np.arange(800) < 60
    y = sr.Surv.right(np.where(closed, 0.01, y.time), y.event & ~closed)
    assert by_code(sr.diagnose(y, score, 0.5, groups=closed))["censoring_misfit"].serious


def test_groups_that_have_no_controls_by_chance_are_no_misfit():
    results = [sr.diagnose(*simulate(seed, rate=3.5), 1) for seed in range(100)]
    assert sum("censoring_misfit" in by_code(result) for result in results) <= 5


@pytest.mark.parametrize(("place", "moves_auc"), [(3.0, True), (-0.25, False)])
def test_one_heavy_subject_is_found_and_only_the_table_says_who(place, moves_auc):
    y, score = simulate(0)
    row = np.flatnonzero(y.time > 1)[-1]
    score[row], weights = place, np.where(np.arange(800) == row, 50, 1)
    result = sr.diagnose(y, score, 1, weights=weights)
    found, own = by_code(result), result.influence.row == row
    assert {"influential_subject", "large_weights"} <= set(found)
    assert result.influence.role[own].item() == "control"
    assert (abs(result.influence.auc_shift[own].item()) > 0.05) == moves_auc
    assert not any(re.search(rf"\b{row}\b", str(each)) for each in result.findings)


def test_a_finding_at_many_horizons_is_one_finding():
    y, score = simulate(0)
    early = np.sort(y.time[y.event])[:14]
    result = sr.diagnose(y, score, [*early, 0.5])
    (found,) = [each for each in result.findings if each.code == "few_cases"]
    assert "14 horizons" in found.message
    assert (found.score, found.time, found.serious) == (None, None, True)
    alone = by_code(sr.diagnose(y, score, [early[-1], 0.5]))["few_cases"]
    assert (alone.time, alone.serious) == (early[-1], False)


def test_undefined_horizons_are_findings_and_spare_the_others():
    result = sr.diagnose(*simulate(0), [0, 0.5, 3])
    found = {each.code: (each.time, each.serious) for each in result.findings}
    assert found == {"few_cases": (0, True), "few_controls": (3, True)}
    assert set(result.influence.time) == set(result.dependence.time) == {0.5}


def test_positivity_is_a_finding_and_in_the_note_of_the_auc():
    y, score = simulate(0, effect=1.5, rate=1)
    model = sr.CoxCensoring()
    assert by_code(sr.diagnose(y, score, 1, censoring=model))["positivity"].serious
    assert "positivity" in sr.auc(y, score, 1, censoring=model).note.item()


def test_a_survival_probability_as_score_is_reversed():
    y = sr.Surv.right([2, 3, 5, 6, 8, 9, 11, 13, 14, 16], [1, 0, 1, 0, 0, 1, 1, 0, 1, 0])
    score = np.array([0.1, 0.65, 0.7, 0.45, 0.8, 0.2, 0.55, 0.4, 0.85, 0.6])
    assert (
        "0.228" in by_code(sr.diagnose(y, score, 10, censoring=MARGINAL))["reversed_score"].message
    )
    assert "reversed_score" not in by_code(sr.diagnose(y, 1 - score, 10))


def test_a_weak_reversed_score_is_found_in_a_large_cohort():
    y, score = simulate(0, 3000)
    weak = -score + 5 * np.random.default_rng(1).normal(size=3000)
    assert sr.auc(y, weak, 0.5).estimate.item() > 0.4
    assert list(by_code(sr.diagnose(y, weak, 0.5))) == ["reversed_score"]


def test_one_unlucky_early_case_does_not_reverse_a_score():
    y, score = simulate(0)
    first = np.where(y.event, y.time, np.inf).argmin()
    score[first] = -3
    assert "reversed_score" not in by_code(sr.diagnose(y, score, [y.time[first], 0.5]))


def test_a_window_that_spans_a_change_in_the_auc_is_sensitive():
    # The score acts until time 0.5, and not after.
    rng = np.random.default_rng(0)
    score, exposure = rng.normal(size=1500), rng.exponential(size=1500)
    early = 0.35 * np.exp(1.5 * score)
    time = np.where(exposure < early, 0.5 * exposure / early, 0.5 + (exposure - early) / 0.7)
    y = sr.Surv.right(time, np.ones(1500))
    assert list(by_code(sr.diagnose(y, score, 0.8, cases=sr.Incident(0.8)))) == [
        "bandwidth_sensitive"
    ]
    assert sr.diagnose(y, score, 0.8, cases=sr.Incident(0.15)).findings == ()


def test_a_modest_window_on_a_smooth_auc_is_seldom_sensitive():
    assert rates(40, cases=sr.Incident(0.2))["bandwidth_sensitive"] <= 0.05


def test_the_tails_of_a_gaussian_window_are_not_large_weights():
    y, score = simulate(0)
    note = sr.auc(y, score, 1.5, cases=sr.Incident(0.02, "gaussian")).note.item()
    assert "few cases" in note
    assert "large weights" not in note


@pytest.mark.parametrize("cases", [1, 2, 3])
def test_one_or_two_cases_cannot_reverse_a_score(cases):
    y = sr.Surv.right(np.arange(1, 51), np.ones(50))
    assert ("reversed_score" in by_code(sr.diagnose(y, y.time, cases))) == (cases == 3)


def test_folds_that_are_too_small_are_serious():
    y, score = simulate(0, 200)
    rows, is_case = np.arange(200), y.event & (y.time <= 0.5)
    for folds, detail in ((rows, "no fold"), (is_case, "no fold"), (rows % 70, "to a fold")):
        found = by_code(sr.diagnose(y, score, 0.5, folds=folds))["few_cases"]
        assert found.serious
        assert detail in found.message
    assert "few_cases" not in by_code(sr.diagnose(y, score, 0.5, folds=rows % 5))


def troubled(seed):
    """A small cohort with a random mix of faults, and random options."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([40, 150, 600]))
    (a, b), site = rng.normal(size=(2, n)), rng.integers(3, size=n)
    effects = rng.choice([0, 0.8, -0.8], 3)
    y = observe(rng, a + b / 2, 0.7 * np.exp(effects @ [a, b, site - 1]))
    options = {
        "censoring": rng.choice([sr.ByScore(), MARGINAL, sr.KaplanMeier(site)]),
        "cases": rng.choice([None, sr.Incident()]),
        "cluster": np.arange(n) // 2 + 70_000 if rng.random() < 0.3 else None,
    }
    return sr.diagnose(y, {"a": a, "b": b}, [0.1, 0.5, 1.5], groups=site, **options)


@pytest.mark.parametrize("seed", range(40))
def test_no_table_contradicts_the_findings(seed):
    result = troubled(seed)
    names = "horizons influence censoring_fit dependence other_scores weighting bandwidths"
    tables = filter(None, (getattr(result, name) for name in names.split()))
    verdicts = {code for table in tables for each in table.verdict for code in each.split(", ")}
    faults = verdicts - {"passed", "negligible", "allowed_for", "not_tested"}
    assert faults == {each.code for each in result.findings} - {"reversed_score"}
    for table in result.weighting, result.dependence:
        assert not ((table.lower > 0) | (table.upper < 0))[table.verdict == "passed"].any()


class Page(Voice):
    templates = {"reverse_score": "Turn it round."}  # noqa: RUF012

    def horizons(self, times):
        return f"{' and '.join(f'{time:g}' for time in times)} years"

    def rows(self, rows):
        raise AssertionError("A finding named rows.")


def test_another_voice_words_a_finding_from_its_fields():
    y, score = simulate(0)
    (found,) = sr.diagnose(y, {"{x}": -score}, [0.5, 1]).findings
    assert found.message.code == found.code
    said = Page().say(found.message)
    assert said.startswith("'{x}' ranks controls above cases at 0.5 and 1 years (")
    assert said.endswith("). Turn it round.")
    for seed in range(10):
        assert not any("700" in Page().say(each.message) for each in troubled(seed).findings)
