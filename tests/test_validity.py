"""A small, seeded version of the validity study, and checks of the truths that it rests on."""

from dataclasses import replace

import numpy as np
import pytest

import survroc as sr
from validity import design, measures, truth
from validity.__main__ import PAGE
from validity.population import Hazard, Population
from validity.simulation import Cell
from validity.study import run_study
from validity.tables import fill

REPLICATES = 200
# Three Monte Carlo errors below 95%.
LEAST_COVERAGE = 0.95 - 3 * np.sqrt(0.95 * 0.05 / REPLICATES)
UNCENSORED = Population((Hazard(60, 1.8, 0.7), Hazard(7, 0.2, 1.3)), dropout=Hazard(np.inf))


def share_outranked(cases, controls):
    return np.searchsorted(np.sort(controls), cases).mean() / len(controls)


def draw(population, size=400_000):
    return population.draw(size, np.random.default_rng(0))


def test_cumulative_truths_match_an_uncensored_sample():
    population = replace(UNCENSORED, competing=(Hazard(12, 0.3),))
    time, status, score, (blurred, _) = draw(population)
    case = (time <= 3) & (status == 1)
    risk = np.interp(score, truth.SCORES, truth.risk(population, 3))
    pairs = [
        (truth.auc(population, 3), share_outranked(score[case], score[~case])),
        (truth.auc(population, 3, "event_free"), share_outranked(score[case], score[time > 3])),
        (truth.blurred_auc(population, 3), share_outranked(blurred[case], blurred[~case])),
        (truth.sensitivity(population, 3, 0.5), np.mean(score[case] > 0.5)),
        (
            truth.roc_height(population, 3, 0.9),
            np.mean(score[case] > np.quantile(score[~case], 0.9)),
        ),
        (truth.brier(population, 3), np.mean((case - risk) ** 2)),
    ]
    np.testing.assert_allclose(*np.transpose(pairs), atol=0.004)


@pytest.mark.parametrize("rounding", ["none", "visits"])
def test_incident_and_concordance_truths_match_an_uncensored_sample(rounding):
    population = replace(UNCENSORED, rounding=rounding)
    time, _, score, _ = draw(population, 2_000_000)
    incident = share_outranked(score[np.abs(time - 3) < 0.1], score[time > 3])
    assert truth.incident_auc(population, 3) == pytest.approx(incident, abs=0.004)
    comparable = (time <= 3) & (time < np.roll(time, 1))
    concordant = np.mean((score > np.roll(score, 1))[comparable])
    assert truth.concordance(population, 3) == pytest.approx(concordant, abs=0.002)


@pytest.mark.parametrize(
    "cell",
    [*design.sound_cells(design.HEAVY, 300), *design.sound_cells(design.DEPENDENT_VISITS, 300)],
    ids=lambda cell: f"{cell.setting.name}: {cell.measure.__name__}",
)
def test_intervals_cover_and_estimates_are_unbiased(cell):
    for label, found in cell.run(REPLICATES).items():
        assert LEAST_COVERAGE <= found.rate < 1, label
        assert np.isnan(found.bias) or abs(found.bias) < 4 * found.bias_error, label


@pytest.mark.parametrize(("window", "size"), design.DEFAULT_WINDOWS, ids=str)
def test_default_bandwidth_covers_from_early_to_late(window, size):
    decaying = next(each for each in design.SHAPES if each.name == "Decaying, light")
    found = Cell(decaying, size, window).run(REPLICATES)
    del found["2%"]  # A known miss, which docs/validity.md reports.
    assert np.mean([each.rate for each in found.values()]) >= 0.92
    assert min(each.rate for each in found.values()) >= 0.92 - 3 * np.sqrt(0.92 * 0.08 / REPLICATES)


def test_marginal_weights_fail_under_dependent_censoring_and_diagnose_says_so():
    found = Cell(design.IGNORED, 800, measures.diagnosed).run(100)
    assert found["AUC"].bias > 0.015
    assert found["censoring_depends_on_score"].rate >= 0.9


def test_lost_positivity_is_noted():
    found = Cell(design.NO_POSITIVITY, 300, measures.diagnosed).run(50)
    assert min(found["note"].rate, found["positivity"].rate) >= 0.9


def test_squared_case_weights_are_biased():
    found = design.SQUARED.run(REPLICATES)["AUC"]
    assert found.bias < -5 * found.bias_error


def default_bandwidth(time, kernel="epanechnikov"):
    surv = sr.Surv.right(time, np.ones(len(time), bool))
    return sr.auc(surv, -time, time.min(), cases=sr.Incident(kernel=kernel)).bandwidth


@pytest.mark.parametrize("unit", [1e-200, 1, 365.25, 1e200])
def test_default_bandwidth_follows_its_formula_in_any_unit(unit):
    # Of the squares of 1 to 1,000, the first 501 lie closest together.
    expected = 2.214 * 0.6 * (501**2 - 1) / 10
    assert default_bandwidth(unit * np.arange(1.0, 1001) ** 2) == pytest.approx(unit * expected)


@pytest.mark.parametrize("kernel", ["epanechnikov", "triangular", "uniform"])
def test_default_window_reaches_the_nearest_visit_and_no_other(kernel):
    assert 0.5 < default_bandwidth(np.arange(1.0, 6).repeat(2000), kernel) < 1


def test_default_bandwidth_looks_past_a_time_that_holds_most_events():
    time = np.append(np.ones(899), np.arange(1.0, 102))
    assert default_bandwidth(time) == pytest.approx(2.214 * 0.6 * 51 / 10)


def test_the_study_rewrites_every_table_of_the_page_and_nothing_else():
    page = PAGE.read_text("utf-8")
    filled = fill(page, run_study(replicates=2, jobs=1))
    for old, new in zip(page.split("<!-- end -->"), filled.split("<!-- end -->"), strict=True):
        (old_prose, _, old_table), (new_prose, _, new_table) = (
            each.partition("-->") for each in (old, new)
        )
        assert new_prose == old_prose
        assert new_table != old_table or not old_table
