"""The public Cox model."""

from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from survroc._api.cox_tests import Hazard, NestedTest, Nesting, moments, nested_test, require_alike
from survroc._base.messages import bad_value
from survroc._base.types import Floats
from survroc._data import columns
from survroc._data.adapters import estimator_tags
from survroc._data.cohort import Cohort
from survroc._data.covariates import Encoding, fitted_columns
from survroc._data.curves import Curves, proportional_curves
from survroc._data.subjects import read_horizons
from survroc._data.surv import COMPETING, EVENT, Surv
from survroc._hazards.cox_fit import each_once, separation_error
from survroc._hazards.incidence import incidence_curves
from survroc._inference.distributions import Student
from survroc._io.text import printable, text_table, to_frame
from survroc._results import plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PRINTED = "covariate", "coefficient", "coefficient_se", "estimate", "lower", "upper", "p_value"


class CoxPH:
    """A Cox proportional hazards model, h(t | x) = h₀(t) exp(xβ), with Efron's rule for ties.

    Text and categorical columns get an indicator for each level but the first. The outcome may
    have delayed entry or start–stop rows. With competing events, the hazard of the cause and that
    of all other causes get a model each, and predicted risks are the cumulative incidence.

    `pool_imputations` makes one model of the fits to several imputed data sets. It has the mean
    coefficients and the mean log baseline hazard, with errors by Rubin's rules.

    A fitted model keeps its columns when `cross_validate` or `survroc.fit` refits a copy of it.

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
    covariance : ndarray
        That of the coefficients.
    hazard_ratios, lower, upper, p_values : ndarray
        With Wald's limits and tests.
    means : ndarray
        The columns' means, at which the linear predictor is centred.
    aliased : tuple of str
        Columns dropped for being constant, or linear in the columns before them.
    log_likelihood : float
        The partial log-likelihood at the optimum, or its mean over imputations.
    competing : CoxPH or None
        The model of the competing events.
    caption : str
        What the table or the plot shows.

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

    competing: "CoxPH | None" = None
    # One for each imputed data set, which as a rule makes one.
    _hazards: tuple[Hazard, ...] = ()
    # The columns to which the next fit is confined, in a copy of a fitted model.
    _kept: tuple[str, ...] = ()
    # Whether `fit` got X first, as it does from a pipeline.
    _x_first = False

    def __init__(self, *, level: float = 0.95) -> None:
        self.level = columns.share(level, "level")

    def fit(
        self,
        surv: Any,
        X: Any = None,
        *,
        offset: Any = None,
        weights: Any = None,
        cluster: Any = None,
    ) -> Self:
        """Fit the model to an outcome and a frame, dict or matrix of covariates.

        Parameters
        ----------
        surv, X
            In either order, so that the model can end a scikit-learn pipeline.
        offset : column, optional
            A term whose coefficient is fixed at 1, such as a published linear predictor. Without
            `X`, only the baseline is fitted. The hazard of competing events takes no offset.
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
        if x_first := _is_outcome(X) and not _is_outcome(surv):
            surv, X = X, surv
        cohort = Cohort.of(surv, weights, cluster)
        if X is None and offset is None:
            raise ValueError("A Cox model needs covariates `X`, an `offset`, or both.")
        cohort.subjects.time_column.check_order(X, "X").check_order(offset, "offset")
        if self._kept and X is not None:
            X = fitted_columns(X, list(self._kept), "X")
        encoding = Encoding(X, "X")
        x = encoding.matrix(X, "X", cohort.size)
        if offset is not None:
            offset = columns.numbers(offset, "offset", cohort.size).copy()
        # R's likelihood depends on the scale of the weights, so restore it.
        scale = 1 if weights is None else columns.numbers(weights, "weights").max()
        hazard, competing = Hazard(cohort, scale, x, encoding.names, offset), None
        if hazard.separated:
            raise separation_error(hazard.separated)
        if cohort.weight[cohort.status == COMPETING].any():
            # Its own order of time keeps tied events of the cause at risk for a competing one.
            others = cohort.surv._with(status=np.int8(cohort.surv.status == COMPETING))
            of_others = Hazard(Cohort.of(others, weights, cluster), scale, x, encoding.names, None)
            competing = CoxPH(level=self.level)._keep((of_others,), encoding)
        self._kept, self._x_first = (), x_first
        return self._keep((hazard,), encoding, competing)

    @np.errstate(all="ignore")  # A covariate's unit can be too small to divide by.
    def _keep(
        self, hazards: tuple[Hazard, ...], encoding: Encoding, competing: "CoxPH | None" = None
    ) -> Self:
        self._hazards, self._encoding, self.competing = hazards, encoding, competing
        first, (beta, within, between) = hazards[0], moments(hazards)
        self.names, self.aliased = tuple(first.names), tuple(first.aliased)
        self.log_likelihood = float(np.mean([each.optimum.value for each in hazards]))
        self._mean_offset = np.mean([each.mean_offset for each in hazards])
        variance = np.diag(within + between)
        self.means: Floats = np.mean([each.means for each in hazards], axis=0)
        self.coefficients: Floats = beta / first.scale
        self.se: Floats = np.sqrt(variance) / first.scale
        self.covariance: Floats = (within + between) / np.outer(first.scale, first.scale)

        # Rubin's degrees of freedom. With one data set they are infinite, and t is normal.
        student = Student(max(len(hazards) - 1, 1) * (variance / np.diag(between)) ** 2)
        reach = student.quantile((1 - self.level) / 2) * self.se
        self.hazard_ratios: Floats = np.exp(self.coefficients)
        self.lower: Floats = np.exp(self.coefficients - reach)
        self.upper: Floats = np.exp(self.coefficients + reach)
        self.p_values = student.two_sided(beta / np.sqrt(variance))

        errors = "robust" if first.robust else "model-based"
        pooled = f", pooled over {len(hazards)} imputations" * (len(hazards) > 1)
        limits = f"{errors} errors and {100 * self.level:g}% limits"
        self.caption = f"Hazard ratios from a Cox model with Efron ties, {limits}{pooled}."
        return self

    def _over_imputations(self, fits: list[Any]) -> "CoxPH":
        require_alike([getattr(each, "_hazards", ()) for each in fits])
        competing = self.competing and self.competing._over_imputations([f.competing for f in fits])
        hazards = tuple(each._hazards[0] for each in fits)
        return CoxPH(level=self.level)._keep(hazards, self._encoding, competing)

    def baseline(self, times: Any) -> Floats:
        """The survival at `times` of a subject whose linear predictor is 0.

        That subject has the `means`, and no offset. Anyone else's survival is this to the power
        exp(`predict(X)`), which is the equation that `Curves.from_baseline` takes.
        """
        if self.competing:
            raise ValueError(
                "With competing events, no one baseline gives the risks. Use `predict_curves`, or "
                "fit the cause alone, with the other events as censored, for its own baseline."
            )
        grid = self._grid()
        curves = proportional_curves(grid, self._hazard_at(grid), -np.array([self._mean_offset]))
        return np.asarray(1 - self._risk(curves, times)[0])

    def predict(
        self,
        X: Any = None,
        type: Literal["lp", "risk"] = "lp",
        times: Any = None,
        *,
        offset: Any = None,
    ) -> Floats:
        """Predict for new subjects or, without `X`, for those that the model was fitted on.

        Parameters
        ----------
        X : frame, dict or matrix, optional
        type : {"lp", "risk"}
            The linear predictor, (x − `means`) β + offset, or the probability of the event
            by each of `times`. With competing events, the linear predictor is that of the
            cause's hazard alone, so it need not rank subjects as their risks do.
        times : number or sequence
            For `type="risk"`, within the training data's follow-up. A sequence gives one column
            for each horizon.
        offset : column, optional
            The new subjects' offsets, if the model was fitted with one.
        """
        if (columns.one_of(type, "type", ("lp", "risk")) == "risk") == (times is None):
            raise ValueError('`times` and `type="risk"` go together. Pass both or neither.')
        if times is None:
            return self._predictor(X, offset)
        return self._risk(self.predict_curves(X, offset=offset), times)

    def _risk(self, curves: Curves, times: Any) -> Floats:
        horizons = read_horizons(self._fitted().cohort.surv.in_own_unit(times))
        risk = curves.risk_at(horizons)
        if np.isnan(risk[0]).any():
            text = (
                "{@times} has {time:g}, but the model's follow-up ends at {end:g}, so it "
                "cannot say what the risk is by then. Choose an earlier time."
            )
            raise bad_value(text, time=horizons.max(), end=curves.times[-1])
        return risk if np.ndim(times) else risk[:, 0]

    def predict_curves(self, X: Any = None, *, offset: Any = None) -> Curves:
        """Each subject's risk over time, up to the end of the training data's follow-up.

        That is 1 − exp(−H₀(t) exp(xβ)) or, with competing events, the cumulative incidence.
        """
        grid, predictor = self._grid(), self._predictor(X, offset) - self._mean_offset
        if others := self.competing:
            hazards = np.column_stack([self._hazard_at(grid), others._hazard_at(grid)])
            of_others = others._predictor(X, None) if self._encoding.levels else 0 * predictor
            curves = incidence_curves(grid, hazards, np.column_stack([predictor, of_others]))
        else:
            curves = proportional_curves(grid, self._hazard_at(grid), predictor)
        return curves._of_model(self._fitted().cohort.surv, X)

    def _predictor(self, X: Any, offset: Any) -> Floats:
        """The predictor is linear, so that of pooled fits is the mean of theirs."""
        first, hazards = self._fitted(), self._hazards
        if X is None and offset is None:
            rows = [(each.x, each.offset) for each in hazards]
        elif (offset is None) != (first.offset is None):
            raise ValueError(
                "This model was fitted without an `offset`. Leave it out."
                if first.offset is None
                else "This model has an offset, so new subjects need theirs. Pass it to the "
                "model's own `predict` or `predict_curves`, as `offset=`."
            )
        elif X is None and self._encoding.levels:
            raise ValueError("New subjects need their covariates `X`, as well as their `offset`.")
        else:
            offset = None if offset is None else columns.numbers(offset, "offset")
            x = self._encoding.matrix(X, "X", None if offset is None else len(offset))
            rows = [(x, offset)] * len(hazards)
        own = [
            each.linear_predictor(x) + (0 if offset is None else offset)
            for each, (x, offset) in zip(hazards, rows, strict=True)
        ]
        return np.asarray(np.mean(own, axis=0))

    def _grid(self) -> Floats:
        """The times of the events, and the end of follow-up."""
        cohort = self._fitted().cohort
        present = cohort.weight > 0
        ends = present & np.isin(cohort.status, (EVENT, COMPETING))
        return np.unique(np.append(cohort.time[ends], cohort.time[present][-1]))

    def _hazard_at(self, times: Floats) -> Floats:
        """The cumulative hazard of a subject with the mean covariates and the mean offset."""
        last_rows = self._fitted().cohort.time.searchsorted(times, "right") - 1
        roots = [each.hazard[last_rows] ** (1 / len(self._hazards)) for each in self._hazards]
        return np.asarray(np.prod(roots, axis=0))

    def compare(self, other: "CoxPH | None" = None) -> NestedTest:
        """Test whether the larger of two nested fits adds anything to the smaller.

        This is the sound test of a marker's added value: a difference in AUC between nested
        models, on their training data, has almost no power. Without `other`, the smaller model
        has no covariates. With competing events, the test is of the cause's hazard.

        The result has `statistic`, `df` and `p_value`. The statistic is twice the gain in
        log-likelihood. With weights or clusters that is not chi-squared, so Wald's test with the
        robust covariance takes its place. Pooled fits get the pooled Wald test of Li, Raghunathan
        and Rubin (1991). `method` says which it is.
        """
        self._fitted()
        if other is None:
            return nested_test([Nesting(each) for each in self._hazards])
        if not isinstance(other, CoxPH) or len(other._hazards) != len(self._hazards):
            raise ValueError(
                "`other` must be a fitted CoxPH. Pool both models over the same imputed data sets, "
                "in the same order, or pool neither."
            )
        smaller, larger = sorted((other, self), key=lambda model: len(model.names))
        return nested_test(list(map(Nesting, larger._hazards, smaller._hazards)))

    def to_frame(self, backend: str = "polars") -> Any:
        """A row for each covariate, with the columns of any table of estimates.

        `estimate` is the hazard ratio, `se` its error by the delta method, and `time` the end of
        follow-up. The error that R prints is `coefficient_se`, that of the ratio's logarithm.
        """
        return to_frame(self._columns(), backend)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A forest of the hazard ratios."""
        ax, ratios = plots.axes(ax, "Hazard ratio", ""), self._columns()["estimate"]
        values = np.array([ratios, self.lower, self.upper])
        plots.forest(ax, np.arange(len(ratios)), values, plots.colour(0))
        plots.forest_rows(ax, self.names or [""])
        ax.axvline(1, linestyle=":", color=plots.GREY)
        plots.ratio_axis(ax)
        return ax

    @np.errstate(all="ignore")
    def _columns(self) -> dict[str, Any]:
        end, count = self._grid()[-1], len(self.names)
        return {
            "score": np.full(count, "Cox model", object),
            "covariate": np.array(self.names, object),
            "time": np.full(count, end),
            "estimate": self.hazard_ratios,
            "se": self.hazard_ratios * self.se,
            "lower": self.lower,
            "upper": self.upper,
            "note": np.full(count, "", object),
            "coefficient": self.coefficients,
            "coefficient_se": self.se,
            "p_value": self.p_values,
        }

    def __repr__(self) -> str:
        if not self._hazards:
            return "CoxPH()"
        lines = [self.caption, *self._lines("Cause-specific hazard: " if self.competing else "")]
        if self.competing:
            lines += ["", *self.competing._lines("Competing events: ")]
        return "\n".join(lines)

    def _lines(self, heading: str) -> list[str]:
        fit = self._fitted()
        offset = ", with an offset" * (fit.offset is not None)
        lines = [f"{heading}{len(fit.sets.failures):,} events in {fit.cohort.size:,} rows{offset}"]
        if self.names:
            own = self._columns()
            table = text_table({name: own[name] for name in _PRINTED})
            lines += [table, f"{self.compare()}, against no covariates"]
        if self.aliased:
            lines.append(f"Dropped as aliased: {printable(', '.join(self.aliased))}")
        if fit.separated:
            lines.append(f"Infinite, for want of events: {printable(each_once(fit.separated))}")
        return lines

    def _unfitted(self, *, same_columns: bool) -> "CoxPH":
        """A copy to fit to other subjects."""
        if self._hazards and self._hazards[0].offset is not None:
            raise ValueError(
                "Refitting this CoxPH would lose its offset. Start from a new `CoxPH()`. To "
                "cross-validate, pass a function that fits and predicts with `offset=`."
            )
        copy = CoxPH(level=self.level)
        copy._kept = tuple(self._encoding.levels) if self._hazards and same_columns else self._kept
        return copy

    def _fitted(self) -> Hazard:
        if not self._hazards:
            raise ValueError("This CoxPH is not fitted. Call `fit(surv, X)` first.")
        return self._hazards[0]

    # What scikit-learn asks of the last step of a pipeline.

    def __sklearn_clone__(self) -> "CoxPH":
        # In a pipeline, the earlier steps choose the columns anew for each fit.
        return self._unfitted(same_columns=not self._x_first)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._hazards)

    def __sklearn_tags__(self) -> Any:
        return estimator_tags()


def _is_outcome(value: Any) -> bool:
    return isinstance(value, Surv) or (isinstance(value, np.ndarray) and bool(value.dtype.names))
