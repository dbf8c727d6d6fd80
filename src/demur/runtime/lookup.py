"""Finding rows by their ids, and the errors that say which field of a request was at fault."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from demur.errors import InputError, StorageError
from demur.features.serialization import id_text
from demur.runtime.record import Record
from demur.storage.records import StoredRow

T = TypeVar("T")


class FieldError(InputError):
    """One field of a row or label cannot be used."""

    def __init__(self, message: object, field: str = "row") -> None:
        super().__init__(str(message))
        self.field = field


class IdConflict(FieldError):
    """An id stands for more than one row."""


class UnknownId(FieldError):
    """No row in the record has an id."""

    @classmethod
    def of(cls, id: Any) -> "UnknownId":
        return cls(f"no remembered row has the id {id_text(id)!r}", "id")


def result_or_refusal(
    function: Callable[..., T], *arguments: Any, field: str | None = None
) -> T | InputError:
    """A call's result, or the error if its input is refused. A failure of storage is raised.

    An error that names no field of the request is put down to `field`, if that is given.
    """
    try:
        return function(*arguments)
    except StorageError:
        raise
    except InputError as error:
        return FieldError(error, field) if field and not isinstance(error, FieldError) else error


def find_row(record: Record, id: Any, key: Any = None) -> StoredRow | None:
    """The row that has an id. Without `key`, the id must belong to one key."""
    header = record.header
    if header.key_column is None:
        if key is not None:
            raise FieldError("this state holds a single model, and takes no key", "key")
        return record.find(header.key, id_text(id))
    return find_rows(record, [id], [key])[0]


def find_rows(
    record: Record, ids: Sequence[Any], keys: Sequence[Any] | None = None
) -> list[StoredRow | None]:
    """`find_row` for many ids."""
    if record.header.key_column is None and any(key is not None for key in keys or ()):
        raise FieldError("this state holds a single model, and takes no key", "key")
    texts, by_id = list(map(id_text, ids)), defaultdict(list)
    for row in record.find_all(texts):
        by_id[row.id].append(row)
    found = []
    for text, key in zip(texts, keys or [None] * len(texts), strict=True):
        rows = by_id.get(text, [])
        if key is not None:
            rows = [row for row in rows if row.key == id_text(key)]
        if len(rows) > 1:
            raise IdConflict(
                f"the keys {rows[0].key!r} and {rows[1].key!r} both have a row with the id "
                f"{text!r}. Give its key too: a column {record.header.key_column!r}, or one that "
                "--key names",
                "key",
            )
        found.append(rows[0] if rows else None)
    return found
