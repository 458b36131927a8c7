"""A small, seeded version of the validity study, and checks of the truths that it rests on."""

from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
import pytest

from validity import censoring, designs, incident, page, split_groups, truth
from validity.parts import RESULTS, find_parts, run, save
from validity.population import Hazard, Population
from validity.settings import CENSORING, DEPENDENT
from validity.simulation import Row, simulate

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
    risk, scrambled = truth.risk_of(population, 3, score), truth.scrambled(score)
    accuracy = truth.accuracy(population, 3, 0.5)
    pairs = [
        (truth.auc(population, 3), share_outranked(score[case], score[~case])),
        (truth.auc(population, 3, "event_free"), share_outranked(score[case], score[time > 3])),
        (truth.blurred_auc(population, 3), share_outranked(blurred[case], blurred[~case])),
        (accuracy["sensitivity"], np.mean(score[case] > 0.5)),
        (accuracy["specificity"], np.mean(score[~case] <= 0.5)),
        (accuracy["ppv"], np.mean(case[score > 0.5])),
        (accuracy["npv"], np.mean(~case[score <= 0.5])),
        (truth.net_benefit(population, 3, 0.2), np.mean((risk > 0.2) * np.where(case, 1, -0.25))),
        (truth.scrambled_auc(population, 3), share_outranked(scrambled[case], scrambled[~case])),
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


def test_the_truth_of_a_changing_marker_matches_an_uncensored_sample():
    population = Population((Hazard(8, 1),), dropout=Hazard(np.inf))
    visits = population.draw_visits(400_000, 5, np.random.default_rng(0))
    marker, case = visits.marker[visits.year == 2], visits.time[visits.year == 2] <= 4
    mass, lasting = truth.yearly_marker(population, 2)
    true = truth.area(mass * (1 - lasting), mass * lasting)
    assert true == pytest.approx(share_outranked(marker[case], marker[~case]), abs=0.003)
    assert mass.sum() == pytest.approx(len(marker) / 400_000, abs=0.003)


def figures(trial, subjects, statistic):
    rows = simulate(trial, "Test", subjects, REPLICATES)
    return {(row.method, row.measure): row for row in rows if row.statistic == statistic}


@pytest.mark.parametrize("setting", ["Low scores leave", "High, then low scores leave"])
def test_the_default_is_unbiased_where_kaplan_meier_is_not(setting):
    bias = figures(partial(censoring.auc, CENSORING[setting], False), 2000, "bias")
    assert abs(bias["ByScore", "AUC"].value) < 0.005
    assert abs(bias["KaplanMeier", "AUC"].value) > 0.025


@pytest.mark.parametrize(
    ("trial", "subjects"),
    [
        (partial(incident.trial, incident.SHAPES["Steep early, light"], ("epanechnikov",)), 800),
        (partial(designs.within, 3), 300),
        (partial(designs.delayed_entry, DEPENDENT), 300),
        (partial(split_groups.entering, *split_groups.ENTRY["High scores enter much later"]), 8000),
    ],
    ids=["incident", "within", "delayed entry", "entry on the score"],
)
def test_intervals_cover(trial, subjects):
    for label, row in figures(trial, subjects, "coverage").items():
        assert row.value >= LEAST_COVERAGE or row.method == "KaplanMeier", label


def test_the_page_shows_the_results(tmp_path):
    results, text = pl.read_csv(RESULTS, infer_schema_length=None), page.PAGE.read_text("utf-8")
    assert page.fill(text, results) == text
    page.draw(results, tmp_path / "figure.png")
    assert (tmp_path / "figure.png").stat().st_size > 10_000


@pytest.mark.parametrize("part", find_parts())
def test_every_part_runs_and_labels_each_row_once(part):
    labels = [row[:5] for row in run(part, 0)]
    assert len(set(labels)) == len(labels) > 0


def test_a_part_replaces_its_own_rows_and_no_others(tmp_path):
    path = tmp_path / "results.csv"
    for part, value in ("b", 1), ("a", 2), ("b", 0.123456):
        save(part, [Row("1, 2", 300, "", "AUC", "bias", value, 0, 10)], path)
    assert pl.read_csv(path)["part", "value"].rows() == [("a", 2), ("b", 0.1235)]
