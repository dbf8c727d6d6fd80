"""Compiled code is found in a cache folder that cannot be written."""

import os
import subprocess
import sys

import pytest

# Root may write anywhere, so Numba's trial write is made to fail as on a read-only mount.
SCRIPT = """
import sys, tempfile

def refuse(*arguments, **keywords):
    raise OSError(30, "Read-only file system")

if sys.argv[1] == "read-only":
    tempfile.TemporaryFile = refuse
from demur.core.jit import kernel_for

@kernel_for
def double(x):
    return 2 * x

print(double(4), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.slow
def test_a_read_only_cache_is_used(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    environment = {name: x for name, x in os.environ.items() if not name.startswith("NUMBA_")}
    environment["NUMBA_CACHE_DIR"] = str(tmp_path / "cache")
    printed = [
        subprocess.check_output([sys.executable, script, mode], env=environment, text=True)
        for mode in ("writable", "read-only")
    ]
    assert printed == ["8 0\n", "8 1\n"]
