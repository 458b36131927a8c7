"""Slow, literal versions of every estimator, written from the definitions alone.

Arguments are NumPy arrays with one entry per subject. `status` is 0 for a censoring, 1 for the
event of interest and 2 for a competing event. `w` holds subject weights, and a row of weight
zero is absent. `G` is a fitted censoring model. An undefined value is NaN.

To fit a model on some rows and use it on others, stack both and pass complementary weights.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

KERNELS = {
    "epanechnikov": lambda u: 0.75 * (1 - u**2) * (np.abs(u) <= 1),
    "triangular": lambda u: (1 - np.abs(u)) * (np.abs(u) <= 1),
    "uniform": lambda u: 0.5 * (np.abs(u) <= 1),
    "gaussian": lambda u: np.exp(-(u**2) / 2) / np.sqrt(2 * np.pi),
}


# Survival curves and censoring models


@dataclass(frozen=True)
class Curves:
    """One step function per subject: `values[i, k]` holds after the first k `jumps`.

    Both methods take one time for all subjects, or one time each. `closing` is the result of the
    function of that name, if there are strata, and `entry` holds any times of delayed entry.
    """

    jumps: np.ndarray
    values: np.ndarray
    closing: np.ndarray | None = None
    entry: np.ndarray | None = None

    def entered_before(self, t):
        return True if self.entry is None else self.entry < t

    def entered_by(self, t):
        return True if self.entry is None else self.entry <= t

    def at(self, t):
        """G(t | Z_i) for every subject."""
        return self.values[np.arange(len(self.values)), np.searchsorted(self.jumps, t, "right")]

    def before(self, t):
        """G(t− | Z_i) for every subject."""
        return self.values[np.arange(len(self.values)), np.searchsorted(self.jumps, t, "left")]


@dataclass(frozen=True)
class CoxFit:
    """`covariance` is model-based, and `loglik` holds the values at zero and at `coef`."""

    coef: np.ndarray
    covariance: np.ndarray
    loglik: tuple[float, float]
    survival: Curves


def closing(time, status, w, strata=None):
    """Whether each subject is censored at the last time of its censoring stratum."""
    strata = _labels(strata, len(time))
    outlasted = (time > time[:, None]) & (strata == strata[:, None]) & (w > 0)
    return (status == 0) & ~outlasted.any(axis=1)


def kaplan_meier(time, status, w, strata=None):
    """Product-limit estimate of G. Events leave the risk set before tied censorings."""
    strata = _labels(strata, len(time))
    censored = status == 0
    jumps = np.unique(time[censored & (w > 0)])
    leaves = (time == jumps[:, None]) & censored
    at_risk = (time > jumps[:, None]) | leaves
    values = np.ones((len(time), len(jumps) + 1))
    for stratum in np.unique(strata):
        inside = strata == stratum
        gone, present = leaves @ (w * inside), at_risk @ (w * inside)
        hazard = np.divide(gone, present, out=np.zeros(len(jumps)), where=gone > 0)
        values[inside, 1:] = np.cumprod(1 - hazard)
    return Curves(jumps, values, closing(time, status, w, strata))


def cox_censoring(time, status, X, w, strata=None, *, common_end=True):
    """Cox model of G. Events leave the risk set before tied censorings."""
    closes = closing(time, status, w, strata)
    modelled = (status == 0) & ~(closes & common_end)
    fit = cox(time, modelled, X, w, strata, tied_others_at_risk=False)
    return replace(fit.survival, closing=closes)


def normal_scores(score, w):
    """The normal quantile of each weighted mid-rank share, and 0 for an absent row."""
    return stats.norm.ppf(np.where(w > 0, _outranks(score) @ w / w.sum(), 0.5))


def delayed_entry(time, status, entry, w, strata=None):
    """The chance of being under observation: the share at risk, over the all-cause survival.

    A subject is at risk at u if entry < u ≤ time. An entrant stands for 1 / S(entry) subjects of
    its stratum, since it must last that long to be seen.
    """
    strata, jumps = _labels(strata, len(time)), np.unique(np.r_[time, entry])
    values = np.zeros((len(time), len(jumps) + 1))
    for stratum in np.unique(strata[w > 0]):
        own, survival, population = w * (strata == stratum), 1.0, 0.0
        for step, u in enumerate(jumps, 1):
            if events := own @ ((time == u) & (status != 0)):
                survival *= 1 - events / (own @ ((entry < u) & (u <= time)))
            if survival < 1e-14:
                break
            population += own @ (entry == u) / survival
            staying = own @ ((entry <= u) & (u < time))
            values[strata == stratum, step] = staying / survival
            if population and not staying:
                break
        values[strata == stratum] /= population
    return Curves(jumps, values, closing(time, status, w, strata), entry)


def cox(time, fails, X, w, strata=None, *, tied_others_at_risk=True):
    """Cox model for the rows where `fails` is true, with Efron's coefficients and baseline."""
    strata = _labels(strata, len(time))
    fails = np.asarray(fails, dtype=bool) & (w > 0)
    X = np.asarray(X, dtype=float).reshape(len(time), -1)
    X = X - X[w > 0].mean(axis=0)
    scale = np.where(np.ptp(X[w > 0], axis=0) > 0, X[w > 0].std(axis=0), 1.0)
    X = X / scale
    share, mean_weight = _efron_terms(time, fails, w, strata, tied_others_at_risk)

    def likelihood(beta):
        risk = w * np.exp(X @ beta)
        total = share @ risk
        mean = share @ (risk[:, None] * X) / total[:, None]
        expected = risk * ((mean_weight / total) @ share)
        value = (w * fails) @ X @ beta - mean_weight @ np.log(total)
        gradient = (w * fails) @ X - mean_weight @ mean
        information = (X.T * expected) @ X - (mean.T * mean_weight) @ mean
        return value, gradient, information

    beta = _maximise(likelihood, X.shape[1])
    relative_risk = np.exp(X @ beta)
    baseline_steps = mean_weight / (share @ (w * relative_risk))
    order = np.argsort(time[fails])
    steps = baseline_steps[order] * (strata[:, None] == strata[fails][order])
    hazard = relative_risk[:, None] * np.cumsum(np.c_[np.zeros(len(time)), steps], axis=1)
    value, _, information = likelihood(beta)
    return CoxFit(
        coef=beta / scale,
        covariance=_invert(information) / np.outer(scale, scale),
        loglik=(likelihood(np.zeros_like(beta))[0], value),
        survival=Curves(time[fails][order], np.exp(-hazard)),
    )


