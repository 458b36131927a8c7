"""The page of a `cross_validate` result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from survroc._base.messages import Message
from survroc._inference.analysis import Analysis
from survroc._results.estimates import Estimates
from survroc._results.roc import RocCurves
from survroc._results.table import rows_where
from survroc._workflows.report import build, methods, summary
from survroc._workflows.report.cohort import FollowUp
from survroc._workflows.report.methods import Methods
from survroc._workflows.report.page import (
    Chart,
    Gallery,
    Page,
    PageTable,
    Row,
    Section,
    TableCell,
    Text,
    absent,
    chart,
)
from survroc._workflows.report.results import main_time
from survroc._workflows.report.wording import (
    Wording,
    and_list,
    defined_times,
    number,
    p_value,
    percent,
    values,
)

_CONCORDANCES = {"concordance": "Uno's C", "harrell": "Harrell's C", "antolini": "Antolini's C"}
_TITLES = {"auc": "AUC", **_CONCORDANCES, "brier": "Brier score", **summary.CALIBRATION}
# More folds than this are too small to be judged one by one, and could describe single subjects.
_MOST_FOLDS, _LEAST_PER_FOLD = 20, 10


@dataclass(frozen=True, eq=False, repr=False)
class ValidationReport(Page):
    """The page of a cross-validation, with `save`, `to_html`, `export` and `methods`."""

    _result: Any  # A `CrossValidation`, whose module imports this one.
    _follow_up: FollowUp

    @classmethod
    def _of(cls, result: Any, *words: Any) -> Self:
        """`words` are the user's own, as `read_wording` takes them."""
        if "auc" not in result.measures:
            raise ValueError("Call `report` on the whole result, and not on one of its measures.")
        analysis = _first_repeat(result)
        if analysis.labels:
            text = (
                "The page is about one whole cohort. Leave out {@by}, or print this result for "
                "each group's figures."
            )
            raise ValueError(Message("page_of_groups", text))
        build.check_size(len(analysis.names), len(analysis.times))
        subjects = analysis.study.cohort.subjects
        level = percent(result.out_of_fold.level) * bool(analysis.spec.inference)
        wording = replace(build.read_wording(subjects.surv, *words), level=level)
        return cls(result, FollowUp.of(subjects, wording))

    def methods(self) -> str:
        return Methods(self._sentences).as_text()

    def __repr__(self) -> str:
        return f"ValidationReport({self._title()!r}): write it with save(path) or export(directory)"

    @property
    def _wording(self) -> Wording:
        return self._follow_up.wording

    @property
    def _area(self) -> Estimates:
        area: Estimates = self._result.out_of_fold
        return area

    def _title(self) -> str:
        return self._wording.title or "Cross-validation"

    def _sections(self) -> list[Section]:
        area, wording, time = self._area, self._wording, main_time(self._area)
        top, details = [Text(summary.NO_AUC, "headline")], []
        if time is not None:
            headline = summary.headline(f"Out of fold at {wording.when(time)}", area, time, wording)
            top = [
                *summary.cautions([values(area, time=time)], wording),
                Text(headline, "headline"),
            ]
            details = [self._optimism(), self._folds(time), self._curves()]
        return [
            Section("answer", "", [*self._follow_up.opening(), *top]),
            self._follow_up.section(),
            self._summary(),
            *details,
            Methods(self._sentences).section(),
        ]

    def _summary(self) -> Section:
        found = {measure: self._result[measure].out_of_fold for measure in self._result.measures}
        table = summary.Summary(self._area, self._wording)
        for time in defined_times(self._area):
            when = self._wording.when(time)
            for name in filter(found.__contains__, _CONCORDANCES):
                title, up_to = _TITLES[name], f"up to {when}"
                table.compare(summary.DISCRIMINATION, title, found[name], up_to, time=time)
            if "calibration" in found:
                table.calibration(found["calibration"], f"at {when}", time=time)
            if "brier" in found:
                table.brier(found["brier"], f"at {when}", time=time)
        if "brier" in found:
            table.time_average(summary.ACCURACY, "Integrated Brier score", found["brier"])
        return table.section("Out-of-fold performance")

    def _optimism(self) -> Section:
        result, wording = self._result, self._wording
        parts: dict[str, list[Row]] = {}
        for measure in result.measures:
            own = result[measure]
            shown = {"Out of fold": own.out_of_fold, "Apparent": own.apparent}
            shown |= {"Bootstrap-corrected": own.corrected} if result.corrected else {}
            plain = {"Optimism": own.optimism}
            if result.corrected:
                plain = {"Cross-validation optimism": own.optimism}
                plain |= {"Bootstrap optimism": own.bootstrap_optimism}
            plain |= {"SD over repeats": own.spread} if len(result.folds) > 1 else {}
            tests = {"Permutation p-value": own.p_value} if result.permutations else {}
            table, found = own.out_of_fold._columns(), [values(x, key="") for x in shown.values()]
            # A decision curve shows every threshold, so about ten are enough here.
            thresholds = np.unique(table.get("threshold", []))
            step = 1 + len(thresholds) // 10
            wanted = {"time": defined_times(self._area), "threshold": thresholds[step - 1 :: step]}
            for row in np.flatnonzero(rows_where(table, wanted)):
                title = _TITLES.get(table["measure"][row] if "measure" in table else measure)
                title = title or f"Net benefit at a risk of {percent(table['threshold'][row])}"
                heading = TableCell(title, (f"({table['score'][row]})",))
                parts.setdefault(f"At {wording.when(table['time'][row])}", []).append(
                    wording.row(heading, (each[row] for each in found))
                    + [TableCell(number(each.flat[row])) for each in plain.values()]
                    + [TableCell(p_value(each.flat[row])) for each in tests.values()]
                )
        optimism = "Optimism is that minus the out-of-fold value, which is the one to report."
        if result.corrected:
            optimism = (
                "Cross-validation optimism is that minus the out-of-fold value, which is the one "
                "to report. Bootstrap optimism is the apparent minus the bootstrap-corrected value."
            )
        about = Text(
            "An apparent value is that of each model fitted on all subjects and judged on the same "
            f"ones. {optimism}"
        )
        caption = f"Out-of-fold against apparent performance{wording.brackets}"
        page = PageTable("optimism", caption, ["Measure", *shown, *plain, *tests], parts, "Horizon")
        return Section("optimism", "Optimism", [about, page])

    def _folds(self, time: float) -> Section:
        result, wording, names = self._result, self._wording, self._area.names
        sizes = np.bincount(result.folds[0])
        if len(sizes) > _MOST_FOLDS or sizes.min() < _LEAST_PER_FOLD:
            reason = (
                f"a table needs at most {_MOST_FOLDS} folds, of {_LEAST_PER_FOLD} subjects or more"
            )
            return Section("folds", "Folds", [absent(reason)])
        per_fold, prefix = result.per_fold(), "" if result._plan.names else "Fold "
        found = [values(per_fold, key="group", score=name, time=time) for name in names]
        rows = [
            wording.row(TableCell(f"{prefix}{fold}"), (each[fold] for each in found))
            for fold in found[0]
        ]
        which = " of the first repeat" * (len(result.folds) > 1)
        caption = f"AUC at {wording.when(time)} in each fold{which}{wording.brackets}"
        table = PageTable("folds", caption, ["Held out", *names], {"": rows})
        return Section("folds", "Folds", [table])

    def _in_unit(self, measure: str) -> Any:
        """Its out-of-fold result, with the unit of time that the page was given."""
        own = self._result[measure].out_of_fold
        return replace(own, definitions=replace(own.definitions, unit=self._wording.unit or None))

    def _curves(self) -> Section:
        result, names = self._result, self._area.names
        figures: list[Chart] = []
        for time in defined_times(self._area):
            curves = {"roc": RocCurves._from(self._in_unit("auc"))._where(time=time)}
            if "calibration" in result:
                curves["calibration"] = self._in_unit("calibration").at(time)
            if "net_benefit" in result:
                curves["decision-curve"] = self._in_unit("net_benefit")._where(time=time)
            figures += (chart(f"{key}-{time:.7g}", each, names) for key, each in curves.items())
        about = "These are of the out-of-fold predictions, over all folds and repeats."
        return Section("roc", "Curves", [Text(about), Gallery(figures)])

    def _sentences(self, text: Methods) -> Iterator[str]:
        result, wording = self._result, self._wording
        analysis, repeats = _first_repeat(result), len(result.folds)
        yield from methods.on_cohort(self._follow_up, self._area.names, text)
        splits = result._plan.description
        count, groups, seed = map(splits.fields.get, ("count", "groups", "seed"))
        drawn = "given beforehand"
        if result._plan.names:
            drawn = "the groups, each left out in turn"
        elif splits.code == "drawn_folds":
            whole = f", with each of {groups:,} groups kept whole" if groups else ""
            drawn = f"stratified by event status{whole} (seed {seed})"
        yield (
            f"Each model was refitted in {count}-fold cross-validation"
            f"{f', repeated {repeats:,} times,' * (repeats > 1)} and judged on the subjects held "
            f"out. Folds were {drawn}."
        )
        yield from map(wording.sentence, getattr(self._area.definitions, "fitting", ()))
        yield from methods.on_auc(self._follow_up, self._area, analysis, text)
        if not defined_times(self._area):
            return
        yield from methods.on_design(analysis, wording, text)
        if names := [_TITLES[name] for name in _CONCORDANCES if name in result]:
            source = f" {text.cite('concordance')}" if "concordance" in result else ""
            pairs = methods.on_competing_pairs(self._follow_up, text)
            yield (f"Concordance was measured by {and_list(names)}{source}{pairs}.")
        others = {"brier": ("the Brier score", "brier"), "net_benefit": ("net benefit", "decision")}
        if also := [f"{name} {text.cite(key)}" for m, (name, key) in others.items() if m in result]:
            yield (f"The same fits gave {and_list(also)} at those horizons.")
        if "calibration" in result:
            yield (methods.on_calibration(text))
        shown = [result[measure].out_of_fold for measure in result.measures]
        yield from methods.on_inference(analysis, self._follow_up, shown)
        if result._plan.distinct > 1:
            factor = result._plan.between_factor
            added = (
                f", and their variances added {factor:.2g} times that between repeats; upper "
                "limits for discrimination were raised to allow for the smaller training sets"
            )
            yield (f"Estimates were averaged over the repeats{added * bool(wording.level)}.")
        if result.corrected:
            rule = "Harrell's" if result.correction == "harrell" else "the .632+"
            yield (f"Apparent values were also corrected by {rule} bootstrap.")
        if result.permutations:
            yield (
                f"A permutation test {text.cite('permutation')} repeated the whole "
                f"cross-validation on {result.permutations:,} shuffles of the outcomes."
            )


def _first_repeat(result: Any) -> Analysis:
    analysis: Analysis = result._repeats[0].analysis
    return analysis
