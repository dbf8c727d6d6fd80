"""Opening a state, in a file or in PostgreSQL, as a `Runtime`."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any, Protocol

from demur.errors import InputError, first_few
from demur.features.serialization import id_text
from demur.runtime import migrations, settings
from demur.runtime.reader import RecordReader, reading, require_state
from demur.runtime.record import Record
from demur.runtime.runtime import Runtime
from demur.runtime.schema import InputSchema
from demur.runtime.state import State
from demur.storage.connector import StateInUse
from demur.storage.locations import Location, locate
from demur.storage.repository import Repository
from demur.storage.sqlite import Place


class Saveable(Protocol):
    """A model or a runtime."""

    def save(self, path: Any) -> None: ...


NewState = Callable[[], Saveable]
"""Gives the model or runtime from which a missing file is made."""


def open_state(
    path: Place | Location, new: NewState | None = None, must_be_new: bool = False
) -> Runtime:
    """The state in a file, which is locked until the runtime is closed.

    If there is no such file, it starts as a copy of what `new` gives.
    """
    with ExitStack() as stack:
        state = open_locked(stack, location := locate(path), new, must_be_new=must_be_new)
        runtime = Runtime(state, location)
        runtime.on_close = stack.pop_all().close
        return runtime


def open_locked(
    stack: ExitStack,
    path: Place | Location,
    new: NewState | None,
    incremental: bool = False,
    must_be_new: bool = False,
) -> State:
    """Lock a state and load it. `stack` closes and unlocks it."""
    location = locate(path)
    if new is None:
        require_state(location)
    stack.enter_context(location.locked())
    if new and not location.exists():
        new().save(location)
    elif must_be_new:
        raise StateInUse.of(location.name)
    repository = migrations.open_for_writing(location)
    stack.enter_context(closing(repository.connector))
    state = State.loaded(Record.of(repository), durable=True, incremental=incremental)
    if settings.lacks_audit_seed(state):
        with state.transaction():
            settings.draw_audit_seed(state)
    return state


def open_unlocked(stack: ExitStack, location: Location, new: NewState) -> State:
    """Load a state in PostgreSQL for a server, which follows it until it gets the lock."""
    while not location.exists():
        try:
            with location.locked():
                if not location.exists():
                    new().save(location)
        except StateInUse:  # Another server is making it.
            time.sleep(0.1)
    connector = stack.enter_context(closing(location.connect(write=False)))
    state = State.loaded(Record.of(Repository(connector)), durable=True, incremental=True)
    connector.rollback()
    return state


def load_state(path: Place | Location, key: Any = None, all_keys: bool = False) -> Runtime:
    """A copy of the state in a file, which takes no lock.

    Of a state with a key column, it is the state of one `key`, unless `all_keys` are wanted.
    """
    location = locate(path)
    version = location.version()
    with reading(location) as reader:
        if reader.header.key_column is None and key is not None:
            raise InputError(f"{location.name} holds a single model, and takes no key")
        is_whole = all_keys or reader.header.key_column is None
        copy = reader.record.repository.copy() if is_whole else _copy_of_key(reader, key)
    runtime = Runtime(State.loaded(Record.of(copy)))
    runtime.known_versions[location.identity] = version if is_whole else ()
    return runtime


def replayed(reader: RecordReader) -> Runtime:
    """A runtime over a reader's view, which must not be changed. It has the latest models."""
    return Runtime(State.loaded(reader.record), is_view=True)


def up_to_date(reader: RecordReader) -> RecordReader:
    """A reader whose summaries are current, even if a writer is at work or was killed."""
    return reader if reader.is_checkpointed else replayed(reader).reader()


@contextmanager
def changing(path: Place | Location, dry_run: bool = False) -> Iterator[Runtime]:
    """A state for one command, which writes its own checkpoint. A dry run gets a copy."""
    runtime = load_state(path, all_keys=True) if dry_run else open_state(path)
    try:
        yield runtime
    finally:
        runtime.close(finish=False)


def _copy_of_key(reader: RecordReader, key: Any) -> Repository:
    """One key's part of a keyed state, as a state of its own."""
    source, text, header = reader.record.repository, id_text(key), reader.header
    keys = source.rows.keys(source.checkpoints.all()[-1].event)
    if key is None or text not in keys:
        raise InputError(
            f"{source.name} holds a model for each of the keys {first_few([*map(repr, keys)], 5)}: "
            + ("name one" if key is None else f"none is {key!r}")
        )
    copy = source.copy_of_key(text)
    batches, sizes = copy.batches.all(), copy.batch_sizes()
    for batch in batches:
        batch.count = sizes.get(batch.batch, 0)
    copy.put(batches)
    header.key_column, header.key, header.outcomes, header.decided = None, text, {}, {}
    header.remembered, header.retained = copy.rows.count(-1), copy.rows.count(header.cleared)
    checkpointed = [summary["rows"] for summary in copy.checkpoints.summaries().values()]
    header.rows = max([0, *checkpointed, *(row.number for row in copy.rows.latest(1))])
    copy.put_header(header)
    schema = InputSchema.stored_in(copy)
    if schema.key:
        schema.columns = [name for name in schema.columns or () if name != schema.key] or None
        schema.ignore, schema.key = [*schema.ignore, schema.key], None
        schema.store_in(copy)
    return copy
