"""Every command ends in an answer, or in a short message of our own that leaves no file behind."""

import datetime
import gzip
import io
import json
import re
import traceback
import zipfile
from pathlib import Path

import click
import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner

from survroc._cli.main import main
from tests.io.test_tables import parquet, workbook
from tests.odd.inputs import CASES, Draw
from tests.odd.test_library import PACKAGE

NAMES = ["<b>$x$", "^.*$", "*", "=1+1", "a,b", 'a "b"', "血清\u202e", "a\nb", "-x", "0", "y" * 300]
CELLS = [
    *(None, "NA", "text", "1,5", "1,234", "12%", "inf", "-1", "1e999", "2020-01-01", "TRUE", '"'),
    *("#", " ", "\x1b[31m", "9" * 400, "\u0661"),
]
TYPES = [
    *(pl.Boolean, pl.Int8, pl.UInt64, pl.Int128, pl.Float32, pl.Decimal(38, 10), pl.String),
    *(pl.Date, pl.Datetime("ns"), pl.Duration("ms"), pl.Time),
]
NUMBERS = ["0", "-1", "1", "2", "0.5", "0.9999999999999999", "1e-99", "1e99", "1e-320", "1e308"]
WORDS = [
    *("", " ", "-", "1e999", "nan", "inf", "9" * 30, "text", "t", "e", "x", "g", "id", "1,2"),
    *("0:9:1e-99", "p=1", "p=²", "²", "hex", "idna", "utf-16", "\x1b[31m", "\udcff"),
]
# Each is valid as it stands, for a command that has it.
SHARED = [
    *("--cases incident", "--bandwidth 1 --cases incident", "--kernel gaussian --cases incident"),
    *("--controls event-free", "--censoring cox", "--covariate y --censoring by-score"),
    *("--covariate g --censoring cox --categorical g", "--strata g", "--bootstrap 4"),
    *("--no-intervals", "--level 0.5", "--weights p", "--cluster g", "--folds g", "--jobs 2"),
    *("--decimal .", "--lower-is-worse x", "--drop-missing", "--by g", "--within g"),
    *("--landmark 1", "--unit days", "--drop-negative", "--missing 98"),
]
# These suit only some files, or need another option.
SELDOM_VALID = [
    *("--seed 1", "--sheet 1", "--encoding cp1252", "--event-value 1", "--censored-value 0"),
    *("--entry p", "--imputation g", "--censored-time p", "--start p", "--competing-value 2"),
    "--where e=1",
]
OWN = {
    "auc": ["--score y", "--reference x", "--contrasts", "--band", "--integrate-by events"],
    "roc": ["--score y", "--threshold 0", "--sensitivity 0.9", "--cost-ratio 2"],
    "diagnose": ["--score y", "--group g", "--table influence", "--table dependence"],
    "concordance": ["--score y", "--tau 9", "--method harrell", "--contrasts", "--order x=a,b"],
    "brier": ["--ipa", "--integrated", "--meta-analysis", "--differences group", "--risk p=1"],
    "calibration": ["--groups 2", "--table smooth", "--table d-calibration", "--id id"],
    "net-benefit": ["--threshold 0.2", "--standardised", "--reference p", "--date-format %Y"],
    "risk-groups": ["--cuts 0", "--groups 2", "--table test", "--table curves"],
    "scan": [
        "--measure concordance",
        "--exclude x",
        "--sample-type 06",
        "--top 2",
        "--matrix-id id",
        "--matrix-sheet 1",
    ],
    "report": ["--score y", "--risk p", "--title x", "--unit days"],
}


def as_csv(frame, separator=","):
    return frame.write_csv(separator=separator).encode()


def as_gzip(frame):
    return gzip.compress(as_csv(frame, "\t"), mtime=0)


def as_xlsx(frame):
    rows = frame.with_columns(pl.selectors.float().replace([np.inf, -np.inf], None)).rows()
    return repacked(workbook(data=[frame.columns, *rows]), "docProps/core.xml", lambda _: b"")


def repacked(content, name, change):
    """The workbook with one part changed. Without any dates, a seed gives the same bytes."""
    packed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(packed, "w") as new:
        for each in old.namelist():
            part = change(old.read(each)) if each == name else old.read(each)
            new.writestr(zipfile.ZipInfo(each), part, zipfile.ZIP_DEFLATED)
    return packed.getvalue()


