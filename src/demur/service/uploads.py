"""An uploaded file of labels: how it is read, what it holds, and what learning it would do."""

import asyncio
import multiprocessing
import os
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, NamedTuple

from msgspec import Struct, structs

from demur import io
from demur.commands.label import LabelOptions, label_columns, label_stopped_state, labels_in
from demur.errors import InputError, StorageError
from demur.features.cells import as_text
from demur.features.labels import label_key
from demur.io.excel import sheet_names
from demur.monitoring.summaries import LabelResults
from demur.runtime.reader import RecordReader
from demur.runtime.requests import NewLabel
from demur.runtime.swap_check import SwappedLabels
from demur.runtime.writer import SOURCE
from demur.storage.addresses import concealed, revealed

_SAMPLE_ROWS = 5
# A file is unlike earlier ones if the total variation distance between their labels' shares is
# over a half, with enough labels on both sides for that not to be chance.
_UNLIKE, _ENOUGH_LABELS = 0.5, 10
_FLAG = re.compile(r"(?<![\w'-])--([a-z][a-z-]*)")
_FIELDS = {
    "encoding": "Encoding",
    "key": "Keys",
    "label": "Labels",
    "label-time": "Labels’ times",
    "na": "NA means",
    "no-header": "First row",
    "decimal": "Decimal mark",
    "time-format": "Dates",
}
"""By flag of `demur label`, the title of the page's field that takes its place."""


class UploadOptions(Struct):
    """The choices on the preview page. One that is None is worked out from the file."""

    ticket: str = ""
    sheet: str | None = None
    encoding: str | None = None
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    id: str | None = None
    label: str | None = None
    label_for_all: str | None = None
    key: str | None = None
    label_time: str | None = None
    time_format: str | None = None
    na: Literal["label", "blank"] | None = None
    correct: bool = False


class Upload(NamedTuple):
    """A file that waits in memory to be learned."""

    name: str
    content: bytes

    @contextmanager
    def on_disk(self) -> Iterator[str]:
        """The path of a temporary copy. Errors name neither that path nor any flag."""
        with TemporaryDirectory() as folder:
            (path := Path(folder, self.name)).write_bytes(self.content)
            try:
                yield str(path)
            except (StorageError, SwappedLabels):
                raise
            except InputError as error:
                raise InputError(_without_flags(str(error).replace(folder + os.sep, ""))) from None


@dataclass
class FileContents:
    """What has been found out about a file. Reading fills it in, as far as it gets."""

    sheets: list[str] = field(default_factory=list)
    sheet: str | None = None
    columns: list[str] = field(default_factory=list)
    used: dict[str, str | None] = field(default_factory=dict)
    """The column for each part: id, label, key and label_time."""
    sample: list[NewLabel] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    """By label, in the spelling that came first. Blank labels are left out."""
    warnings: list[str] = field(default_factory=list)

    def read(self, reader: RecordReader, path: str, chosen: UploadOptions) -> LabelOptions:
        """Read the whole file. Gives the options with which to learn it in just the same way."""
        self.sheets = sheet_names(path)
        asked = self._resolve_any_sheet(reader, path, chosen)
        spellings: dict[str | None, str] = {}
        with io.read(path, label=self.used["label"], **asked.reading) as source:
            for new in (new for table in source for new in labels_in(table, self.used, asked)):
                if len(self.sample) < _SAMPLE_ROWS:
                    self.sample.append(new)
                if (text := as_text(new.label) or "").strip():
                    self.counts[spellings.setdefault(label_key(text), text)] += 1
        self.warnings = _warnings(reader, self.counts)
        return asked

    def _resolve_any_sheet(
        self, reader: RecordReader, path: str, chosen: UploadOptions
    ) -> LabelOptions:
        """Unless a sheet is chosen, take the first that has the columns, or else the first."""
        for sheet in [] if chosen.sheet else self.sheets:
            with suppress(InputError):
                return self._resolve(reader, path, structs.replace(chosen, sheet=sheet))
        return self._resolve(reader, path, chosen)

    def _resolve(self, reader: RecordReader, path: str, chosen: UploadOptions) -> LabelOptions:
        """Settle the sheet, the header and the columns."""
        self.columns, self.used = [], {}
        self.sheet = chosen.sheet or next(iter(self.sheets), None)
        reading = {"sheet": self.sheet, "encoding": chosen.encoding, "decimal": chosen.decimal}
        asked = LabelOptions(
            path,
            reading=reading | {"header": chosen.header},
            na=chosen.na,
            correct=chosen.correct,
            time_format=chosen.time_format,
            label_for_all=chosen.label_for_all,
        )
        heading = chosen.label or reader.schema.label_file.get("label") or reader.schema.label
        with io.read(path, label=heading, **asked.reading) as source:
            self.columns = source.columns
            if chosen.header is None and reader.has_id(self.columns[0]):  # That row is no header.
                return self._resolve(reader, path, structs.replace(chosen, header=False))
            parts = {part: getattr(chosen, part) for part in ("id", "label", "key", "label_time")}
            # A choice that was made for another sheet or header no longer applies.
            asked = replace(asked, **{part: x for part, x in parts.items() if x in self.columns})
            self.used = label_columns(source, asked, reader.schema, reader.header.key_column)
        if len(self.columns) == 1:
            self.used["id"], self.used["label"] = self.columns[0], None
        if self.used["id"] is None:
            raise InputError("choose the column of ids")
        if self.used["label"] is None and not asked.label_for_all:
            raise InputError("choose the column of labels, or a label for all of these ids")
        return replace(asked, **self.used)  # type: ignore[arg-type]


