"""`survroc report`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from survroc._base.messages import Message, quoted
from survroc._cli import options
from survroc._cli.options import EXAMPLE, Settings, command, option
from survroc._cli.paths import writable

if TYPE_CHECKING:
    from survroc._cli.dataset import Dataset


@command(
    f"report {EXAMPLE} --score risk --at 365,730 -o report.html",
    "report trial.xlsx --time years --event died --risk p5=5 --at 1,3,5 --export results",
    heading="Content",
    without=["format"],
)
@option("--title TEXT", "The page's heading.")
@option("--cause CODE=NAME", "What to call an event.", multiple=True)
@option("--cuts [COL=]X,...", options.CUTS, multiple=True)
@option("--threshold RISK", "Where the summary gives net benefit.", type=float)
@option("--omit SECTION", "Leave out a section, such as cutoffs.", multiple=True)
@option("-o --output FILE", "The page.", type=options.OUTPUT_PATH, heading="Output")
@option(
    "--export DIR",
    "Save every figure and table as files in this folder.",
    type=options.OUTPUT_FOLDER,
    heading="Output",
)
def report(
    title: str | None,
    cause: Sequence[str],
    cuts: Sequence[str],
    threshold: float | None,
    omit: Sequence[str],
    output: str | None,
    export: Path | None,
    **given: Any,
) -> None:
    """One HTML page with all that a reviewer will ask for.

    A column in --risk adds calibration and decision curves. The page works offline, and holds no
    ids, no unused columns and no table of subjects.
    """
    settings = Settings.taken_from(given)
    if output is None and export is None:
        raise click.UsageError("Name the page with -o, or a folder for its parts with --export.")
    path = writable("-o", output, settings.files)
    if path and path.suffix.lower() not in ("", ".html", ".htm"):
        raise click.UsageError(f"-o {output!r} must end in .html. For a PDF, print that page.")

    from survroc._cli.dataset import in_file_terms, read_dataset
    from survroc._cli.output import finding, paragraph, result, show, tell, write
    from survroc._cli.predictions import read_cuts
    from survroc._workflows.report.evaluate import build_report
    from survroc._workflows.report.wording import Wording

    data = read_dataset(settings, risks_apart=True)
    samples: list[Any] = data.each(lambda d: (d.surv, d.scores, d.options()))
    surv, scores, _ = samples[0]
    notes, left_out = _for_the_page(data.notes)
    design = {"by": data.settings.by, "within": data.settings.within}
    with in_file_terms(data.settings, data.imputations[0].columns):
        names = {argument: name for argument, name in design.items() if name}
        causes = _causes(data, cause)
        wording = Wording(surv, scores, title, None, notes, causes, left_out, data.reversed, names)
        page = build_report(
            samples,
            data.horizons,
            wording,
            data.predictions.risks,
            threshold,
            read_cuts(cuts, list(scores)),
            omit=[name for each in omit for name in each.split(",")],
        )
    saved = [f"Saved {len(page.export(export)):,} files in {export}"] if export else []
    if output is not None:
        write(path, page.to_html().encode())
        if path is None:
            return tell([*data.notes, *saved])
        saved.append(f"Saved the report as {path}")
    # Small subgroups can have dozens of lesser findings, which would bury the rest.
    shown = [each for each in page.findings if each.serious or each.group is None]
    if rest := len(page.findings) - len(shown):
        saved.append(f"Further findings on subgroups, which the report lists: {rest:,}")
    return show([*map(finding, shown), result(page.auc), paragraph(saved)], data.notes)


def _for_the_page(notes: Sequence[str]) -> tuple[list[str], dict[str, int]]:
    """Notes without places in the file, since people pass the page on, and the rows left out."""
    kept, left_out = [], Counter[str]()
    for note in notes:
        code, fields = (note.code, note.fields) if isinstance(note, Message) else ("", {})
        if code == "dropped":
            left_out[fields["reason"]] += fields["count"]
        elif code != "event_source":  # The page has its own sentence for that.
            kept.append(f"{fields['what']}." if code == "located" else note)
    return kept, left_out


def _causes(data: "Dataset", given: Sequence[str]) -> dict[str, str] | str | None:
    """Names by code or, without competing events, the one event's name. The file may have them."""
    from survroc._cli.outcome import word_of
    from survroc._data.event_codes import COMPETING, EVENT

    events, competing = (
        list(data.endings.counts(data.columns, kind)) for kind in (EVENT, COMPETING)
    )
    names = {code: word_of(code) for code in competing + events if word_of(code) != code}
    for typed in given:
        code, _, name = typed.rpartition("=")
        named = data.endings.codes.named(code) if code else events
        if not set(named) <= {*events, *competing} or not name.strip():
            raise ValueError(f"--cause {quoted(typed)} must be an event's code, then = and a name.")
        names |= dict.fromkeys(named, name.strip())
    if not names:
        return None
    event = " or ".join(dict.fromkeys(names.get(code, code) for code in events))
    return names if competing else event
