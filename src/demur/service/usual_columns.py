"""Noticing a row that lacks a column which nearly every row has, as when a field is renamed."""

import logging
import math
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from demur.features.cells import name_key
from demur.features.dicts import flattened
from demur.monitoring.state import merged_columns
from demur.runtime.background_reader import BackgroundReader
from demur.runtime.reader import RecordReader
from demur.runtime.writer import GroupCommitWriter

_DOCUMENT = "usual_columns"
_USUAL_SHARE, _FEWEST_ROWS = 0.99, 200
_PERIOD = 60.0  # Seconds between two readings, and between two warnings about one column.

_log = logging.getLogger("demur")


class UsualColumns:
    """The features that 99% of the rows have had, at any checkpoint that a server has seen.

    One stays usual until it is dropped. Otherwise the rows that lack it would soon excuse it.
    """

    def __init__(self) -> None:
        self.lacking = Counter[str]()
        """How many rows have lacked each column."""
        self._names: list[str] = []
        self._read_at, self._warned_at = -math.inf, dict[str, float]()

    def missing_from(self, row: Mapping[str, Any]) -> list[str]:
        """The usual columns that a row lacks or has as null. They are counted and logged."""
        if None not in map(row.get, self._names):
            return []
        filled = {name_key(name) for name, cell in flattened(row).items() if cell is not None}
        missing, now = [x for x in self._names if name_key(x) not in filled], time.monotonic()
        self.lacking.update(missing)
        for name in missing:
            if now > self._warned_at.get(name, -math.inf) + _PERIOD:
                self._warned_at[name] = now
                _log.warning("a row lacks a column that nearly all have", extra={"column": name})
        return missing

    def read(self, reader: RecordReader) -> bool:
        """Find the usual columns. Gives whether they differ from those that the state lists."""
        summaries, stored = reader.summaries(), reader.document(_DOCUMENT) or []
        rows = sum(summary["rows"] for summary in summaries.values())
        if summaries:  # There are none for a moment while a model is relearned.
            self._names = [
                column.name
                for column in merged_columns(summaries, None)
                if column.role in ("number", "category", "text")
                and (
                    column.name in stored
                    or (rows >= _FEWEST_ROWS and column.missing <= (1 - _USUAL_SHARE) * rows)
                )
            ]
        return bool(summaries) and self._names != stored

    async def refresh(self, reader: BackgroundReader, writer: GroupCommitWriter) -> None:
        """Read them again if that is due, and have the leader store them."""
        if time.monotonic() > self._read_at + _PERIOD:
            self._read_at = time.monotonic()
            if await reader.run(self.read) and writer.is_leading:
                await writer.run(lambda x: x.update_document(_DOCUMENT, lambda _: self._names))
