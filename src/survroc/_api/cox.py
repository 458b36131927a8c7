"""The public Cox model."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from survroc._base.messages import Message
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.adapters import estimator_tags
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.curves import Curves, proportional_curves
from survroc._data.factor import Strata
from survroc._data.features import is_anndata, read_features
from survroc._data.subjects import read_horizons
from survroc._data.surv import COMPETING, EVENT, Surv
from survroc._hazards.cox_fit import CoxFit, each_once, separation_error
from survroc._hazards.incidence import incidence_curves
from survroc._hazards.risk_sets import LateEntryRiskSets, RiskSets
from survroc._io.frames import to_frame
from survroc._io.text import Columns, cell, printable, text_table

# In standard deviations: how far a column of the smaller model may lie from the larger model.
_NESTED = 1e-6


@dataclass(frozen=True)
class NestedTest:
    """A chi-squared test of whether the larger of two nested Cox models fits better."""

    method: str
    statistic: float
    df: int
    p_value: float

    def __repr__(self) -> str:
        p = cell("p_value", self.p_value)
        return f"{self.method} test: chi-squared = {self.statistic:.2f} on {self.df} df, p = {p}"


class CoxPH:
    """A Cox proportional hazards model, h(t | x) = h₀(t) exp(xβ), with Efron's rule for ties.

    Text and categorical columns get an indicator for each level but the first. The outcome may
    have delayed entry or start–stop rows. With competing events, the hazard of the cause and that
    of all other causes get a model each, and predicted risks are the cumulative incidence.

    Parameters
    ----------
    level : float
        The confidence level of the limits.

    Attributes
    ----------
    names : tuple of str
        The fitted columns.
    coefficients, se : ndarray
        Log hazard ratios and their standard errors, which are robust with weights or clusters.
    hazard_ratios, lower, upper, p_values : ndarray
        With Wald's limits and tests. `to_frame()` holds them all.
    aliased : tuple of str
        Columns dropped for being constant, or linear in the columns before them.
    log_likelihood : float
        The partial log-likelihood at the optimum.
    competing : CoxPH or None
        The model of the competing events.

    References
    ----------
    Cox (1972), JRSS B 34, 187–220. Efron (1977), JASA 72, 557–565.
    Lin and Wei (1989), JASA 84, 1074–1078.

    Examples
    --------
    >>> import survroc as sr
    >>> lung = sr.load_dataset("lung")
    >>> y = sr.Surv.right(lung["time"], lung["status"] == 2)
    >>> sr.CoxPH().fit(y, lung[["age", "sex"]]).hazard_ratios.round(3)
    array([1.017, 0.599])
    """

    names: tuple[str, ...]
    coefficients: Floats
    se: Floats
    hazard_ratios: Floats
    lower: Floats
    upper: Floats
    aliased: tuple[str, ...]
    log_likelihood: float
    competing: "CoxPH | None" = None
    _fit: CoxFit | None = None

    def __init__(self, *, level: float = 0.95) -> None:
        columns.share(level, "level")
        self.level = level

    def fit(self, surv: Any, X: Any, *, weights: Any = None, cluster: Any = None) -> Self:
        """Fit the model to an outcome and a frame, dict or matrix of covariates.

        Parameters
        ----------
        surv, X
            In either order, so that the model can end a scikit-learn pipeline.
        weights : column, optional
            Sampling weights. Only their ratios matter to the coefficients and their errors.
        cluster : column, optional
            Labels of rows that are not independent, such as a patient's recurrent events.

        Raises
        ------
        SeparationError
            If a coefficient is infinite.
        ConvergenceError
            If the fit fails otherwise.
        """
        if _is_outcome(X) and not _is_outcome(surv):
            surv, X = X, surv
        cohort = Cohort.of(surv, weights, cluster)
        X = read_features(X) if is_anndata(X) else X
        cohort.subjects.time_column.check_order(X, "X")
        encoding = Encoding.learn(X, "X")
        x = encoding.matrix(X, "X", cohort.size)
        # R's likelihood depends on the scale of the weights, so restore it.
        scale = 1 if weights is None else columns.numbers(weights, "weights").max()
        fit = _fit_hazard(cohort, scale, x, encoding)
        if fit.separated:
            raise separation_error(fit.separated)
        competing = None
        if cohort.weight[cohort.status == COMPETING].any():
            # Its own order of time keeps tied events of the cause at risk for a competing one.
            outcome = cohort.surv
            others = Surv.right(outcome.time, outcome.status == COMPETING, outcome.entry)
            others_cohort = Cohort.of(others, weights, cluster)
            competing = CoxPH(level=self.level)
            others_fit = _fit_hazard(others_cohort, scale, x, encoding)
            competing._keep(others_fit, others_cohort, x, encoding)
        self._keep(fit, cohort, x, encoding)
        self.competing = competing
        return self

    def _keep(self, fit: CoxFit, cohort: Cohort, x: Floats, encoding: Encoding) -> None:
        from statistics import NormalDist

        self._robust = cohort.weighted or cohort.cluster is not None
        clusters = cohort.cluster.codes if cohort.cluster else None
        self._covariance = fit.robust_covariance(clusters) if self._robust else fit.covariance
        self._fit, self._cohort, self._encoding, self._x = fit, cohort, encoding, x
        self.names, self.aliased = tuple(fit.names), tuple(fit.aliased)
        self.log_likelihood = float(fit.optimum.value)
        z = NormalDist().inv_cdf((1 + columns.share(self.level, "level")) / 2)
        with np.errstate(all="ignore"):  # A covariate's unit can be too small to divide by.
            self.coefficients = fit.optimum.beta / fit.scale
            self.se = np.sqrt(np.diag(self._covariance)) / fit.scale
            self.hazard_ratios = np.exp(self.coefficients)
            self.lower, self.upper = np.exp(self.coefficients + np.outer([-z, z], self.se))

    @property
    def p_values(self) -> Floats:
        from scipy.special import ndtr

        beta = self._fitted().optimum.beta
        with np.errstate(all="ignore"):
            return np.asarray(2 * ndtr(-np.abs(beta) / np.sqrt(np.diag(self._covariance))))

    def predict(
        self, X: Any = None, type: Literal["lp", "risk"] = "lp", times: Any = None
    ) -> Floats:
        """Predict for new subjects or, without `X`, for those that the model was fitted on.

        Parameters
        ----------
        X : frame, dict or matrix, optional
        type : {"lp", "risk"}
            The linear predictor, centred at the training means, or the probability of the event
            by each of `times`. With competing events, the linear predictor is that of the
            cause's hazard alone, so it need not rank subjects as their risks do.
        times : number or sequence
            For `type="risk"`, within the training data's follow-up. A sequence gives one column
            for each horizon.
        """
        fit = self._fitted()
        if (columns.one_of(type, "type", ("lp", "risk")) == "risk") == (times is None):
            raise ValueError('`times` and `type="risk"` go together. Pass both or neither.')
        if times is None:
            return fit.linear_predictor(self._matrix(X))
        horizons, curves = (
            read_horizons(self._cohort.surv.in_own_unit(times)),
            self.predict_curves(X),
        )
        risk = curves.risk_at(horizons)
        if np.isnan(risk[0]).any():
            raise ValueError(
                Message(
                    "past_training",
                    "{@times} has {time:g}, but the model's follow-up ends at {end:g}, so it "
                    "cannot say what the risk is by then. Choose an earlier time.",
                    time=horizons.max(),
                    end=curves.times[-1],
                )
            )
        return risk if np.ndim(times) else risk[:, 0]

    def predict_curves(self, X: Any = None) -> Curves:
        """Each subject's risk over time, up to the end of the training data's follow-up.

        Returns
        -------
        Curves
            1 − exp(−H₀(t) exp(xβ)) or, with competing events, the cumulative incidence.
        """
        models = [self, self.competing] if self.competing else [self]
        fits, x = [model._fitted() for model in models], self._matrix(X)
        time, present = self._cohort.time, self._cohort.weight > 0
        ends = present & np.isin(self._cohort.status, (EVENT, COMPETING))
        times = np.unique(np.append(time[ends], time[present][-1]))
        last_rows = time.searchsorted(times, "right") - 1
        hazards = np.column_stack([fit.hazard[last_rows] for fit in fits])
        predictors = np.column_stack([fit.linear_predictor(x) for fit in fits])
        if self.competing:
            curves = incidence_curves(times, hazards, predictors)
        else:
            curves = proportional_curves(times, hazards[:, 0], predictors[:, 0])
        return curves._of_model(self._cohort.surv, X)

    def compare(self, other: "CoxPH | None" = None) -> NestedTest:
        """Test whether the larger of two nested fits adds anything to the smaller.

        This is the sound test of a marker's added value: a difference in AUC between nested
        models, on their training data, has almost no power. Without `other`, the smaller model
        has no covariates. With competing events, the test is of the cause's hazard.

        Returns
        -------
        NestedTest
            With `statistic`, `df` and `p_value`. The statistic is twice the gain in
            log-likelihood. With weights or clusters that is not chi-squared, so Wald's test with
            the robust covariance takes its place, and `method` says so.
        """
        from scipy.special import chdtrc

        self._fitted()
        larger, smaller = (self, None) if other is None else self._larger_first(other)
        fit = larger._fitted()
        added = np.eye(len(fit.names)) if smaller is None else larger._beyond(smaller)
        if not len(added):
            raise ValueError("The two models have the same columns, so there is nothing to test.")
        if larger._robust:
            method, gain = "Robust Wald", added @ fit.optimum.beta
            covariance = added @ larger._covariance @ added.T
            estimable = np.linalg.matrix_rank(covariance, rtol=1e-10) == len(gain)
            statistic = float(gain @ np.linalg.solve(covariance, gain)) if estimable else np.nan
        else:
            base = fit.null_value if smaller is None else smaller.log_likelihood
            method, statistic = "Likelihood-ratio", max(0.0, 2 * (fit.optimum.value - base))
        return NestedTest(method, statistic, len(added), float(chdtrc(len(added), statistic)))

    def _larger_first(self, other: Any) -> tuple["CoxPH", "CoxPH"]:
        if not isinstance(other, CoxPH):
            raise TypeError(f"`other` must be a fitted CoxPH, got a {type(other).__name__}.")
        other._fitted()
        a, b = self._cohort, other._cohort
        parts = ("order", "time", "status", "entry", "weight")
        same = all(np.array_equal(getattr(a, part), getattr(b, part)) for part in parts)
        if not same or self._robust != other._robust:
            raise ValueError(
                "The two models were fitted on different subjects, outcomes or weights. Fit both "
                "alike on the same rows: those that have every covariate."
            )
        return (self, other) if len(self.names) >= len(other.names) else (other, self)

    def _beyond(self, smaller: "CoxPH") -> Floats:
        """The contrasts of this model's coefficients that are 0 in the smaller model."""
        present = self._cohort.weight > 0
        own, theirs = (model._fitted().optimum.x[present] for model in (self, smaller))
        within = np.linalg.lstsq(own, theirs)[0]
        outside = np.abs(own @ within - theirs).max(axis=0) > _NESTED
        if outside.any():
            raise ValueError(
                f"The models are not nested: {each_once(np.array(smaller.names)[outside].tolist())}"
                " is not in the larger one. Compare them with `cross_validate`."
            )
        return np.asarray(np.linalg.qr(within, "complete").Q[:, within.shape[1] :].T)

    def to_frame(self, backend: str = "polars") -> Any:
        """A row for each coefficient, with its hazard ratio, limits and p-value."""
        return to_frame(self._columns(), backend)

    def _columns(self) -> Columns:
        self._fitted()
        return {
            "covariate": np.array(self.names, object),
            "coefficient": self.coefficients,
            "se": self.se,
            "hazard_ratio": self.hazard_ratios,
            "lower": self.lower,
            "upper": self.upper,
            "p_value": self.p_values,
        }

    def __repr__(self) -> str:
        if self._fit is None:
            return "CoxPH()"
        errors = "robust" if self._robust else "model-based"
        lines = [f"Cox model, Efron ties, {errors} errors, {100 * self.level:g}% limits"]
        lines += self._lines("Cause-specific hazard: " if self.competing else "")
        if self.competing:
            lines += ["", *self.competing._lines("Competing events: ")]
        return "\n".join(lines)

    def _lines(self, heading: str) -> list[str]:
        fit = self._fitted()
        lines = [f"{heading}{len(fit.sets.failures):,} events in {self._cohort.size:,} rows"]
        if self.names:
            lines += [text_table(self._columns()), f"{self.compare()}, against no covariates"]
        if self.aliased:
            lines.append(f"Dropped as aliased: {printable(', '.join(self.aliased))}")
        if fit.separated:
            lines.append(f"Infinite, for want of events: {printable(each_once(fit.separated))}")
        return lines

    def _fitted(self) -> CoxFit:
        if self._fit is None:
            raise ValueError("This CoxPH is not fitted. Call `fit(surv, X)` first.")
        return self._fit

    def _matrix(self, X: Any) -> Floats:
        if X is None:
            return self._x
        return self._encoding.matrix(read_features(X) if is_anndata(X) else X, "X")

    # What scikit-learn asks of the last step of a pipeline.

    def __sklearn_clone__(self) -> "CoxPH":
        return CoxPH(level=self.level)

    def __sklearn_is_fitted__(self) -> bool:
        return self._fit is not None

    def __sklearn_tags__(self) -> Any:
        return estimator_tags()


def _fit_hazard(cohort: Cohort, scale: float, x: Floats, encoding: Encoding) -> CoxFit:
    follow_up = cohort.time, cohort.status == EVENT, cohort.weight * scale
    if cohort.entry is None:
        sets = RiskSets(*follow_up, Strata(cohort.size))
    else:
        sets = LateEntryRiskSets(*follow_up, cohort.entry)
    if not len(sets.failures):
        raise ValueError("`surv` has no events, so there is no Cox model to fit.")
    return CoxFit(sets, x.T.take(cohort.order, axis=1).T, encoding.names)


def _is_outcome(value: Any) -> bool:
    return isinstance(value, Surv) or (isinstance(value, np.ndarray) and bool(value.dtype.names))
