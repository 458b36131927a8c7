"""Which table, row and column of a file the user's names mean."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import pairwise

from survroc._base.messages import listing, quoted
from survroc._io.grid import Grid, ReadOptions

SEARCHED_ROWS = 100
Row = Sequence[str]
# What decoding puts in place of bytes that are not text.
UNDECODED = "\ufffd"
ENCODING_FIX = "Name its encoding, such as --encoding cp1252 or --encoding utf-16."

_ID = re.compile(
    r"(^|[^a-z])((u?subj(ect)?|pat(ient)?|p|pt|case|participant|person|record|sample|study)?"
    r"(id|identifier|uuid)|(subject|patient|participant|person|donor)(n[or]|num(ber)?)?"
    r"|barcode|mrn|eid|seqn)([^a-z](n[or]|num(ber)?|code))?[^a-z]*$|^(case|sample|subj)$"
)
# Names that can only mean a subject or a sample, unlike site_id, family_id or CDISC's STUDYID.
_SUBJECT = "(u?subj(ect)?|pat(ient)?|participant|person|donor|individual)"
_SUBJECT_ID = re.compile(
    rf"^(id|pid|ptid|eid|mrn|seqn|barcode)$|^{_SUBJECT}$|(^|[^a-z])"
    rf"({_SUBJECT}|pt|case|record|sample|submitter)[^a-z]?(id|identifier|uuid|barcode|n[or]|number)$"
)


def key(name: str) -> str:
    """What remains of a name without letter case, stray spaces or a comment mark."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().lstrip("# ").split())


def is_like_an_id(name: str) -> bool:
    """Whether a column is named as subjects' ids usually are: PatientID, case_id, USUBJID."""
    return bool(_ID.search(key(name))) or is_a_subjects_id(name)


def is_a_subjects_id(name: str) -> bool:
    return bool(_SUBJECT_ID.search(key(name)))


def count_named(row: Row, names: Collection[str]) -> int:
    # One look at the whole row spares thousands of cells of a matrix.
    whole = key(" ".join(row))
    likely = {each for each in map(key, names) if each in whole}
    return len(likely.intersection(map(key, row))) if likely else 0


def is_comment(row: Row) -> bool:
    return bool(row) and row[0].lstrip().startswith("#")


def extent(row: Row) -> int:
    """The number of cells up to the last that holds something."""
    return next((size for size in range(len(row), 0, -1) if row[size - 1].strip()), 0)


def find_header(rows: Sequence[Row], names: Collection[str]) -> int:
    """The row with the most names or, if none has any, the first that is as wide as the data."""
    # Only the last `#` row can be a header, as numpy.savetxt writes it.
    ranks = {
        at: (count_named(row, names), extent(row) > 1, not is_comment(row))
        for at, (row, below) in enumerate(pairwise([*rows, ()]))
        if not (is_comment(row) and is_comment(below))
    }
    best = max(ranks, key=ranks.__getitem__)
    if ranks[best][0]:
        return best
    extents = [0 if is_comment(row) else extent(row) for row in rows]
    # R leaves the header one name short, and a title fills one cell.
    enough = max(max(extents) - 1, min(max(extents), 2))
    return next(at for at, size in enumerate(extents) if size >= enough)


def with_names(grids: Sequence[Grid], names: Collection[str], options: ReadOptions) -> Grid:
    """The one table of a file that has the most of these columns."""
    counts = [count_named(grid.header, names) for grid in grids]
    best = [grid for grid, count in zip(grids, counts, strict=True) if count == max(counts)]
    refuse_several(best if max(counts) else [], options)
    return best[0]


def refuse_several(matching: Sequence[Grid], options: ReadOptions) -> None:
    if len(matching) > 1:
        sheets = listing([grid.name for grid in matching])
        raise ValueError(f"Several tables fit: {sheets}. Choose one with {options.sheet_option}.")


def position(grid: Grid, name: str) -> int | None:
    """The column that `name` means. An exact spelling wins over one in another letter case."""
    wanted = key(name)
    alike = [index for index, spelled in enumerate(grid.header) if key(spelled) == wanted]
    found = [index for index in alike if grid.header[index] == name.strip()] or alike
    # GDC's files have the id twice, with the same cells.
    if len(found) > 1 and not all(a.equals(b) for a, b in pairwise(grid.read(found))):
        where = " and ".join(str(index + 1) for index in found)
        raise ValueError(
            f"{grid.file} has more than one column named {quoted(name)} (columns {where}). "
            "Rename all but one."
        )
    return found[0] if found else None


def required_position(grid: Grid, name: str, advice: str = "") -> int:
    if (found := position(grid, name)) is not None:
        return found
    spellings = {key(spelled): spelled for spelled in grid.header if spelled}
    parts = [each for each in spellings if re.match(re.escape(key(name)) + "[.:]", each)]
    near = [
        spellings[each] for each in parts[:3] or difflib.get_close_matches(key(name), spellings)
    ]
    hint = f"Did you mean {' or '.join(map(quoted, near))}?"
    if not near:
        hint = f"Its header has {listing(spellings.values()) or 'no names'}."
    if not name.isascii() and any(UNDECODED in each for each in grid.header):
        hint = f"Its header is in another encoding. {ENCODING_FIX}"
    raise ValueError(f"{grid.file} has no column {quoted(name)}. {hint} {advice}".rstrip())
