"""What the review page and the decision page both show of a row."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from natsort import natsorted

from demur.features.cells import name_key
from demur.features.serialization import label_text
from demur.runtime import search
from demur.runtime.reader import RecordReader
from demur.service.pages.cells import cells_of
from demur.storage.records import StoredRow

_HISTORY_COLUMNS = 3


def row_context(reader: RecordReader, row: StoredRow) -> dict[str, Any]:
    """The context of row.html: a row's cells, reasons, entities' histories and similar rows."""
    found = reader.explain(row)
    cells, reasons = found["cells"] or {}, found["reasons"]
    histories = search.entity_histories(reader, row, reasons)
    shown = [history.column for history in histories] + [reader.options.get("time") or ""]
    return {
        "cells": cells_of(cells, reasons),
        "reasons": _by_label(reasons),
        "histories": histories,
        "history_columns": _telling_columns(cells, reasons, shown),
        "zone": reader.zone,
        "similar": found["similar"],
        "likeliest": found["likeliest"],
    }


def _by_label(reasons: Iterable[dict[str, Any]]) -> list[tuple[str, list[str]]]:
    """In the labels' alphabetical order, which does not give away the guess."""
    groups = defaultdict(list)
    for reason in reasons:
        groups[label_text(reason.get("label")) or ""].append(reason["text"])
    return natsorted(groups.items(), key=lambda group: group[0].casefold())


def _telling_columns(
    cells: dict[str, Any], reasons: Sequence[dict[str, Any]], left_out: Iterable[str]
) -> list[str]:
    """A few columns for a table of other rows, chosen first among those that mattered."""
    mattered, excluded = {name_key(x["column"]) for x in reasons}, set(map(name_key, left_out))
    columns = [name for name in cells if name_key(name) not in excluded]
    chosen = sorted(columns, key=lambda name: name_key(name) not in mattered)[:_HISTORY_COLUMNS]
    return [name for name in columns if name in chosen]
