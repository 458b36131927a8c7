"""The public Cox model."""

from typing import Any, Literal, Self

import numpy as np

from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding
from survroc._data.scores import read_horizons
from survroc._data.strata import Strata
from survroc._data.surv import EVENT
from survroc._hazards.cox_fit import CoxFit, separation_error
from survroc._hazards.risk_sets import RiskSets
from survroc._io.text import printable, text_table


class CoxPH:
    """A Cox proportional hazards model with Efron's rule for ties, for making scores.

    Text and categorical columns get an indicator for each level but the first.

    Attributes
    ----------
    names : tuple of str
        The fitted columns.
    coefficients, se : ndarray
        Log hazard ratios and their model-based standard errors.
    aliased : tuple of str
        Columns dropped for being constant, or linear in the columns before them.
    log_likelihood : float
        The partial log-likelihood at the optimum.

    Examples
    --------
    >>> import survroc as sr
    >>> lung = sr.load_dataset("lung")
    >>> y = sr.Surv.right(lung["time"], lung["status"] == 2)
    >>> sr.CoxPH().fit(y, lung[["age", "sex"]]).coefficients.round(4)
    array([ 0.017 , -0.5132])
    """

    names: tuple[str, ...]
    coefficients: Floats
    se: Floats
    aliased: tuple[str, ...]
    log_likelihood: float
    _fit: CoxFit | None = None

    def fit(self, surv: Any, X: Any, *, weights: Any = None) -> Self:
        """Fit the model to an outcome and a frame, dict or matrix of covariates.

        Raises
        ------
        SeparationError
            If a coefficient is infinite.
        ConvergenceError
            If the fit fails otherwise.
        """
        cohort = Cohort(surv, weights)
        if cohort.has_competing:
            raise ValueError(
                "`surv` has competing events, which CoxPH does not model. To censor them and fit "
                "the cause-specific hazard, pass `Surv.right(surv.time, surv.event)`."
            )
        cohort.origin.check_order(X, "X")
        encoding = Encoding.learn(X, "X")
        x = encoding.matrix(X, "X", cohort.size)
        # R's errors and likelihood depend on the scale of the weights, so restore it.
        weight = cohort.weight * (1 if weights is None else columns.numbers(weights, "").max())
        sets = RiskSets(cohort.time, cohort.status == EVENT, weight, Strata(cohort.size))
        if not len(sets.failures):
            raise ValueError("`surv` has no events, so there is no Cox model to fit.")
        fit = CoxFit(sets, x[cohort.order], encoding.names)
        if fit.separated:
            raise separation_error(fit.separated)
        self._fit, self._encoding, self._time, self._x = fit, encoding, cohort.time, x
        self.names, self.aliased = tuple(fit.names), tuple(fit.aliased)
        with np.errstate(all="ignore"):  # A covariate's unit can be too small to divide by.
            self.coefficients = fit.optimum.beta / fit.scale
            self.se = np.sqrt(np.diag(fit.covariance)) / fit.scale
        self.log_likelihood = fit.optimum.value
        return self

    def predict(
        self, X: Any = None, type: Literal["lp", "risk"] = "lp", times: Any = None
    ) -> Floats:
        """Predict for new subjects or, without `X`, for those that the model was fitted on.

        Parameters
        ----------
        X : frame, dict or matrix, optional
        type : {"lp", "risk"}
            The linear predictor, centred at the training means, or the probability of the event
            by each of `times`. Risk stays flat after the last training event.
        times : number or sequence
            For `type="risk"`. A sequence gives one column for each horizon.
        """
        if self._fit is None:
            raise ValueError("This CoxPH is not fitted. Call `fit(surv, X)` first.")
        if (columns.one_of(type, "type", ("lp", "risk")) == "risk") == (times is None):
            raise ValueError('`times` and `type="risk"` go together. Pass both or neither.')
        predictor = self._fit.linear_predictor(
            self._x if X is None else self._encoding.matrix(X, "X")
        )
        if times is None:
            return predictor
        split = self._time.searchsorted(read_horizons(times), "right")
        hazard = np.append(0, self._fit.hazard)[split]
        with np.errstate(divide="ignore", over="ignore"):
            risk: Floats = -np.expm1(-np.exp(predictor[:, None] + np.log(hazard)))
        return risk if np.ndim(times) else risk[:, 0]

    def __repr__(self) -> str:
        if self._fit is None:
            return "CoxPH()"
        table = {"covariate": self.names, "coefficient": self.coefficients, "se": self.se}
        dropped = (
            f"\nDropped as aliased: {printable(', '.join(self.aliased))}" if self.aliased else ""
        )
        return f"Cox model, Efron ties\n{text_table(table)}{dropped}"
