"""Small JSON documents in the state's database, which every server of that state shares."""

from collections.abc import Callable
from typing import Any

from demur.service.reader import Reader
from demur.service.writer import Writer
from demur.store.state import State

Document = dict[str, Any]


class Documents:
    """Named JSON objects. One that was never written is empty."""

    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._reader, self._writer = reader, writer

    async def get(self, name: str) -> Document:
        """A document as it was last committed."""
        return await self._reader.run(lambda state: state.record.get(name) or {})

    async def update(self, name: str, change: Callable[[Document], Document]) -> Document:
        """Replace a document with a function of it, in one transaction. Gives the new one."""

        def work(state: State) -> Document:
            state.record.set(name, changed := change(state.record.get(name) or {}))
            return changed

        return await self._writer.run(work)