WRITERS = [as_csv, as_gzip, parquet, as_xlsx]


def cohort(d, *, odd):
    if not odd:
        d.size = 40
        d.time, d.status = d.rng.integers(1, 20, 40) * 1.0, d.rng.integers(2, size=40)
    elif not d.careless and d.unit != 1:  # The command takes no horizon so small or so large.
        d.time = (d.time / d.unit).round()
    numbers = d.numbers if odd else lambda: d.rng.normal(size=d.size)
    columns = {"id": [f"s{row}" for row in range(d.size)], "t": d.time, "e": d.status}
    columns |= {
        "x": numbers(),
        "y": numbers(),
        "g": d.rng.choice(NAMES[: d.pick(*d.if_careless(1), 3)], d.size),
    }
    return pl.DataFrame(columns | {"p": d.probabilities() if odd else d.rng.random(d.size)})


def markers(d, frame):
    matrix = frame.select("id", "x", "y")
    return d.pick(matrix, matrix.transpose(include_header=True, column_names="id"))


def spoiled(d, frame, write):
    """One column gets odd cells or, where the format has types, an odd type."""
    column = frame[:, int(d.rng.integers(frame.width))]
    if write is parquet and d.rng.random() < 0.6:
        if column.dtype == pl.String:
            return frame.with_columns(column.cast(d.pick(pl.Binary, pl.Categorical)))
        retyped = (
            pl.col(column.name).cast(pl.Int64, strict=False).cast(d.pick(*TYPES), strict=False)
        )
        return frame.with_columns(d.pick(retyped, retyped, retyped, pl.struct(retyped)))
    if write is as_xlsx and d.rng.random() < 0.2:
        return frame.with_columns(pl.lit(datetime.date(2020, 1, 1)).alias(column.name))
    rows = d.pick(range(frame.height), [d.rng.integers(frame.height)])
    return frame.with_columns(column.cast(pl.String).scatter(list(rows), d.pick(*CELLS)))


def broken(d, content):
    at, size = int(d.rng.integers(len(content))), d.pick(1, 1, 4, 64)
    flipped = bytes([content[at] ^ 1 << d.rng.integers(8)])
    return content[:at] + d.pick(
        b"",
        flipped + content[at + 1 :],
        flipped + content[at + 1 :],
        d.rng.bytes(size) + content[at:],
        d.rng.bytes(size) + content[at + size :],
        bytes(size) + content[at + size :],
    )


def damaged(d, frame):
    write = d.pick(*WRITERS)
    if write is parquet:
        options = {"compression": d.pick("zstd", "snappy", "uncompressed"), "row_group_size": 25}
        return broken(d, parquet(frame, **options))
    if write is as_xlsx and d.rng.random() < 0.5:  # Beneath the archive's checksums.
        part = d.pick("worksheets/sheet1", "worksheets/sheet1", "sharedStrings", "workbook")
        return repacked(write(frame), f"xl/{part}.xml", lambda xml: broken(d, xml))
    return broken(d, write(frame))


