"""Standard errors in the textbook's martingale form, with a switch for each convention.

They show why riskRegression's errors are not quite the derivative of its estimates: one setting
reproduces its figures, and the other ours.
"""

import numpy as np

from tests.reference import brute


def auc_slope(case, control, score):
    """The AUC's derivative in each subject's log IPCW weight."""
    wins = (np.sign(score[:, None] - score) + 1) / 2
    pairs = case.sum() * control.sum()
    excess = wins - case @ wins @ control / pairs
    return (case * (excess @ control) + control * (case @ excess)) / pairs


def brier_slope(case, non_case, risk):
    return (case * (1 - risk) ** 2 + non_case * risk**2) / len(risk)


class _Censorings:
    """Matrices have a row for each subject and a column for each distinct censoring time."""

    def __init__(self, time, status):
        self.time, self.jumps = time, np.unique(time[status == 0])
        self.censored = (time[:, None] == self.jumps) & (status == 0)[:, None]
        self.at_risk = time[:, None] >= self.jumps
        self.count = self.censored.sum(axis=0)

    def used(self, horizon):
        """The jumps of G that enter each subject's weight."""
        return (self.jumps < self.time[:, None]) & (self.jumps <= horizon)


class KaplanMeier(_Censorings):
    """`nelson_aalen` linearises −log G as a hazard, with tied events still at risk."""

    def __init__(self, time, status, *, nelson_aalen):
        super().__init__(time, status)
        later = time[:, None] > self.jumps
        at_risk = self.at_risk if nelson_aalen else later | self.censored
        martingale = self.censored - at_risk * self.count / at_risk.sum(axis=0)
        self.jump_slope = martingale / (at_risk if nelson_aalen else later).sum(axis=0).clip(1)

    def error(self, slope, horizon):
        total = slope + self.jump_slope @ (slope @ self.used(horizon))
        return brute.standard_error(len(slope) * total)


class Cox(_Censorings):
    """Efron's fit with tied events at risk.

    With `ties_once`, the coefficients' influence expects one censoring at each censoring time,
    however many happen there.
    """

    def __init__(self, time, status, X, *, ties_once):
        super().__init__(time, status)
        fit = brute.cox(time, status == 0, X, np.ones(len(time)))
        self.G, self.X = fit.survival, X - X.mean(axis=0)
        self.risk = np.exp(self.X @ fit.coef)
        hazard = np.array([-np.log(self.G.at(t)[0]) for t in self.jumps]) / self.risk[0]
        self.steps = np.diff(hazard, prepend=0)

        exposure = self.risk[:, None] * self.at_risk
        total = exposure.sum(axis=0)
        means = exposure.T @ self.X / total[:, None]
        martingale = self.censored - exposure * (1 if ties_once else self.count) / total
        residuals = martingale.sum(axis=1)[:, None] * self.X - martingale @ means
        self.coef_slope = residuals @ fit.covariance
        self.jump_slope = (self.censored - exposure * self.steps) / total
        self.jump_slope -= self.coef_slope @ means.T * self.steps

    def error(self, slope, horizon):
        used = (slope * self.risk)[:, None] * self.used(horizon)
        through_g = self.jump_slope @ used.sum(axis=0)
        through_g += self.coef_slope @ (used @ self.steps @ self.X)
        return brute.standard_error(len(slope) * (slope + through_g))
