"""Risk sets beside a table of who is at risk, and a stack of Cox models beside each alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from survroc._data.factor import Factor, Strata
from survroc._hazards import risk_sets
from survroc._hazards.cox_fit import CoxFit, Likelihood, maximise
from survroc._hazards.risk_sets import RiskSets


def follow_up(seed, n=40):
    rng = np.random.default_rng(seed)
    time, code = rng.integers(0, 8, n) * 1.0, rng.integers(0, 3, n)
    order = np.lexsort(((code - 1) % 3, time))
    time, code = time[order], code[order]
    entry = np.floor(time * rng.uniform(-1, 1, n)).clip(0) if seed % 2 else None
    site = rng.integers(0, 1 + seed % 3, n)
    return time, code, rng.integers(0, 4, n) / 2, site, entry


@pytest.mark.parametrize("efron", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_sums_are_those_of_a_table_of_who_is_at_risk(seed, efron):
    time, code, weight, site, entry = follow_up(seed)
    sets = RiskSets(time, code, weight, Strata(40, Factor.of_codes(site, 3)), entry)
    assert sorted(sets.failures) == np.flatnonzero((code > 0) & (weight > 0)).tolist()
    table = []
    for row in sets.failures:
        tie = (site == site[row]) & (time == time[row]) & (code == code[row]) & (weight > 0)
        share = 1.0 * ((site == site[row]) & (np.arange(40) >= tie.argmax()))
        if entry is not None:
            share *= (entry < time[row]) | (entry == 0)
        table.append(share - efron * tie * tie[:row].sum() / tie.sum())
    rng, table = np.random.default_rng(0), np.array(table)
    subjects, failures = rng.normal(size=(2, 3, 40)), rng.normal(size=(2, len(table)))
    assert_allclose(sets.at_risk(subjects, efron=efron), subjects @ table.T, atol=1e-12)
    assert_allclose(sets.exposure(failures, efron=efron), failures @ table, atol=1e-12)


def test_compiled_sums_equal_numpys(monkeypatch):
    time, code, weight, site, entry = follow_up(5)
    sets = RiskSets(time, code, weight, Strata(40, Factor.of_codes(site, 3)), entry)
    values = np.random.default_rng(0).normal(size=(3, 40))
    plain = sets.at_risk(values)
    monkeypatch.setattr(risk_sets, "_COMPILED_FROM", 0)
    assert_array_equal(sets.at_risk(values), plain)


def test_each_model_of_a_stack_ends_where_it_does_alone():
    time, code, weight, _, entry = follow_up(1)
    sets = RiskSets(time, code == 1, weight, entry=entry)
    x = np.random.default_rng(2).normal(size=(5, 40, 2))
    x[3, :, 1] = code == 0
    with np.errstate(all="ignore"):
        stops = list(maximise(Likelihood(sets, x, np.zeros((5, 2)))))
    assert sorted(np.concatenate([stop.models for stop in stops])) == list(range(5))
    for stop in stops:
        for k, model in enumerate(stop.models):
            alone = CoxFit(sets, x[model], ["a", "b"])
            assert stop.infinite[k].tolist() == [False, model == 3]
            assert alone.separated == ["b"] * int(model == 3)
            assert stop.at.value[k] == pytest.approx(alone.optimum.value)
            assert stop.at.beta[k, 0] == pytest.approx(alone.optimum.beta[0] / alone.scale[0])
