"""Sample sizes, against closed forms and against studies of the size that they give."""

import numpy as np
import pytest
from scipy import special, stats

import survroc as sr

Z = stats.norm.ppf(0.975)
NORMAL = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
RISKS = special.expit(-1.2 + 0.9 * NORMAL)


def needed(risks, name, width, censored=0):
    return sr.sample_size(risks, censored=censored, widths={name: width}).n.item()


@pytest.mark.parametrize("spread", [0, 0.3, 0.9])
def test_observed_over_expected_agrees_with_rileys_form(spread):
    risks = special.expit(-1.2 + spread * NORMAL)
    mean, se = risks.mean(), np.arcsinh(0.2 / 2) / Z
    riley = (1 - mean) / (mean * se**2)
    # Riley takes the expected risk as fixed. In a study it moves with the observed one.
    explained = risks.var() / (mean * (1 - mean))
    assert needed(risks, "observed_expected", 0.2) == pytest.approx(riley * (1 - explained), 0.02)


def test_the_auc_agrees_with_rileys_form():
    mean = RISKS.mean()
    c = (RISKS @ ((1 - RISKS).cumsum() - (1 - RISKS) / 2)) / (RISKS.sum() * (1 - RISKS).sum())
    n = np.arange(10, 5000)
    shape = 1 + (n / 2 - 1) * ((1 - c) / (2 - c) + c / (1 + c))
    se = np.sqrt(c * (1 - c) * shape / (n**2 * mean * (1 - mean)))
    assert needed(RISKS, "auc", 0.1) == pytest.approx(n[2 * Z * se <= 0.1][0], 0.08)


def test_studies_of_that_size_have_those_widths_and_events():
    widths = {"auc": 0.08, "observed_expected": 0.2, "intercept": 0.2, "slope": 0.4}
    plan, rng = sr.sample_size(RISKS, censored=0.3, widths=widths), np.random.default_rng(0)
    assert plan.measure.tolist() == list(widths)
    for (name, width), n, events in zip(widths.items(), plan.n, plan.events, strict=True):
        found = []
        for _ in range(25):
            risk = rng.choice(RISKS, n)
            event, leaving = rng.exponential(size=(2, n)) / -np.log([1 - risk, np.full(n, 0.7)])
            y = sr.Surv.right(np.minimum(event, leaving), event < leaving)
            result = (
                sr.auc(y, risk, 1) if name == "auc" else getattr(sr.calibration(y, risk, 1), name)
            )
            found.append([(result.upper - result.lower).item(), result.n_cases.item()])
        assert np.mean(found, axis=0) == pytest.approx([width, events], 0.05), name


@pytest.mark.parametrize(
    ("risks", "censored", "widths", "message"),
    [
        (RISKS * 100, 0, {"auc": 0.1}, "probability"),
        (RISKS, 20, {"auc": 0.1}, "is a share"),
        (RISKS, 0, 0.1, "must name measures"),
        (RISKS, 0, {"c": 0.1}, "observed_expected"),
        (RISKS, 0, {"auc": 10}, "below 1"),
        (RISKS, 0, {"slope": 1e-9}, "No study"),
        ([0.2, 0.2], 0, {"slope": 0.3}, "vary too little"),
        ([0, 0], 0, {"auc": 0.1}, "Check `risks`"),
    ],
)
def test_bad_input(risks, censored, widths, message):
    with pytest.raises(ValueError, match=message):
        sr.sample_size(risks, censored=censored, widths=widths)
