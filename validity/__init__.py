"""Bias and coverage against known truths. `python -m validity [PART]...` reruns the study.

A part is any module here with a function `rows(effort)` that yields `simulation.Row`s. Running it
replaces its own rows in docs/validity.csv and leaves the others alone. `effort` multiplies the
number of cohorts, and the tests run every part with an effort near 0. The usual part is:

    def rows(effort):
        yield from simulate(trial, "Heavy censoring", subjects=300, cohorts=1000 * effort)

    def trial(subjects, rng):
        result = sr.auc(...)
        yield from against(true_auc, result, method="ByScore", measure="AUC")
        yield Reading("ByScore", "AUC", "noted", bool(result.note.item()))

`simulate` averages each reading over the cohorts, and gives its Monte Carlo error. `population.py`
draws cohorts, `settings.py` names the usual ones, and `truth.py` integrates their true values.
"""
