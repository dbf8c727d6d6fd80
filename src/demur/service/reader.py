"""A thread that reads the record over a connection of its own, so that no decision waits for it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from demur.learners.catalog import learner_named
from demur.store.database import Database
from demur.store.record import Record, options_in
from demur.store.state import State

T = TypeVar("T")


class Reader:
    def __init__(self, path: str) -> None:
        self.database = Database.open(path, write=False, is_checked=True)
        self._record = Record.of(self.database)
        self.database.execute("COMMIT")
        self._thread = ThreadPoolExecutor(1, "demur-reader")
        self._built_for: Any = None

    async def run(self, work: Callable[[State], T]) -> T:
        """`work` sees all that was committed before the call, and nothing that follows.

        The state's learner has the options and the labels, and has learned nothing.
        """
        return await asyncio.wrap_future(self._thread.submit(self.run_here, work))

    def run_here(self, work: Callable[[State], T]) -> T:
        self.database.execute("BEGIN")
        try:
            return work(self._current())
        finally:
            if self.database.connection.in_transaction:
                self.database.execute("COMMIT")  # Of temporary tables, if anything.

    def close(self) -> None:
        self._thread.shutdown()
        self.database.close()

    def _current(self) -> State:
        record = self._record
        record.revert()
        version = self.database.value("SELECT max(event) FROM settings"), record.header.labels
        if version != self._built_for:
            shared = learner_named(record.header.learner).from_options(
                options_in(record.settings())
            )
            self._state = State.attached(shared, record)
            if record.header.labels:
                shared.restore_labels(record.header.labels)
            self._built_for = version
        return self._state
