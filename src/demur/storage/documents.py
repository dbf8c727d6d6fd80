"""Small named JSON values in a state's database."""

import json
from typing import Any

from demur.features.serialization import to_json
from demur.storage.connector import Connector
from demur.storage.records import Document


class Documents:
    """A key-value store, for what is read and written whole."""

    def __init__(self, connector: Connector) -> None:
        self._db = connector

    def get(self, name: str) -> Any:
        """A document, or None."""
        found = self._db.select(Document, "WHERE name = ?", name)
        return json.loads(found[0].value) if found else None

    def put(self, name: str, value: Any) -> None:
        """Store a document."""
        self._db.put([Document(name, to_json(value))])