def command_line(d, name, chance):
    """Each option is given with this chance."""
    line = ["--time", "t", "--event", "e", "--at", repr(float(np.sort(d.time)[d.size // 2]))]
    line += ["--id", "id"] if name == "scan" else ["--score", "x"]
    if name in ("brier", "calibration", "net-benefit"):
        line[-2:] = ["--risk", "p"]
    if set(d.status) == {0, 1, 2}:
        line += ["--event-value", "1", "--censored-value", "0"]
    for option in options_of(name, *d.if_careless(*SELDOM_VALID)):
        line += option.split() if d.rng.random() < chance else []
    return line


def options_of(name, *more):
    known = {flag for parameter in main.commands[name].params for flag in parameter.opts}
    return [each for each in (*SHARED, *more) if each.split()[0] in known] + OWN[name]


def choose_command(d):
    """Pages and plots are slow, so they are rare."""
    return (
        "report" if d.rng.random() < 0.03 else d.pick(*(name for name in OWN if name != "report"))
    )


def odd_table(d):
    name, frame, write = choose_command(d), cohort(d, odd=True), d.pick(*WRITERS)
    matrix, line = markers(d, frame), command_line(d, name, 0.04)
    frame, matrix = (spoiled(d, f, write) if d.rng.random() < 0.15 else f for f in (frame, matrix))
    renamed = {d.pick("t", "e", "x", "g", "id"): d.pick(*NAMES)} if d.rng.random() < 0.3 else {}
    files = [write(each.rename(renamed, strict=False)) for each in (frame, matrix)]
    return name, files, [renamed.get(word, word) for word in line]


def odd_option(d):
    name, frame = choose_command(d), cohort(d, odd=False)
    line, write = command_line(d, name, 0.03), d.pick(as_csv, as_csv, as_xlsx)
    chosen = d.pick(*options_of(name, *SELDOM_VALID), *OWN[name], "--at 1", "--at 1")
    option, *value = chosen.split()[:2]
    if option in line[6:] or option == "--at":  # A single value given twice is refused.
        del line[line.index(option) : line.index(option) + 1 + len(value)]
    line += [option, *(d.pick(*d.pick(NUMBERS, NUMBERS, WORDS, NAMES)) for _ in value)]
    line += chosen.split()[2:]
    return name, [write(frame), write(markers(d, frame))], line


def damaged_table(d):
    name, frame = choose_command(d), cohort(d, odd=False)
    line = [*command_line(d, name, 0), "--weights", "p", "--strata", "g"]
    return name, [damaged(d, frame), as_csv(markers(d, frame))], line


def damaged_matrix(d):
    frame = cohort(d, odd=False)
    return "scan", [as_csv(frame), damaged(d, markers(d, frame))], command_line(d, "scan", 0)


def run(use, d, folder):
    """Whether the command gave an answer."""
    name, files, line = use(d)
    inputs = [folder / "cohort", folder / "matrix"][: 1 + (name == "scan")]
    for path, content in zip(inputs, files, strict=False):
        path.write_bytes(content)
    outputs = {"-o": folder / ("out.html" if name == "report" else d.pick("out.json", "out.txt"))}
    if name != "report" and d.rng.random() < 0.02:
        outputs["--plot"] = folder / "out.svg"
    first = d.pick(inputs[0], inputs[0], "-")
    words = [name, first, *inputs[1:], *line, *(word for each in outputs.items() for word in each)]
    # This mode hands over the error, with its causes, that Click would print before exiting.
    result = CliRunner().invoke(main, list(map(str, words)), files[0], standalone_mode=False)
    assert "\x1b" not in result.output
    assert "Warning" not in result.stderr.replace("Warning: Glyph", "")
    if result.exit_code:
        check_refusal(result)
        outputs = {}
    assert set(folder.iterdir()) == {*inputs, *outputs.values()}
    for path in outputs.values():
        text = path.read_text("utf-8")
        assert isinstance(json.loads(text), list) if path.suffix == ".json" else text
    return not result.exit_code


def check_refusal(result):
    error = result.exception
    if not isinstance(error, click.ClickException):
        raise error
    message = error.format_message()
    assert not result.stdout
    assert message.isprintable(), message
    assert len(message) < 1_000, message
    assert "`" not in re.sub("`survroc .*?`", "", message), message
    # Another library's words may not reach the user, however often they are raised again.
    while error := error.__cause__:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        ours = Path(origin.filename).is_relative_to(PACKAGE) and origin.line.startswith("raise")
        if not ours and str(error) and str(error)[:30] in message:
            raise error


@pytest.mark.parametrize("use", [odd_table, odd_option, damaged_table, damaged_matrix])
@pytest.mark.filterwarnings("default:Glyph .* missing from font")
def test_odd_input(use, tmp_path_factory):
    answered, faults = 0, {}
    for seed in range(CASES):
        try:
            answered += run(use, Draw(seed), tmp_path_factory.mktemp("run"))
        except (Exception, pl.exceptions.PanicException) as error:
            frames = traceback.extract_tb(error.__traceback__)
            ours = [f for f in frames if Path(f.filename).is_relative_to(PACKAGE)] or frames
            where = f"{Path(ours[-1].filename).name}:{ours[-1].lineno}"
            faults.setdefault((where, type(error)), f"seed {seed}, {where}: {error!r:.150}")
    assert not faults, "\n".join(faults.values())
    # The other three are meant to be refused, and show only that the refusals are clear.
    assert answered > CASES * (0.5 if use is odd_table else 0.02)
