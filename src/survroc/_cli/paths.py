"""Where output goes, checked before the work starts."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from click import UsageError

_TABLE_FORMATS = {"": "table", ".txt": "table", ".csv": "csv", ".json": "json"}


@dataclass(frozen=True)
class Destination:
    """`path` is None for standard output."""

    format: str
    path: Path | None
    plot: Path | None

    @classmethod
    def taken_from(cls, given: dict[str, Any], *inputs: str) -> "Destination":
        """Take the output options out of `given`."""
        format, output, plot = (given.pop(name, None) for name in ("format", "output", "plot"))
        path, figure = writable("-o", output, inputs), writable("--plot", plot, inputs)
        if plot is not None:
            from survroc._results import plots  # Help must not wait for NumPy.

            plots.format_of(plot)
        if path and figure and os.path.realpath(path) == os.path.realpath(figure):
            raise UsageError("-o and --plot name the same file. Give each its own.")
        format = format or _TABLE_FORMATS.get(path.suffix.lower() if path else "")
        if format is None:
            raise UsageError(f"-o {output!r} must end in .csv, .json or .txt, or have a --format.")
        return cls(format, path, figure)


def writable(option: str, name: str | None, inputs: Sequence[str]) -> Path | None:
    """The path, if it can be written and is none of the inputs. None for standard output."""
    if name is None or name == "-":
        return None
    if not os.path.basename(name):
        raise UsageError(f"{option} needs a file's name, got {name!r}.")
    # As the writer will see it: past links, and past `..` after a folder that does not exist.
    target = Path(os.path.realpath(name))
    if any(is_same_file(target, source) for source in inputs):
        raise UsageError(f"{option} {name!r} is an input file. Choose another name.")
    is_device = os.path.exists(name) and not os.path.isfile(name)
    if not is_device and not (target.parent.is_dir() and os.access(target.parent, os.W_OK)):
        problem = "is not writable" if target.parent.is_dir() else "does not exist"
        raise UsageError(f"The folder of {option} {name!r} {problem}. Choose another.")
    return Path(name)


def is_same_file(target: Path, source: str) -> bool:
    with suppress(OSError):
        # Standard input may be a file too, as in `- < cohort.csv`.
        read = os.stat(0 if source == "-" else source)
        return stat.S_ISREG(read.st_mode) and os.path.samestat(read, target.stat())
    return False
