"""The libsvm format: a label, then index:value pairs."""

import re
from itertools import chain

from demur.errors import InputError
from demur.features.frames import table_of_dicts
from demur.io.base import BATCH_ROWS, MAX_DENSE, ReadOptions, TableStream, peek_first
from demur.io.lines import LineReader

LIBSVM_LINE = re.compile(r"[^\s:,;]+((?:[ \t]+(?:\d{1,12}|qid):[-+.\w]+)*)\s*")


def read_libsvm(lines: LineReader, options: ReadOptions) -> TableStream:
    """Read libsvm rows as the columns label, x1, x2 and so on. A wide file stays sparse."""
    first, batches = peek_first(lines.batches(_row, BATCH_ROWS))
    names = {*chain.from_iterable(first), *(options.expected_columns or ())}
    indices = [int(name[1:]) for name in names if re.fullmatch(r"x\d+", name)]
    dense = range(min([1, *indices]), max(indices, default=0) + 1)
    zeros = {f"x{index}": "0" for index in dense} if len(dense) <= MAX_DENSE else {}
    columns = ["label", *zeros]
    tables = (table_of_dicts([zeros | row for row in rows], columns) for rows in batches)
    return TableStream(columns, tables, open_ended=True)


def _row(line: str) -> dict[str, str] | None:
    line = line.partition("#")[0].strip()
    if not line:
        return None
    if not LIBSVM_LINE.fullmatch(line):
        raise InputError(f"is not a label followed by index:value pairs: {line[:60]!r}")
    label, *pairs = line.split()
    cells = (pair.split(":") for pair in pairs)
    return {"label": label, **{f"x{index}": value for index, value in cells if index != "qid"}}
