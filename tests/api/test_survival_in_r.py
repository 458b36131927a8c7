"""Frozen values from R's survival package: concordance and coxph."""

import numpy as np
import pytest

import survroc as sr
from tests.reference import cohorts
from tests.reference.samples import assert_close, outcome

FROZEN = cohorts.frozen()


def entries(kind):
    return pytest.mark.parametrize("entry", FROZEN[kind].values(), ids=FROZEN[kind])


def read(entry):
    data = cohorts.load(entry["cohort"])
    weights = data["weight"] if entry["weighted"] else None
    return data, outcome(data["time"], data["status"]), weights


def concordance(entry, **options):
    data, surv, weights = read(entry)
    score, tau, method = data[entry["score"]], entry["tau"], entry["method"]
    return sr.concordance(surv, score, tau=tau, method=method, weights=weights, **options)


@entries("concordance")
def test_concordance(entry):
    marginal = sr.KaplanMeier() if entry["method"] == "uno" else None
    assert_close(concordance(entry, censoring=marginal).estimate, entry["estimate"], 1e-12)


@entries("concordance")
def test_its_variance_holds_g_fixed_and_divides_by_n(entry):
    _, surv, weights = read(entry)
    fixed = sr.KaplanMeier().fitted_on(surv, weights=weights) if entry["method"] == "uno" else None
    variance = concordance(entry, censoring=fixed).se ** 2
    assert_close(variance * (1 - 1 / len(surv)) / entry["variance"], 1)


@entries("coxph")
def test_coxph(entry):
    data, surv, weights = read(entry)
    X = {name: data[name] for name in entry["covariates"]}
    model = sr.CoxPH().fit(surv, X, weights=weights)
    assert [name.replace("[", "").rstrip("]") for name in model.names] == entry["terms"]
    assert_close(model.coefficients, entry["coef"])
    assert_close(model.se, entry["robust_se" if entry["weighted"] else "se"])
    assert_close(model.log_likelihood, entry["loglik"][1])
    new = {name: column[entry["rows"]] for name, column in X.items()}
    assert_close(model.predict(new, "risk", entry["times"]), np.array(entry["risk"]))
