"""A line of each table in schema.sql, which describes the fields."""

from typing import ClassVar

from msgspec import Struct

WAITING, SCHEDULED, BY_REVIEW, WITHHELD = range(4)
"""How the label that came with a row reached the model."""


class Line(Struct, array_like=True, gc=False):
    table: ClassVar[str]


class RowLine(Line):
    table = "rows"
    event: int
    key: str
    number: int
    id: str | None
    batch: int
    cells: str | None
    guess: str | None
    risk: float | None
    reason: str | None
    audit: int
    priority: float | None = None
    time: float | None = None
    weight: float | None = None
    label: str | None = None
    delivery: int = WAITING
    delay: float | None = None
    label_time: float | None = None
    probabilities: bytes | None = None
    evidence: bytes | None = None
    fingerprint: int | None = None


class LabelLine(Line):
    table = "labels"
    event: int
    row: int
    key: str
    number: int
    batch: int
    label: str
    replaced: str | None
    relearned: int
    reviewed: int
    time: float | None
    given_at: float
    reviewer: str | None = None
    note: str | None = None


class RetractionLine(Line):
    table = "retractions"
    event: int
    row: int
    key: str
    label_event: int
    label: str
    reviewer: str
    given_at: float


class SettingsLine(Line):
    table = "settings"
    event: int
    batch: int
    changes: str


class BatchLine(Line):
    table = "batches"
    batch: int
    kind: str
    source: str | None
    at: float
    first_event: int
    count: int = 0
    undone: int = 0


class InputLine(Line):
    table = "inputs"
    batch: int
    trail: str
    digests: bytes | None = None


class MetaLine(Line):
    table = "meta"
    name: str
    value: str


class CheckpointLine(Line):
    table = "checkpoints"
    event: int
    rows: int


class PartLine(Line):
    table = "snapshots"
    key: str
    event: int
    part: str
    data: bytes
    piece: int = 0


class SummaryLine(Line):
    table = "summaries"
    key: str
    summary: str


class PendingLine(Line):
    table = "pending"
    key: str
    number: int
    opened: int
    awaited: int
    due_row: float | None
    due_time: float | None
    layout: int
    data: bytes


TABLES = Line.__subclasses__()
