"""`survroc demo`."""

import os
from itertools import count
from pathlib import Path

import survroc as sr
from survroc._cli.curves import draw_curves
from survroc._cli.output import render, show, write
from survroc._cli.page import Page
from survroc._workflows.report.build import build_report

_HORIZONS = (180, 365, 540)
_ABOUT = (
    "Survival of 228 people with advanced lung cancer (North Central Cancer Treatment Group, from "
    "the R package survival). The score is a Cox model on age and sex, fitted to the same people."
)


def run(folder: Path) -> None:
    lung = sr.load_dataset("lung")
    surv = sr.Surv.right(lung["time"], lung["status"] == 2)
    scores = {"age and sex": sr.CoxPH().fit(surv, lung[["age", "sex"]]).predict(type="lp")}
    result = sr.auc(surv, scores, _HORIZONS)
    page = Page()
    page.paragraph([_ABOUT], wrap=True)
    page.table("AUC at horizons in days", result._columns())
    page.definitions(result.definitions)
    show(page)

    curves = [sr.roc(surv, scores, time) for time in _HORIZONS]
    figure = render(lambda figure: draw_curves(figure, [curves]), "png")
    title = "Age and sex in advanced lung cancer"
    report = build_report(surv, scores, _HORIZONS, notes=[_ABOUT], title=title, unit="days")
    saved = {
        "ROC curves": _save(folder / "survroc-demo-roc.png", figure),
        "report": _save(folder / "survroc-demo-report.html", report.to_html().encode()),
    }
    page = Page()
    page.paragraph(["", *(f"Saved the {what} as {path}" for what, path in saved.items())])
    show(page)


def _save(wanted: Path, content: bytes) -> Path:
    """Under the first name that is free, or whose file is already this very one."""
    paths = (wanted.with_stem(f"{wanted.stem}-{k}") if k > 1 else wanted for k in count(1))
    path = next(each for each in paths if not os.path.lexists(each) or _holds(each, content))
    if not path.exists():
        write(path, content)
    return path


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