def _efron_terms(time, fails, w, strata, tied_others_at_risk):
    """One term per failing row: each subject's share in its risk set, and the term's weight.

    The k-th of d tied rows (k from 0) sees 1 − k/d of each of them, and takes their mean weight.
    """
    same_stratum = strata == strata[fails, None]
    same_time = (time == time[fails, None]) & same_stratum
    tied = same_time & fails
    at_risk = (time > time[fails, None]) & same_stratum
    at_risk |= same_time if tied_others_at_risk else tied
    d = tied.sum(axis=1)
    k = np.tril(tied[:, fails], -1).sum(axis=1)
    return at_risk - tied * (k / d)[:, None], tied @ w / d


def _maximise(likelihood, size):
    """Newton's method. It converges quadratically, so a last step of 1e-9 leaves only rounding."""
    beta = np.zeros(size)
    value, gradient, information = likelihood(beta)
    for _ in range(25):
        step = _invert(information) @ gradient
        if np.all(np.abs(step) < 1e-9):
            return beta + step
        while (trial := likelihood(beta + step))[0] < value - 1e-10 * (1 + abs(value)):
            step = step / 2
        beta = beta + step
        value, gradient, information = trial
    raise ArithmeticError("The Cox likelihood has no finite maximum.")


def _invert(information):
    """The pseudo-inverse lets aliased columns share a coefficient, which leaves G unchanged."""
    return np.linalg.pinv(information, rcond=1e-13, hermitian=True)


def _labels(labels, n):
    return np.zeros(n, dtype=int) if labels is None else np.unique(labels, return_inverse=True)[1]


# Case and control weights


def ipcw(time, status, w, G, horizon, **options):
    """The result of `weights_at`, or all NaN if it lacks cases or controls."""
    case, control = weights_at(time, status, w, G, horizon, **options)
    if case.sum() > 0 and control.sum() > 0:
        return case, control
    return np.full(len(time), np.nan), np.full(len(time), np.nan)


