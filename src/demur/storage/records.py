"""The record types of the tables in schema.sql, which describes their fields."""

from typing import Any, ClassVar

from msgspec import Struct

FORMAT = 3
LAST_EVENT = 2**62
"""A bound that no event reaches."""

WAITING, SCHEDULED, BY_REVIEW, WITHHELD, BLANK = range(5)
"""How a label that came with its row reaches the model.

WAITING means that none came. So does BLANK, but in a backtest, where other rows had labels.
"""

RUN, LABEL, CORRECT, ACTION = "run", "label", "correct", "action"
SET, RENAME, FORGET, MIGRATE = "set", "rename", "forget", "migrate"
"""The kinds of batch."""

SKIPPED, NOTE, SECOND_WANTED = "skipped", "note", "second-wanted"
SECOND_DISPUTED, SECOND_SETTLED = SECOND_OPINIONS = "second-disputed", "second-settled"
"""The kinds of review. A second opinion that agrees with the first is settled from the start."""

ANSWER, UNDO, TIMEOUT = "answer", "undo", "timeout"
"""The kinds of verdict, besides LABEL and ACTION."""

OUTCOME, REVIEWER, MODEL, ASSUMED = "outcome", "reviewer", "model", "assumed"
"""The sources of labels."""

REVIEW_ACTION = ""
"""The action of sending a row to a person. Any other action is a label, which is never empty."""


class Header(Struct):
    """A state's identity and running counts."""

    learner: str
    key_column: str | None = None
    key: str = ""
    """The key of the only model, if there is no key column."""
    event: int = 0
    """The latest event."""
    commits: int = 0
    """How often the file has been written. It tells a loaded copy that it is out of date."""
    rewrites: int = 0
    """How often the past has been edited in bulk. Incremental readers then start again."""
    rows: int = 0
    """Rows decided."""
    remembered: int = 0
    """Rows in the record."""
    retained: int = 0
    """Rows that still have their cells. They all come after the event `cleared`."""
    cleared: int = 0
    ids_given: bool = False
    has_later_actions: bool = False
    has_replaced_decisions: bool = False
    held: int = 0
    """Labels that wait for their rows."""
    timeouts_announced: int = 0
    """The rows up to this event that waited too long for a review have their verdicts."""
    relearn_from: int | None = None
    """Set while a change that is committed in parts has yet to be relearned."""
    labels: dict[str, Any] | None = None
    """The labels of all keys."""
    aliases: list[tuple[str, Any]] = []
    """Labels that were renamed, each with its new name."""
    clock: dict[str, Any] = {}
    """What the first times settled, such as their format and zone."""
    outcomes: dict[str, int] = {}
    """How many labels had each outcome."""
    decided: dict[str, int] = {}
    """How many decisions had each reason, with "" for answers. Undoing does not lower these."""


class StoredRecord(Struct, array_like=True, gc=False):
    """A line of a table. Its checksum covers its fields, in order."""

    table: ClassVar[str]


class StoredRow(StoredRecord):
    """An input row with its latest decision."""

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
    audit_probability: float | None = None
    action: str | None = None

    @property
    def is_backtest(self) -> bool:
        """Whether it came from history, so that its outcome did not depend on its answer."""
        return self.label is not None or self.delivery == BLANK

    @property
    def is_label_to_come(self) -> bool:
        """Whether it came without a label, and may be given one later."""
        return self.delivery == WAITING or (self.delivery == BLANK and self.id is not None)


class ReplacedDecision(StoredRecord):
    """An abstention that a row had until it was decided again."""

    table = "replaced_decisions"
    event: int
    row: int
    key: str
    number: int
    guess: str | None
    risk: float | None
    reason: str | None
    priority: float | None


class StoredAction(StoredRecord):
    """What was really done with a row."""

    table = "actions"
    event: int
    row: int
    key: str
    number: int
    batch: int
    action: str


class StoredLabel(StoredRecord):
    """A label that was given after its row."""

    table = "labels"
    event: int
    row: int
    key: str
    number: int
    batch: int
    label: str
    source: str
    given_at: float
    replaced: str | None = None
    relearned: int = 0
    reviewed: int = 0
    time: float | None = None
    reviewer: str | None = None
    note: str | None = None
    outranks: int = 0

    @property
    def confirms(self) -> bool:
        """Whether it only repeats a less trusted label, so that the learner is not told of it."""
        return bool(self.outranks) and self.label == self.replaced


class HeldLabel(StoredRecord):
    """A label that was given before its row."""

    table = "held_labels"
    event: int
    id: str
    key: str | None
    batch: int
    label: str
    source: str
    given_at: float
    time: float | None
    reviewer: str | None
    note: str | None


class Retraction(StoredRecord):
    """The trace of a label that was undone."""

    table = "retractions"
    event: int
    row: int
    key: str
    label_event: int
    label: str
    reviewer: str | None
    given_at: float


class StoredReview(StoredRecord):
    """A skip, a note, or a second opinion."""

    table = "reviews"
    row: int
    kind: str
    reviewer: str
    key: str
    at: float
    label: str | None = None
    note: str | None = None


class Verdict(StoredRecord):
    """An entry of the feed that tells an application how its waiting rows were settled."""

    table = "verdicts"
    event: int
    row: int
    key: str
    kind: str
    given_at: float
    label: str | None
    source: str | None
    action: str | None = None
    replaced: str | None = None
    reviewer: str | None = None
    note: str | None = None


class SettingsChange(StoredRecord):
    """Settings that changed at an event."""

    table = "settings"
    event: int
    batch: int
    changes: str


class StoredBatch(StoredRecord):
    """A group of events that `demur log` lists and `demur undo` takes back together."""

    table = "batches"
    batch: int
    kind: str
    source: str | None
    at: float
    first_event: int
    count: int = 0
    undone: int = 0


class InputDigest(StoredRecord):
    """Digests of a file whose rows have no ids."""

    table = "input_digests"
    batch: int
    trail: str
    digests: bytes | None = None


class Document(StoredRecord):
    """A small named JSON value."""

    table = "meta"
    name: str
    value: str


class Checkpoint(StoredRecord):
    """An event at which the models can be restored, and how many rows they had decided."""

    table = "checkpoints"
    event: int
    rows: int


class SnapshotPiece(StoredRecord):
    """A piece of one part of a saved model."""

    table = "snapshots"
    key: str
    event: int
    part: str
    data: bytes
    piece: int = 0


class StoredSummary(StoredRecord):
    """What can be said of a key's model without loading it."""

    table = "summaries"
    key: str
    summary: str


class PendingRow(StoredRecord):
    """An encoded row that may still be learned from."""

    table = "pending"
    key: str
    number: int
    opened: int
    awaited: int
    due_row: float | None
    due_time: float | None
    layout: int
    data: bytes


RECORD_TYPES = StoredRecord.__subclasses__()

DECISION_FIELDS = frozenset(
    (
        "guess",
        "risk",
        "reason",
        "audit",
        "audit_probability",
        "priority",
        "probabilities",
        "evidence",
    )
)
"""The fields of a `StoredRow` that are kept in `decision_history`, and not in `inputs`."""
