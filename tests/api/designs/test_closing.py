"""At the horizon where follow-up closes, those censored then are the controls."""

from dataclasses import replace

import numpy as np
import pytest

from tests.api.designs.twins import assert_all_match
from tests.reference import models
from tests.reference.samples import draw

END = 5.0


def closed(ends, tied):
    s = draw(50, 2, tied=tied, competing=tied)
    end = np.where(s.site == "north", *ends)
    return replace(s, time=np.minimum(s.time, end), status=s.status * (s.time <= end))


def check(model, s):
    censoring, fit = model(s, s.weight, [END])
    assert_all_match(["auc", "uno", "brier", "incident"], s, fit, END, censoring=censoring)


@pytest.mark.parametrize("model", [models.by_score, models.kaplan_meier, models.cox_by_rank])
@pytest.mark.usefixtures("uncorrected")
def test_everyone_closes_together(model):
    check(model, closed((END, END), tied=True))


@pytest.mark.parametrize(
    "model", [models.by_score_stratified, models.stratified, models.cox_stratified]
)
def test_one_stratum_closes_while_another_goes_on(model):
    check(model, closed((END, np.inf), tied=False))