def weights_at(
    time, status, w, G, horizon, *, controls=None, bandwidth=None, kernel="epanechnikov"
):
    """Each subject's weight as a case and as a control.

    Cases are incident if there is a `bandwidth`, and cumulative if not. `controls` is
    "non_cases" (the default for cumulative cases) or "event_free" (for incident ones).
    """
    if bandwidth is None:
        nearness, default = time <= horizon, "non_cases"
    else:
        nearness, default = KERNELS[kernel]((time - horizon) / bandwidth), "event_free"
    keep_competing = {"non_cases": True, "event_free": False}[controls or default]

    case = _over(w * (status == 1) * nearness, G.before(time))
    event_free = _over(w * (time > horizon) * G.entered_by(horizon), G.at(horizon))
    closes = closing(time, status, w) if G.closing is None else G.closing
    event_free += _over(w * closes * (time == horizon), G.before(horizon))
    competing = _over(w * (status == 2) * (time <= horizon) * keep_competing, G.before(time))
    return case, event_free + competing


def _over(weight, chance):
    """weight / chance, where a chance of zero is harmless unless the weight is used."""
    return np.where(weight > 0, weight / np.where(chance > 0, chance, np.nan), 0.0)


def _ratio(top, bottom):
    """0/0 is NaN and anything else over zero is infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(top, bottom)


def _outranks(score):
    """Entry (i, j) is 1 if i has the higher score, and ½ for a tie."""
    return (score[:, None] > score) + 0.5 * (score[:, None] == score)


# Discrimination. `options` are those of `ipcw`.


def auc(time, status, score, w, G, horizon, *, case_weight_power=1, **options):
    """The weighted chance that a case outranks a control."""
    case, control = ipcw(time, status, w, G, horizon, **options)
    if case_weight_power != 1 and not np.isnan(case).any():
        case = _over(case, G.before(time) ** (case_weight_power - 1))
    return case @ _outranks(score) @ control / (case.sum() * control.sum())


def within_strata(measure, time, status, score, w, G, horizon, within, **options):
    """The mean of a measure over the strata where it is defined, in proportion to case weight."""
    total = shares = 0.0
    for stratum in np.unique(within):
        own = w * (within == stratum)
        share = ipcw(time, status, own, G, horizon, **options)[0].sum()
        if share > 0:
            total += share * np.asarray(measure(time, status, score, own, G, horizon, **options))
            shares += share
    return _ratio(total, shares)


def roc(time, status, score, w, G, horizon, **options):
    """Thresholds (−inf, then each distinct score), sensitivities and specificities."""
    case, control = ipcw(time, status, w, G, horizon, **options)
    thresholds = np.r_[-np.inf, np.unique(score[w > 0])]
    positive = score > thresholds[:, None]
    return thresholds, positive @ case / case.sum(), ~positive @ control / control.sum()


def at_threshold(time, status, score, w, G, horizon, threshold, **options):
    """Accuracy of "score > threshold". Predictive values need cumulative cases."""
    positive = score > threshold
    case, control = ipcw(time, status, w, G, horizon, **options)
    true_positive, false_negative = case @ positive / case.sum(), case @ ~positive / case.sum()
    false_positive = control @ positive / control.sum()
    true_negative = control @ ~positive / control.sum()
    result = {
        "sensitivity": true_positive,
        "specificity": true_negative,
        "lr_positive": _ratio(true_positive, false_positive),
        "lr_negative": _ratio(false_negative, true_negative),
    }
    if options.get("bandwidth") is None:
        case, non_case = ipcw(time, status, w, G, horizon)
        result["ppv"] = _ratio(case @ positive, (case + non_case) @ positive)
        result["npv"] = _ratio(non_case @ ~positive, (case + non_case) @ ~positive)
    return result


def partial_auc(time, status, score, w, G, horizon, specificity, **options):
    """Area under the straight-line curve for `specificity=(low, high)`, not standardised."""
    _, y, x = roc(time, status, score, w, G, horizon, **options)
    if np.isnan(y).any():
        return np.nan
    area = 0.0
    for x0, x1, y0, y1 in zip(x[:-1], x[1:], y[:-1], y[1:], strict=True):
        left, right = max(x0, specificity[0]), min(x1, specificity[1])
        if left < right:
            area += (right - left) * np.interp((left + right) / 2, [x0, x1], [y0, y1])
    return area


def average_precision(time, status, score, w, G, horizon):
    """Sum over distinct scores of the step in recall times the PPV of "score >= that value"."""
    case, non_case = ipcw(time, status, w, G, horizon)
    if np.isnan(case).any():
        return np.nan
    total = 0.0
    for value in np.unique(score[case > 0]):
        positive = score >= value
        precision = case @ positive / ((case + non_case) @ positive)
        total += case @ (score == value) / case.sum() * precision
    return total


def concordance(time, status, score, w, G, tau=None, *, method="uno", within=None):
    """Uno's or Harrell's C, in Wolbers's form if there are competing events.

    Harrell's takes only the entry times from `G`, which may be None.
    """
    within = _labels(within, len(time))
    uses_censoring = {"uno": True, "harrell": False}[method]
    outranks = _outranks(score)
    concordant = comparable = 0.0
    for i in np.flatnonzero((status == 1) & (w > 0) & (time <= (np.inf if tau is None else tau))):
        outlasts = (time > time[i]) | ((time == time[i]) & (status == 0))
        competed = (time <= time[i]) & (status == 2)
        if G is not None:
            outlasts &= G.entered_before(time[i])
        pair = w[i] * w * (outlasts | competed) * (within == within[i])
        if uses_censoring:
            pair = _over(pair, G.before(time[i])[i] * G.before(np.minimum(time, time[i])))
        concordant += pair @ outranks[i]
        comparable += pair.sum()
    return _ratio(concordant, comparable)


# Calibration and usefulness of a predicted risk


def event_share(time, status, w, G, horizon):
    """The cases' share of all IPCW weight."""
    case, non_case = ipcw(time, status, w, G, horizon)
    return case.sum() / (case + non_case).sum()


