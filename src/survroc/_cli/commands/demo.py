"""`survroc demo`."""

import os
from itertools import count
from pathlib import Path

import click

import survroc as sr
from survroc._cli.options import command, option, section

_HORIZONS = (180, 365, 540)
_SCREEN_DPI = 150
_ABOUT = (
    "Survival of 228 people with advanced lung cancer (North Central Cancer Treatment Group, from "
    "the R package survival). The score is a Cox model on age and sex, fitted to the same people."
)


@command(
    section(
        "Output",
        option(
            "--out DIR",
            "The folder for the figure and the report, by default the working one.",
            type=click.Path(file_okay=False, writable=True, path_type=Path),
            default=".",
        ),
    ),
    "demo",
    "demo --out example",
)
def demo(out: Path) -> None:
    """A worked example, with a figure and a report.

    The data are the lung cancer cohort. No file is replaced: a name that is taken gets a number.
    """
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise click.UsageError(f"Cannot make --out {str(out)!r}: {error.strerror}.") from error

    from survroc._cli.output import Printout, show
    from survroc._results import plots
    from survroc._workflows.report.build import build_report

    lung = sr.load_dataset("lung")
    surv = sr.Surv.right(lung["time"], lung["status"] == 2, unit="days")
    scores = {"age and sex": sr.CoxPH().fit(surv, lung[["age", "sex"]]).predict(type="lp")}
    result = sr.auc(surv, scores, _HORIZONS)
    printout = Printout()
    printout.paragraph([_ABOUT], wrap=True)
    printout.result(result, "AUC at horizons in days")
    printout.definitions(result.definitions)
    show(printout)

    figure = plots.to_bytes(
        plots.figure_of(sr.roc(surv, scores, _HORIZONS).plot), "png", _SCREEN_DPI
    )
    title = "Age and sex in advanced lung cancer"
    report = build_report(surv, scores, _HORIZONS, notes=[_ABOUT], title=title, causes="death")
    saved = {
        "ROC curves": _save(out / "survroc-demo-roc.png", figure),
        "report": _save(out / "survroc-demo-report.html", report.to_html().encode()),
    }
    printout = Printout()
    printout.paragraph(["", *(f"Saved the {what} as {path}" for what, path in saved.items())])
    show(printout)


def _save(wanted: Path, content: bytes) -> Path:
    """Under the first name that is free, or whose file is already this very one."""
    from survroc._cli.output import write

    paths = (wanted.with_stem(f"{wanted.stem}-{k}") if k > 1 else wanted for k in count(1))
    path = next(each for each in paths if not os.path.lexists(each) or _holds(each, content))
    if not path.exists():
        write(path, content)
    return path


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
