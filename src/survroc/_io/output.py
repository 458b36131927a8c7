"""Output that is written whole or not at all."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

_STREAMS = (Path("/dev"), Path("/dev/fd"))


def write_atomically(path: str | os.PathLike[str], content: bytes | Iterable[bytes]) -> None:
    """Write beside the target, then rename, so that a failure leaves any old file as it was."""
    target, parts = Path(path), [content] if isinstance(content, bytes) else content
    if target.parent in _STREAMS or (target.exists() and not target.is_file()):
        # Renaming would replace a pipe, or the file that the shell appends standard output to.
        with target.open("ab") as stream:
            stream.writelines(parts)
        return
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    scratch = target.with_name(f".survroc-{secrets.token_hex(8)}.tmp")
    try:
        with scratch.open("wb") as stream:
            stream.writelines(parts)
        if target.exists():
            scratch.chmod(target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