def brier(time, status, risk, w, G, horizon):
    """Weighted sum of (outcome − risk)², over the weight of the cohort. It needs no case."""
    case, non_case = weights_at(time, status, w, G, horizon)
    total = _cohort(time, status, w, G, horizon).sum() if non_case.sum() > 0 else np.nan
    return (case * (1 - risk) ** 2 + non_case * risk**2).sum() / total


def _cohort(time, status, w, G, horizon):
    """Late entrants are not a sample of the cohort, so its cases and non-cases stand for it."""
    return w if G.entry is None else sum(weights_at(time, status, w, G, horizon))


def null_brier(time, status, w, G, horizon):
    """Brier score of giving everyone `event_share`."""
    return brier(time, status, event_share(time, status, w, G, horizon), w, G, horizon)


def ipa(time, status, risk, w, G, horizon):
    """Index of prediction accuracy: 1 − Brier / null Brier."""
    return 1 - brier(time, status, risk, w, G, horizon) / null_brier(time, status, w, G, horizon)


def net_benefit(time, status, risk, w, G, horizon, threshold):
    """(TP − FP · p / (1 − p)) over all IPCW weight, where positive means risk > p."""
    case, non_case = ipcw(time, status, w, G, horizon)
    positive, odds = risk > threshold, threshold / (1 - threshold)
    return (case @ positive - odds * (non_case @ positive)) / (case + non_case).sum()


def observed_expected(time, status, risk, w, G, horizon):
    """`event_share` over the weighted mean risk."""
    expected = np.average(risk, weights=_cohort(time, status, w, G, horizon))
    return _ratio(event_share(time, status, w, G, horizon), expected)


# Inference


def influence(estimate, w, step=1e-5):
    """n times the central difference of `estimate(w)` in each log weight.

    `estimate` returns a number or an array, and should refit its censoring model on the weights
    that it is given. Subjects run along the first axis of the result.
    """
    rows = []
    for i in range(len(w)):
        nudge = np.exp(step * (np.arange(len(w)) == i))
        rows.append(np.subtract(estimate(w * nudge), estimate(w / nudge)) / (2 * step))
    return len(w) * np.array(rows)


def standard_error(influence, cluster=None):
    """sd(influence, ddof=1) / √n, with the clusters as the units if there are any.

    Every row counts towards n, so leave out those of weight zero beforehand.
    """
    if cluster is not None:
        labels = _labels(cluster, len(influence))
        sums = np.array([influence[labels == k].sum(axis=0) for k in np.unique(labels)])
        influence = sums * len(sums) / len(influence)
    return influence.std(axis=0, ddof=1) / np.sqrt(len(influence))
