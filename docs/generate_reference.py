"""A Sphinx extension that generates the reference for the command line, HTTP and JSON.

Each of those pages has a written introduction, to which its generated part is appended.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec
from cyclopts.docs.markdown import generate_markdown_docs
from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer

from demur.cli import simulate
from demur.cli.app import app as command_line
from demur.monitoring import summaries
from demur.service import api, openapi

Schema = dict[str, Any]

_OPENAPI = openapi.schema(api.OPERATIONS)
# One simulation of each kind. The others of that kind take the same options.
_SIMULATIONS = {"mixed", "trade-off", "bounds", "band", "hidden-bits", "planted"}


def commands() -> Iterator[str]:
    """Each command's usage, description and options, as `--help` gives them."""
    names = [name for name in simulate.app if not name.startswith("-")]
    yield generate_markdown_docs(
        command_line,
        exclude_commands=[f"simulate.{name}" for name in names if name not in _SIMULATIONS],
        heading_level=2,
        generate_toc=False,
        no_root_title=True,
    )


def routes() -> Iterator[str]:
    """Each route of the OpenAPI schema, and then the statuses with which it may be refused."""
    refusals = {}
    for path, methods in _OPENAPI["paths"].items():
        for method, operation in methods.items():
            yield f"## {method.upper()} {path}"
            yield operation["summary"]
            yield operation["description"]
            if parameters := operation["parameters"]:
                fields = {
                    each["name"]: each["schema"] | {"description": each["description"]}
                    for each in parameters
                }
                yield _table("Parameter", fields)
            if body := operation.get("requestBody"):
                yield f"The body is {_content(body)}."
            errors = dict(operation["responses"])
            yield f"The response is {_content(errors.pop('200'))}."
            yield f"It may be refused with [status](#statuses) {', '.join(errors)}."
            refusals |= errors
    yield "## Statuses"
    lines = [f"| {status} | {refusals[status]['description']} |" for status in sorted(refusals)]
    yield "\n".join(["| Status | Cause |", "|---|---|", *lines])


def json_types() -> Iterator[str]:
    """Each type in the OpenAPI schema, and those that only `--json` prints."""
    _, printed = msgspec.json.schema_components([summaries.LabellingSummary, summaries.Alert])
    for name, schema in sorted((printed | _OPENAPI["components"]["schemas"]).items()):
        yield f"## {name}"
        yield schema.get("description", "")
        if "properties" in schema:
            notes = _field_docstrings(name)
            fields = schema["properties"]
            yield _table("Key", {key: notes.get(key, {}) | fields[key] for key in fields})
        else:
            yield f"It is one of {_type(schema)}."


def _field_docstrings(name: str) -> dict[str, Schema]:
    """The docstrings of a summary's fields by their JSON keys, which msgspec leaves out."""
    if not hasattr(summaries, name):
        return {}
    kind = getattr(summaries, name)
    docstrings = ModuleAnalyzer.for_module(summaries.__name__).find_attr_docs()
    return {
        field.encode_name: {"description": " ".join(lines)}
        for field in msgspec.structs.fields(kind)
        for owner in kind.__mro__
        if (lines := docstrings.get((owner.__name__, field.name)))
    }


def _table(heading: str, fields: dict[str, Schema]) -> str:
    rows = []
    for name, schema in fields.items():
        notes = [each.get("description", "") for each in (schema, *schema.get("anyOf", ()))]
        if schema.get("default") not in (None, [], {}):
            notes.append(f"Default: `{json.dumps(schema['default'])}`.")
        rows.append([f"`{name}`", _type(schema), " ".join(dict.fromkeys(notes)).strip()])
    width = 3 if any(notes for *_, notes in rows) else 2
    rows = [[heading, "Type", "Notes"], ["---"] * 3, *rows]
    return "\n".join(f"| {' | '.join(row[:width])} |" for row in rows)


def _content(message: Schema) -> str:
    (content,) = message["content"].values()
    return _type(content["schema"])


def _type(schema: Schema) -> str:
    """A JSON schema's type in words, with a link to each named type."""
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        return f"[{name}](json.md#{name.lower()})"
    if "anyOf" in schema:
        return " or ".join(dict.fromkeys(map(_type, schema["anyOf"])))
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    if items := schema.get("items"):
        return f"a list of {_type(items)}" + ("s" if items.keys() == {"type"} else "")
    return schema.get("type", "any")


_GENERATED = {
    "docs/reference/cli": commands,
    "docs/reference/http": routes,
    "docs/reference/json": json_types,
}


def _append_generated(app: Sphinx, page: str, source: list[str]) -> None:
    if page in _GENERATED:
        source[0] = "\n\n".join([source[0], *_GENERATED[page]()])


def _is_internal(app: Sphinx, what: str, name: str, member: Any, *_: Any) -> bool | None:
    """Leave out the members that other packages need, but whose docstring calls them internal."""
    return True if re.search(r"\bis internal\.", member.__doc__ or "") else None


def _add_options(
    app: Sphinx, what: str, name: str, member: Any, options: Any, lines: list[str]
) -> None:
    """Give a learner's class the `Parameters` section that is generated for its constructor."""
    if what == "class" and (text := member.__init__.__doc__ or "").startswith("Parameters"):
        lines += ["", *text.splitlines()]


def setup(app: Sphinx) -> None:
    """Connect the extension to Sphinx's events."""
    app.connect("source-read", _append_generated)
    app.connect("autodoc-skip-member", _is_internal)
    app.connect("autodoc-process-docstring", _add_options, priority=0)  # Before numpydoc's.
