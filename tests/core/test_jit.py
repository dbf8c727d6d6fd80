"""The kernel cache, on a copy of the package whose only kernel is tiny."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import demur

CALLEE = """
from demur.core.steps import step

@step
def constant():
    return {}
"""
CALLER = """
from demur.core.jit import kernel
from demur.tiny.callee import constant

@kernel
def call():
    return constant()
"""
MAIN = """
from contextlib import nullcontext
from demur.core.jit import while_compiling
from demur.tiny.caller import call

def notice(cached):
    return nullcontext(print("compiling" if cached else "uncached", end=" "))

with while_compiling(notice):
    print(call())
"""


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "demur"
    source = Path(demur.__file__).parent / "core"
    shutil.copytree(source, package / "core", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "tiny").mkdir()
    (package / "__init__.py").touch()
    (package / "tiny" / "callee.py").write_text(CALLEE.format(1))
    (package / "tiny" / "caller.py").write_text(CALLER)
    return package


def run(package, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR"}
    result = subprocess.run(
        [sys.executable, "-B", "-c", MAIN],
        cwd=package.parent,
        env=environment | variables,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.slow
def test_the_cache_serves_a_second_run_until_a_callee_in_another_file_changes(package):
    assert run(package) == "compiling 1"
    assert run(package) == "1"
    (package / "tiny" / "callee.py").write_text(CALLEE.format(2))
    assert run(package) == "compiling 2"


@pytest.mark.slow
def test_kernels_run_where_no_cache_folder_can_be_made(package):
    # A file in the folder's place stops root too, which permissions would not.
    blocker = package / "tiny" / "__pycache__"
    blocker.touch()
    assert run(package, HOME=str(blocker), XDG_CACHE_HOME=str(blocker)) == "uncached 1"
    assert not list(package.parent.rglob("*.nbi"))


@pytest.mark.slow
@pytest.mark.parametrize(("suffix", "kept"), [("nbi", 0), ("nbc", 0), ("nbc", 100)])
def test_a_damaged_cache_file_is_compiled_again(package, suffix, kept):
    run(package)
    (path,) = package.rglob(f"*.{suffix}")
    os.truncate(path, kept)
    assert [run(package), run(package)] == ["compiling 1", "1"]
