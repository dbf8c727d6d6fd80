"""Reading the file of labels and descriptions that `--labels` may name."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import webencodings

from demur import io
from demur.errors import InputError
from demur.features.cells import as_text, name_key
from demur.features.frames import dicts_of
from demur.features.labels import label_key

_TABLES = (".csv", ".tsv", ".xlsx")
_HEADINGS = {"label", "labels", "name", "names", "class", "category", "intent"}


def names_a_file(items: list[str]) -> bool:
    """Whether the values of `--labels` are one file's name."""
    suffix = Path(items[0]).suffix.lower()
    return len(items) == 1 and (os.path.isfile(items[0]) or suffix in (*_TABLES, ".json", ".txt"))


def read_labels(path: str) -> dict[str, str | None]:
    """Each label in a file, with its description if it has one."""
    found: dict[str | None, tuple[str, str | None]] = {}
    for label, description in _pairs(path):
        name, text = ((as_text(cell) or "").strip() for cell in (label, description))
        key = label_key(name) or name
        if name and found.setdefault(key, (name, text or None))[1] != (text or None):
            raise InputError(f"{path} describes the label {name!r} twice")
    if len(found) < 2:
        raise InputError(f"{path} must list two labels or more, one to a line")
    return dict(found.values())


def _pairs(path: str) -> Iterable[tuple[Any, Any]]:
    suffix = Path(path).suffix.lower()
    if suffix in _TABLES:
        return _table_pairs(path)
    try:
        text = webencodings.decode(Path(path).read_bytes(), "utf-8", "strict")[0]
        if suffix != ".json":
            lines = re.sub(r":[^\S\r\n]", ": ", text).splitlines()  # A tab or no-break space too.
            return [line.partition(": ")[::2] for line in lines]
        listed = json.loads(text)
    except OSError as error:
        raise InputError(f"cannot read the labels in {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"cannot read the labels in {path}: {error}") from None
    pairs = list(listed.items()) if isinstance(listed, dict) else listed
    if isinstance(listed, list):
        pairs = [(label, None) for label in listed]
    if not isinstance(pairs, list) or any(isinstance(x, dict | list) for y in pairs for x in y):
        raise InputError(f"{path} must hold a list of labels, or an object of their descriptions")
    return pairs


def _table_pairs(path: str) -> list[tuple[Any, Any]]:
    """The columns that a header names, or else the first two."""
    with io.read(path, header=False) as source:
        lines = [[*row.values(), None] for table in source for row in dicts_of(table)]
    for index, line in enumerate(lines):
        keys = [name_key(cell) for cell in line]
        label = next((at for at, key in enumerate(keys) if key in _HEADINGS), None)
        if label is not None and "description" in keys:
            return [(row[label], row[keys.index("description")]) for row in lines[index + 1 :]]
    # One such word alone makes a header only in the first line. Further down it may be a label.
    pairs = [(label, description) for label, description, *_ in lines if label]
    if pairs and (name_key(pairs[0][0]) in _HEADINGS or name_key(pairs[0][1]) == "description"):
        return pairs[1:]
    return pairs
