"""`survroc scan`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from survroc._cli import options
from survroc._cli.estimates import Wanted
from survroc._cli.options import command, option, section
from survroc._cli.paths import Destination
from survroc._cli.settings import Settings

_TOP = 20


@command(
    [
        click.Argument(["files"], nargs=-1, required=True, metavar="OUTCOMES [MATRIX]"),
        *options.data(options.horizons(required=False), options.reverse()),
        *section(
            "Markers",
            option(
                "--measure",
                "The AUC at each horizon (the default), or concordance, which needs none.",
                type=options.choice("auc", "concordance"),
                default="auc",
            ),
            option("--meta-analysis", "Pool each marker's estimates and tests over --by."),
            option("--exclude NAME", "This is not a marker. Repeatable.", multiple=True),
            option("--matrix-id COL", "MATRIX's ids or marker names, if not its first text."),
            option(
                "--sample-type CODE",
                "The type of TCGA sample to use, such as 06. By default the primary tumour.",
                multiple=True,
            ),
            option(
                "--top N",
                f"Keep the N results with the smallest p-values. A table shows {_TOP} by default.",
                type=click.IntRange(1),
            ),
        ),
        *options.output("the estimates"),
        *options.shared(without=("measured",)),
    ],
    "scan clinical.tsv genes.tsv.gz --id patient --time months --event died --at 36",
    "scan cohort.csv --time days --event died --measure concordance --within batch -o all.csv",
)
def scan(
    measure: str,
    meta_analysis: bool,
    exclude: Sequence[str],
    matrix_id: str | None,
    sample_type: Sequence[str],
    top: int | None,
    **given: Any,
) -> None:
    """The AUC or concordance of every marker, with p-values and q-values.

    OUTCOMES has one row for each subject. MATRIX has subjects in rows or in columns, and is joined
    by --id. Without it, the markers are the other columns of OUTCOMES. An estimate under 0.5 means
    that lower values go with higher risk.
    """
    reverse = given.pop("lower_is_worse")
    settings = Settings.taken_from(given)
    destination = Destination.taken_from(given, *settings.files)
    Wanted(meta_analysis=meta_analysis).check(settings)
    if measure == "auc" and not settings.at:
        raise click.UsageError("The AUC needs horizons. Give --at, or --measure concordance.")

    import numpy as np

    from survroc._cli import scanning
    from survroc._cli.output import deliver
    from survroc._cli.predictions import one_of
    from survroc._cli.printout import Printout

    types = [each.strip().zfill(2) for typed in sample_type for each in typed.split(",")]
    data, markers, notes = scanning.read_markers(settings, (), matrix_id, exclude, types)
    reverse = [one_of(markers.names, name, "--lower-is-worse") for name in reverse]
    markers = replace(markers, negated=frozenset(reverse))
    result, columns, on_gaps = scanning.scan_markers(data, markers, measure, meta_analysis)

    # Without p-values, the distance from chance orders the markers.
    distance = -np.abs(columns["estimate"] - 0.5)
    best = np.lexsort((distance, columns.get("p_value", distance)))[: top or _TOP]
    strongest = {name: values[best] for name, values in columns.items()}

    def fill(printout: Printout) -> None:
        title = f"{result.measure}: the {len(best):,} strongest of {len(distance):,} results"
        printout.table(title, strongest)
        printout.definitions(result.definitions, reverse)

    tables = [strongest if top else columns]
    deliver(destination, fill, tables, [*notes, *on_gaps], result.plot)
