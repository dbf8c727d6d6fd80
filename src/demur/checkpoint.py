"""Opening a state file of any format, and keeping two writers from one."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import locket

from demur.errors import InputError, StorageError, first_few
from demur.store import database
from demur.store.database import Database, Place, in_use
from demur.store.lines import TABLES, BatchLine
from demur.store.record import Record, options_in

if TYPE_CHECKING:
    from demur.models.keyed import Keyed
    from demur.models.model import Model
    from demur.store.state import State


def load(path: Place, key: Any = None) -> "Model":
    """A copy in memory of a saved model, ready to go on where it stopped.

    A state made with `--key` holds many models, and `key` picks one.
    """
    with reading(path) as record:
        if record.header.key_column is None and key is not None:
            raise InputError(f"{path} holds a single model, and takes no key")
        copy = record.database.copy() if record.header.key_column is None else _one(record, key)
    return model_of(Record.of(copy))  # type: ignore[return-value]


def open(path: Place, new: "Model | Keyed | None" = None) -> "Model | Keyed":
    """The model in a state file, to which every call is written before it returns.

    If there is no such file, it starts as a copy of `new`, by default a `Classifier()`. Use it in
    a `with` block, or `close` it: until then no other program can write to the state.
    """
    with ExitStack() as stack:
        stack.enter_context(locked(path))
        if not os.path.lexists(path):
            from demur.models.classifier import Classifier

            (Classifier() if new is None else new).save(path)
        model = writing(path)
        model._state.on_close = stack.pop_all().close
        return model


def writing(path: Place) -> "Model | Keyed":
    """`open` for a file that exists and is locked. A state of format 1 is first migrated."""
    if not _is_sqlite(path):
        with closing(_migrated(path)) as migrated:
            migrated.save(path)
    with ExitStack() as stack:
        model = model_of(Record.of(stack.enter_context(closing(Database.open(path, write=True)))))
        model._state.durable = True
        stack.pop_all()
        return model


@contextmanager
def reading(path: Place) -> Iterator[Record]:
    """A state's record as it is now. It changes nothing, and another may be writing."""
    with closing(
        Database.open(path, write=False) if _is_sqlite(path) else _migrated(path)
    ) as opened:
        yield Record.of(opened)


def model_of(record: Record) -> "Model | Keyed":
    from demur.models.catalog import model_around
    from demur.store.streams import checking

    state = state_of(record)
    with checking(record.database.name):
        state.reload()
    return model_around(state)


def state_of(record: Record) -> "State":
    """With a blank learner that has the latest options and labels, which is enough to read by."""
    from demur.learners.catalog import learner_named
    from demur.store.state import State
    from demur.store.streams import checking

    with checking(record.database.name):
        shared = learner_named(record.header.learner).from_options(options_in(record.settings()))
        state = State.attached(shared, record)
        if record.header.labels:
            shared.restore_labels(record.header.labels)
    return state


@contextmanager
def locked(path: Place) -> Iterator[None]:
    """Hold a state from loading to saving. The lock ends with the process, however it ends."""
    target = Path(path).resolve()
    lock = locket.lock_file(target.with_name(f".{target.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise in_use(path) from None
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def _is_sqlite(path: Place) -> bool:
    """If not, it is of format 1."""
    target = Path(path).resolve()
    # Closing a file drops this process's locks on it, and SQLite's connections may hold some.
    if target.is_file() and target.with_name(target.name + "-shm").exists():
        return True
    try:
        with target.open("rb") as file:
            start = file.read(20)
    except OSError as error:
        raise InputError(f"cannot open {path}: {error.strerror}") from None
    if not start.startswith((database.MAGIC, b"PK")):
        raise StorageError(f"{path} is not a demur state")
    if start.startswith(database.MAGIC) and not {*start[18:]} <= {1, 2}:  # SQLite's own versions.
        raise database.damaged(path, "its header is wrong")
    return start.startswith(database.MAGIC)


def _migrated(path: Place) -> Database:
    from demur.models.migration import migrated

    return migrated(path)


def _one(record: Record, key: Any) -> Database:
    """One key's part of a keyed state, as a state of its own."""
    from demur.features.serialization import id_text

    source, text, header = record.database, id_text(key), record.header
    since = record.checkpoints()[-1].event
    found = "SELECT key FROM summaries UNION SELECT key FROM rows WHERE event > ?"
    keys = [name for (name,) in source.execute(found, since)]
    if key is None or text not in keys:
        some, fault = first_few(list(map(repr, keys)), 5), f"none is {key!r}"
        raise InputError(
            f"{source.name} holds a model for each of the keys {some}: "
            + ("name one" if key is None else fault)
        )
    copy = Database.new(source.name)
    for kind in TABLES:
        own = ("WHERE key = ?", text) if "key" in kind.__struct_fields__ else ("",)
        if lines := source.execute(f"SELECT * FROM {kind.table} {own[0]}", *own[1:]):
            copy.execute_many(
                f"INSERT INTO {kind.table} VALUES ({','.join('?' * len(lines[0]))})", lines
            )
    copy.execute("DELETE FROM inputs")
    batches = copy.select(BatchLine)
    counted = (
        "SELECT batch, count(*) FROM (SELECT batch FROM rows UNION ALL SELECT batch FROM labels"
    )
    counts = dict(copy.execute(f"{counted} UNION ALL SELECT batch FROM settings) GROUP BY batch"))
    for batch in batches:
        batch.count = counts.get(batch.batch, 0)
    copy.put(batches)
    header.key_column, header.key, header.outcomes = None, text, {}
    header.remembered, header.retained, header.rows = copy.execute(
        "SELECT count(*), count(cells), max(coalesce(max(number), 0), "
        "coalesce((SELECT json_extract(summary, '$.rows') FROM summaries), 0)) FROM rows"
    )[0]
    record.database = copy
    if told := record.get("told"):
        record.set(
            "told",
            told
            | {
                "key": None,
                "columns": [c for c in told.get("columns") or () if c != told.get("key")] or None,
            },
        )
    record.flush()
    return copy
