"""The rules of the layout that import-linter cannot state."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in SOURCE.rglob("*.py")
}
FRONT_ENDS = ("cli", "commands", "service", "report", "adapters", "models", "checkpoint")
SQL = re.compile(r"\b(SELECT|INSERT|DELETE FROM|UPDATE \w+ SET|PRAGMA|WHERE|ORDER BY|CREATE)\b")
# They hold the learners and the transactions, which only the runtime may drive.
RUNTIME_INTERNALS = {f"demur.runtime.{name}" for name in ("state", "record", "checkpointing")}


def package_of(module):
    return [*module.split("."), None][1]


def imports_of(module):
    """Every import, also those within functions and those for type checking."""
    found = set()
    for node in ast.walk(MODULES[module]):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            found.update(name if name in MODULES else node.module for name in names)
    return found


def test_there_is_no_sql_outside_storage():
    with_sql = {
        module
        for module, tree in MODULES.items()
        for node in ast.walk(tree)
        if (isinstance(node, ast.Constant) and SQL.search(str(node.value)))
        or (isinstance(node, ast.alias) and node.name in ("sqlite3", "psycopg"))
    }
    assert set(map(package_of, with_sql)) == {"storage"}


@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_no_front_end_touches_private_state(front_end):
    found = []
    for module in (name for name in MODULES if package_of(name) == front_end):
        found += [(module, name) for name in imports_of(module) & RUNTIME_INTERNALS]
        source = ast.unparse(MODULES[module])
        for node in ast.walk(MODULES[module]):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
                is_private = re.fullmatch(
                    r"_(?!_|asdict$|replace$|fields$|make$|exit$)\w+", node.attr
                )
                is_own = f"self.{node.attr}" in source or f"def {node.attr}(" in source
                if (is_private and not is_own) or node.attr in ("connector", "repository"):
                    found.append((module, ast.unparse(node)))
    assert not found


def test_imports_form_no_circle():
    graph = {module: imports_of(module) & MODULES.keys() for module in MODULES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_every_module_class_and_public_function_says_what_it_is():
    lacking = [
        f"{module}.{getattr(node, 'name', '')}"
        for module, tree in MODULES.items()
        for node in (tree, *tree.body)
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
        and not getattr(node, "name", "").startswith("_")
        and not ast.get_docstring(node)
    ]
    assert not lacking, " ".join(lacking)
