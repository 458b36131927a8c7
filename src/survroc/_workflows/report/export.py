"""A set of files that replaces an earlier set in its folder, and touches nothing else."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

from survroc._base.messages import listing

# Each file's checksum and name, which tell a later export what it may replace.
MANIFEST = "survroc-export.txt"
_HEADING = "# survroc wrote these files, and its next export into this folder replaces them."


def write_export(folder: Path, files: Mapping[str, bytes]) -> list[Path]:
    """Write them all, or leave the folder as it was. Returns their paths, the manifest's last."""
    if folder.exists() and not folder.is_dir():
        raise NotADirectoryError(f"{folder} is a file. Name a folder to export into.")
    lines = [_HEADING, *(_line(name, content) for name, content in files.items()), ""]
    files = {**files, MANIFEST: "\n".join(lines).encode()}
    earlier = _earlier_export(folder)
    foreign = [name for name in files if name not in earlier and os.path.lexists(folder / name)]
    if in_the_way := foreign + [name for name, unchanged in earlier.items() if not unchanged]:
        raise FileExistsError(
            f"Exporting into {folder} would replace {listing(in_the_way)}, which no export wrote "
            "or which changed afterwards. Name another folder, or move what is in the way."
        )
    with ExitStack() as undo:
        if not folder.exists():
            folder.mkdir(parents=True)
            undo.callback(folder.rmdir)
        with TemporaryDirectory(prefix=".survroc-", dir=folder) as scratch, ExitStack() as moved:
            for name, content in files.items():
                Path(scratch, name).write_bytes(content)
            moves = [(folder / name, Path(scratch, f"earlier-{name}")) for name in earlier]
            for source, target in [*moves, *((Path(scratch, n), folder / n) for n in files)]:
                source.replace(target)
                moved.callback(target.replace, source)
            moved.pop_all()
        undo.pop_all()
    return [folder / name for name in files]


def _earlier_export(folder: Path) -> dict[str, bool]:
    """Its files that are still there, and whether each is as it was written."""
    manifest = folder / MANIFEST
    lines = manifest.read_text("utf-8", "replace").splitlines() if manifest.is_file() else []
    if lines[:1] != [_HEADING]:
        return {}
    listed = {line.partition("  ")[2] for line in lines}
    return {MANIFEST: True} | {
        path.name: path.is_file() and _line(path.name, path.read_bytes()) in lines
        for path in sorted(folder.iterdir())
        if path.name in listed
    }


def _line(name: str, content: bytes) -> str:
    return f"{sha256(content).hexdigest()}  {name}"
