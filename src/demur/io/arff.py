"""ARFF, dense or sparse, as Weka reads it and as Weka and MOA write it.

liac-arff and SciPy refuse ordinary files of both programs, so the grammar is here.
"""

import re
from typing import NamedTuple

from demur.errors import InputError, number_of
from demur.io.base import BATCH_CELLS, ReadOptions, TableStream, table_of_rows
from demur.io.lines import LineReader

# A quoted value, a comment, a mark, a bare value, or a quote that is never closed.
_TOKEN = re.compile(
    r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|%.*|[{},]|[^\s{},%'"][^\s{},%]*|['"]"""
)
_NOT_PLAIN = re.compile(r"""[\s{}%'"]""")
_ESCAPE = re.compile(r"""\\([nrt\\'"%])""")
_NUMERIC = ("numeric", "real", "integer")  # Weka does not round an integer.

Row = list[str | None]


class _Attribute(NamedTuple):
    """A column, as the header declares it."""

    name: str
    numeric: bool
    nominal: frozenset[str] | None
    omitted: str | None  # What a sparse row means by leaving it out.


def read_arff(lines: LineReader, options: ReadOptions) -> TableStream:
    """Read an ARFF file. Its cells stay text, and are checked against the declared types."""
    attributes = _header(lines)
    names = [attribute.name for attribute in attributes]
    batches = lines.batches(lambda line: _row(line, attributes), 1 + BATCH_CELLS // len(names))
    return TableStream(names, (table_of_rows(rows, names) for rows in batches))


def _header(lines: LineReader) -> list[_Attribute]:
    attributes: list[_Attribute] = []
    for line in lines:
        lines.check(line, lines.number)
        try:
            keyword, *rest = _tokens(line) or ["@relation"]
            if keyword.lower() == "@data" and attributes:
                return attributes
            if keyword.lower() == "@attribute" and len(rest) > 1:
                attributes.append(_attribute(_unquoted(rest[0]), rest[1].lower(), rest[2:]))
            elif keyword.lower() != "@relation":
                raise InputError(f"should be '@attribute NAME TYPE', not {line.strip()[:60]!r}")
        except InputError as error:
            raise InputError(f"line {lines.number} {error}") from None
    raise InputError("it is not valid ARFF: it has no @data line")


def _attribute(name: str, kind: str, rest: list[str]) -> _Attribute:
    if kind == "{":
        if "}" not in rest:
            raise InputError(f"does not close the values of {name!r} with '}}'")
        values = [_unquoted(token) for token in rest[: rest.index("}")] if token != ","]
        return _Attribute(name, False, frozenset(values), next(iter(values), None))
    if kind not in (*_NUMERIC, "string", "date"):
        raise InputError(f"gives {name!r} the type {kind!r}, which demur does not read")
    return _Attribute(name, kind in _NUMERIC, None, "0" if kind in _NUMERIC else None)


def _row(line: str, attributes: list[_Attribute]) -> Row | None:
    line = line.strip()
    if not _NOT_PLAIN.search(line):
        row: Row = [None if cell in ("", "?") else cell for cell in line.split(",")]
    elif not (tokens := _tokens(line)):
        return None
    elif tokens[0] == "{":
        return _sparse_row(tokens, attributes)
    else:
        row = _dense_row(tokens)
    if len(row) == len(attributes) + 1 and row[-1] is None:  # MOA ends each row with a comma.
        row.pop()
    if len(row) != len(attributes):
        raise InputError(
            f"has {number_of(len(row), 'value')} where the table has {len(attributes)}"
        )
    for attribute, cell in zip(attributes, row, strict=True):
        _check(attribute, cell)
    return row


def _dense_row(tokens: list[str]) -> Row:
    if tokens[-3::2] == ["{", "}"]:  # The row's weight.
        tokens = tokens[:-3]
    row: Row = []
    for before, token in zip([",", *tokens], tokens, strict=False):
        if token != ",":
            row.append(_value(token))
        elif before == ",":
            row.append(None)
    return row


def _sparse_row(tokens: list[str], attributes: list[_Attribute]) -> Row:
    if "}" not in tokens:
        raise InputError("does not close its values with '}'")
    pairs = [token for token in tokens[1 : tokens.index("}")] if token != ","]
    if len(pairs) % 2:
        raise InputError("is not made of pairs of an index and a value")
    row = [attribute.omitted for attribute in attributes]
    for index, token in zip(pairs[::2], pairs[1::2], strict=True):
        if not (index.isdecimal() and len(index) < 10 and int(index) < len(row)):
            raise InputError(f"has the index {index[:40]!r}, and the last is {len(row) - 1}")
        row[int(index)] = cell = _value(token)
        _check(attributes[int(index)], cell)
    return row


def _check(attribute: _Attribute, cell: str | None) -> None:
    if cell is None:
        return
    if attribute.nominal is not None and cell not in attribute.nominal:
        raise InputError(f"has {cell[:40]!r}, which is not a value of {attribute.name!r}")
    if attribute.numeric:
        try:
            float(cell)
        except ValueError:
            raise InputError(f"has {cell[:40]!r} for the numeric {attribute.name!r}") from None


def _tokens(line: str) -> list[str]:
    tokens = []
    for token in _TOKEN.finditer(line):
        if token[0] in ("'", '"'):
            raise InputError("opens a quote that is not closed")
        if not token[0].startswith("%"):
            tokens.append(token[0])
    return tokens


def _value(token: str) -> str | None:
    return None if token == "?" else _unquoted(token)


def _unquoted(token: str) -> str:
    """A backslash that escapes nothing, as in a Windows path, is kept."""
    if token[0] not in "'\"":
        return token
    return _ESCAPE.sub(lambda e: {"n": "\n", "r": "\r", "t": "\t"}.get(e[1], e[1]), token[1:-1])
