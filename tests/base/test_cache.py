"""A damaged cache of compiled loops is replaced, and one that cannot be written is done without."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import sys
from numba.core.caching import IndexDataCacheFile
from survroc._base.compiled import kernel

def full_disk(*_):
    raise OSError(28, "No space left on device")

if sys.argv[1:]:
    IndexDataCacheFile._open_for_write = full_disk

@kernel
def double(x):
    return 2 * x

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_heals(tmp_path, ending):
    (tmp_path / "script.py").write_text(SCRIPT)

    def run(*full):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, tmp_path / "script.py", *full]
        return subprocess.check_output(command, env=environment, text=True).split()

    assert run() == ["42", "0"]
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(file.read_bytes()[:40])
    assert [run("full"), run(), run()] == [["42", "0"], ["42", "0"], ["42", "1"]]