async def dry_run(state: str, asked: LabelOptions) -> tuple[LabelResults, bool]:
    """What learning a file would do, and whether its labels look swapped.

    It copies the state and learns the whole file, so it runs in a process of its own.
    """
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    try:
        return await asyncio.wrap_future(pool.submit(_dry_run, revealed(state), asked))
    finally:
        pool.shutdown(wait=False)


def _dry_run(state: str, asked: LabelOptions) -> tuple[LabelResults, bool]:
    state = concealed(state)
    with suppress(SwappedLabels):
        return label_stopped_state(state, replace(asked, dry_run=True)), False
    return label_stopped_state(state, replace(asked, dry_run=True, force=True)), True


def _warnings(reader: RecordReader, counts: Counter[str]) -> list[str]:
    found, assumed = [], reader.options.get("assume")
    if assumed is not None and {*map(label_key, counts)} == {label_key(assumed)}:
        found.append(
            f"Every label in this file is “{assumed}”, which silence already stands for. A file "
            "of reports, such as chargebacks, should have another label."
        )
    earlier = reader.label_file_counts(SOURCE)
    if min(counts.total(), earlier.total()) >= _ENOUGH_LABELS:
        now, before = _shares(counts), _shares(earlier)
        if sum((now - before).values()) > _UNLIKE:
            label = max(counts, key=lambda x: now[label_key(x)] - before[label_key(x)])
            found.append(
                f"This file is unlike earlier ones: {now[label_key(label)]:.0%} of its labels are "
                f"“{label}”, against {before[label_key(label)]:.0%} of theirs."
            )
    return found


def _shares(counts: Counter[str]) -> Counter[str | None]:
    total = counts.total()
    return Counter({label_key(label): count / total for label, count in counts.items()})


def _without_flags(message: str) -> str:
    """A message of the command line, with its advice on flags replaced by the page's fields."""
    sentences = re.split(r"(?<=[.?]) (?=[A-Z])", message.rstrip(". "))
    kept = [sentence for sentence in sentences if not _FLAG.search(sentence)]
    if not kept:
        return _FLAG.sub(lambda flag: f"“{_FIELDS.get(flag[1], flag[1])}”", message)
    titles = [_FIELDS[flag] for flag in _FLAG.findall(message) if flag in _FIELDS]
    text = " ".join(kept).rstrip(".")
    return f"{text}. Set “{titles[0]}” below" if titles else text
