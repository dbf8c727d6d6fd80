"""The manual's examples run, and what it names exists. `make docs` checks its links."""

import doctest
import os
import pkgutil
import re
import signal
import subprocess
import sys
import tomllib
from contextlib import suppress
from importlib import import_module
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pytest

import demur
from demur.cli.app import app
from tests.cascade.harness import Endpoint
from tests.postgres import free_port

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
RUN = {"sh", "python"}
# Output, formulas, other programs' configuration, and Sphinx's directives.
SHOWN = {"text", "ini", "nginx", "{eval-rst}", "{literalinclude}", "{toctree}"}
WITH_DOCTESTS = [
    path for path in sorted(ROOT.glob("src/**/*.py")) if ">>> " in path.read_text("utf-8")
]


def blocks(text):
    """Each fenced block's language and code."""
    return re.findall(r"^ *```(\S*).*?\n(.*?)^ *```", text, re.M | re.S)


def examples(page):
    return [block for block in blocks(page.read_text("utf-8")) if block[0] in RUN]


def each_of(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


def script_of(page):
    """A page's examples as one shell script. Neighbouring Python blocks share a process."""
    parts = []
    for language, neighbours in groupby(examples(page), itemgetter(0)):
        code = "".join(code for _, code in neighbours)
        parts.append(code if language == "sh" else f"python - <<'PYTHON'\n{code}PYTHON\n")
    return "".join(parts)


def run(script, folder, variables):
    """Run a script that must succeed, and then stop any server that it left running."""
    for port in set(re.findall(r"--port (\d+)", script)):
        script = re.sub(rf"(--port |127\.0\.0\.1:){port}\b", rf"\g<1>{free_port()}", script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (folder / ".log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-exc", script],
            cwd=folder,
            env=os.environ | variables | {"PATH": path},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            with suppress(subprocess.TimeoutExpired):  # As when a server never becomes ready.
                shell.wait(900)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    assert shell.wait() == 0, (folder / ".log").read_text()[-5000:]


def unchecked(text):
    """The blocks of a page that are not run, and are neither set-up commands nor mere output."""
    found = []
    for language, code in blocks(text):
        if language == "console":
            found += [line for line in code.splitlines() if not is_set_up(line)]
        elif language not in RUN and (
            language not in SHOWN or re.search(r"^(\$ |>>> |demur [a-z]+ .*--|import )", code, re.M)
        ):
            found.append(code)
    return found


def is_set_up(line):
    """Whether a command installs or checks the project, by targets and extras that it has."""
    command = line.partition("#")[0].strip()
    if target := re.fullmatch(r"make (\S+)", command):
        return f"\n{target[1]}:" in (ROOT / "Makefile").read_text()
    if extras := re.fullmatch(r'pip install "\.\[(.+)\]"', command):
        project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
        return set(extras[1].split(",")) <= project["optional-dependencies"].keys()
    return command in {"python3 -m venv .venv", "source .venv/bin/activate", "pip install ."}


@pytest.mark.slow
@each_of([page for page in PAGES if examples(page)])
def test_examples_run(page, tmp_path, request):
    script = script_of(page)
    with Endpoint() as endpoint:
        variables = {"LLM_URL": endpoint.url, "LLM_MODEL": "tiny"}
        if "$DATABASE" in script:
            variables["DATABASE"] = request.getfixturevalue("postgres").address()
        run(script, tmp_path, variables)


@pytest.mark.slow
@each_of(WITH_DOCTESTS)
def test_examples_in_docstrings_run(page):
    module = import_module(".".join(page.relative_to(ROOT / "src").with_suffix("").parts))
    failed, attempted = doctest.testmod(module, optionflags=doctest.ELLIPSIS)
    assert attempted and not failed


def test_a_failing_example_fails_its_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nraise SystemExit('no good')\n```\n\n```sh\ntrue\n```\n")
    with pytest.raises(AssertionError, match="no good"):
        run(script_of(page), tmp_path, {})


@each_of(PAGES)
def test_no_example_escapes_being_run(page):
    assert unchecked(page.read_text("utf-8")) == []


@pytest.mark.parametrize(
    "block",
    [
        "console\ndemur run a.csv",
        "console\nmake nothing",
        'console\npip install ".[nothing]"',
        "bash\nls",
        "\nls",
        "text\ndemur run a.csv --label y",
    ],
)
def test_an_example_that_is_not_run_is_noticed(block):
    assert unchecked(f"```{block}\n```")


def test_the_tutorial_and_every_guide_have_examples():
    assert all(map(examples, [ROOT / "docs/tutorial.md", *ROOT.glob("docs/guides/*.md")]))


def test_the_names_flags_and_benchmarks_in_the_prose_exist():
    text = "".join(page.read_text("utf-8") for page in PAGES)
    for name in set(re.findall(r"`(demur(?:\.\w+)+)[`(]", text)):
        pkgutil.resolve_name(name)
    for name in set(re.findall(r"benchmarks\.(\w+)[` ]", text)):
        assert (ROOT / "benchmarks" / f"{name}.py").exists()
    spans = " ".join(re.findall(r"`((?:--|demur )[^`]*)`", text))
    flags = set(re.findall(r"--[a-z-]+", app.generate_docs())) | {"--help"}
    assert set(re.findall(r"--[a-z-]+", spans)) <= flags


def test_the_source_files_that_the_prose_names_exist():
    for page in PAGES:
        for name in re.findall(r"`((?:\w+/)+\w+\.py)`", page.read_text("utf-8")):
            is_placeholder = name.endswith("formatN.py")
            assert is_placeholder or (ROOT / name).exists() or (ROOT / "src/demur" / name).exists()


def test_every_export_is_in_the_reference():
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    assert set(re.findall(r":: demur\.(\w+)", page)) >= {*demur.__all__, "open"}


def test_the_pages_that_the_source_points_to_exist():
    sources = [
        path for name in ("src", "benchmarks", "tests") for path in (ROOT / name).rglob("*.py")
    ]
    for source in [*sources, ROOT / "compose.yaml"]:
        for page in re.findall(r"docs/[\w/-]+\.md", source.read_text("utf-8")):
            assert (ROOT / page).exists(), source
