"""What each estimate of a validation means, and what its interval covers and leaves out."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from survroc._base.messages import listing
from survroc._inference.analysis import Analysis
from survroc._results.definitions import Definitions, define
from survroc._workflows.validation.refits import Refitter
from survroc._workflows.validation.splits import Plan

_OUT_OF_FOLD = (
    "they cover the sampling of test subjects and leave out that of training sets, "
    "so they are too narrow for a model that changes much between folds"
)
_APPARENT = "they treat the fitted model as given, and leave out its optimism"
_CORRECTED = (
    "each refits the model, then judges it on the subjects left out (.632+), "
    "so the limits cover both fitting and testing; they leave out choices made before this call"
)


@dataclass(frozen=True)
class ValidationDefinitions(Definitions):
    """`fitting` says how the models were fitted, and `corrected` what the bootstrap did."""

    fitting: tuple[str, ...] = ()
    corrected: str | None = None

    def lines(self) -> list[str]:
        corrected = [f"Corrected: {self.corrected}"] if self.corrected else []
        return [*super().lines(), *corrected, *(f"Fitting: {each}" for each in self.fitting)]


def out_of_fold(analysis: Analysis, plan: Plan, fitting: tuple[str, ...]) -> ValidationDefinitions:
    repeats = len(plan.folds)
    folds = f"{plan.description}; pairs are compared within each fold, then averaged"
    if repeats > 1:
        folds += f"; the mean of {repeats:,} repeats, with the error of one"
    return replace(_stated(analysis, _OUT_OF_FOLD, fitting), folds=folds)


def apparent(analysis: Analysis, fitting: tuple[str, ...]) -> ValidationDefinitions:
    return _stated(analysis, _APPARENT, fitting)


def corrected(analysis: Analysis, fitting: tuple[str, ...]) -> ValidationDefinitions:
    return _stated(analysis, _CORRECTED, fitting)


def fitting(refitter: Refitter, negated: Collection[str], censored: bool) -> tuple[str, ...]:
    """Whatever was done to the models' input or output."""
    weighted = [name for name, model in refitter.models.items() if model.takes_weights]
    unweighted = [name for name in refitter.models if name not in weighted]
    has_weights = refitter.weights is not None
    done = {
        "predicted survival times are negated to give risk scores": negated,
        "competing events are censored in training, but not in the AUC": (
            refitter.models if censored else ()
        ),
        "sampling weights are used in training and in the AUC": weighted if has_weights else (),
        "sampling weights are used in the AUC but not in training, which does not take them": (
            unweighted if has_weights else ()
        ),
    }
    return tuple(f"for {listing(names)}, {what}" for what, names in done.items() if names)


def _stated(analysis: Analysis, scope: str, fitting: tuple[str, ...]) -> ValidationDefinitions:
    stated = define(analysis)
    if analysis.inference:
        stated = replace(stated, inference=f"{stated.inference}; {scope}")
    return ValidationDefinitions(**vars(stated), fitting=fitting)
