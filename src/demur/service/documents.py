"""Small JSON documents in the state's database, which every server of that state shares."""

from collections.abc import Callable
from typing import Any

from demur.runtime.background_reader import BackgroundReader
from demur.runtime.writer import GroupCommitWriter

Document = dict[str, Any]


class Documents:
    """Named JSON objects. One that was never written is empty."""

    def __init__(self, reader: BackgroundReader, writer: GroupCommitWriter) -> None:
        self._reader, self._writer = reader, writer

    async def get(self, name: str) -> Document:
        """A document as it was last committed."""
        return await self._reader.run(lambda reader: reader.document(name) or {})

    async def update(self, name: str, change: Callable[[Document], Document]) -> Document:
        """Replace a document with a function of it, in one transaction. Gives the new one."""
        return await self._writer.run(
            lambda runtime: runtime.update_document(name, lambda old: change(old or {}))
        )
