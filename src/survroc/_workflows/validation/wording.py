"""What each estimate of a validation means, and what its interval covers and leaves out."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from survroc._base.messages import Message
from survroc._data.models import weight_argument
from survroc._results.definitions import Definitions
from survroc._workflows.validation.refits import Refitter
from survroc._workflows.validation.splits import Plan

APPARENT = Message("apparent", "they treat the fitted model as given, and leave out its optimism")
CORRECTIONS = {
    ".632+": Message(
        "corrected",
        "each refits the model, then judges it on the subjects left out (.632+), so the limits "
        "cover both fitting and testing; they leave out choices made before this call",
    ),
    "harrell": Message(
        "harrell_corrected",
        "each refits the model, and the mean excess of its value there over that on all subjects "
        "is taken off the apparent value (Harrell); the limits come from the spread of that excess",
    ),
}
_TWO_OPTIMISMS = (
    "Optimism: apparent minus the out-of-fold estimate; bootstrap_optimism is apparent minus "
    "corrected"
)
_ONE_REPEAT = Message("one_repeat", "with one repeat, the variance of a mean over folds is doubled")
_REPEATS = Message(
    "several_repeats", "they cover the sampling of both test subjects and training sets"
)


@dataclass(frozen=True)
class ValidationDefinitions(Definitions):
    """`fitting` says how the models were fitted, and the others what was resampled."""

    fitting: tuple[str, ...] = ()
    corrected: str | None = None
    permutations: int = 0

    def lines(self) -> list[str]:
        corrected = [_TWO_OPTIMISMS, f"Corrected: {self.corrected}"] if self.corrected else []
        tested = f"P-values: one-sided, from {self.permutations:,} permutations of the outcomes"
        corrected += [tested] * bool(self.permutations)
        return [*super().lines(), *corrected, *(f"Fitting: {each}" for each in self.fitting)]


def stated(own: Definitions, scope: Message, fitting: tuple[str, ...]) -> ValidationDefinitions:
    """`scope` says what the limits cover."""
    if isinstance(own.inference, Message):
        inference = Message("scope", "{limits}; {scope}", limits=own.inference, scope=scope)
        own = replace(own, inference=inference)
    return ValidationDefinitions(**vars(own), fitting=fitting)


def out_of_fold(
    own: Definitions, plan: Plan, compares_scores: bool, fitting: tuple[str, ...]
) -> ValidationDefinitions:
    use = "pairs are compared within each, then averaged" if compares_scores else "risks are pooled"
    own = replace(own, folds=Message("folds", "{splits}; " + use, splits=plan.description))
    return stated(own, _REPEATS if plan.distinct > 1 else _ONE_REPEAT, fitting)


def pooling(plan: Plan, ranks: bool) -> Message:
    text = (
        "the mean of {repeats:,} repeats, with {factor:.2g} times the variance between them added"
    )
    text += "; upper limits, but not those of differences, allow for smaller training sets" * ranks
    return Message("repeats", text, repeats=len(plan.folds), factor=plan.between_factor)


def fitting(
    refitter: Refitter, negated: Collection[str], no_risks: Collection[str], censored: bool
) -> tuple[Message, ...]:
    """Whatever was done to the models' input or output."""
    models = refitter.models if refitter.weights is not None else {}
    weighted = [name for name, model in models.items() if weight_argument(model)]
    done = [
        ("negated", negated, "predicted survival times are negated to give risk scores"),
        ("no_risks", no_risks, "there are scores but no risks, so no measures of risks"),
        (
            "cause_specific",
            list(refitter.models) * censored,
            "competing events are censored in training, but not in the measures",
        ),
        ("weighted", weighted, "sampling weights are used in training and in the measures"),
        (
            "unweighted",
            [name for name in models if name not in weighted],
            "sampling weights are used in the measures but not in training, which takes none",
        ),
    ]
    return tuple(
        Message(code, "for {names:list}, " + what, names=names)
        for code, names, what in done
        if names
    )
