"""One model for each value of a key column."""

from demur.errors import InputError, number_of
from demur.models.model import Model
from demur.models.operations import Operations
from demur.runtime.runtime import Runtime


class Keyed(Operations):
    """Each key's decisions are those of a model that saw only that key's rows.

    It has the methods of a model, but for `preview`. The key is one of a row's cells.

    Parameters
    ----------
    blank
        A model that has decided nothing, whose options every key gets. It is not used itself.
    column
        The key column.
    """

    def __init__(self, blank: Model, column: str) -> None:
        if not blank.learner.saves:
            raise InputError("a wrapped model cannot be keyed: all keys would share its classifier")
        super().__init__(Runtime.new(blank.learner.blank(), column))

    def __repr__(self) -> str:
        column = self._runtime.header.key_column
        return f"<Keyed by {column!r}: {number_of(self.rows, 'row')} decided>"

    @property
    def rows(self) -> int:
        """The number of rows decided, over all keys."""
        return self._runtime.header.rows

    @property
    def pending(self) -> int:
        """The number of rows that await a label, over all keys."""
        with self._lock:
            return sum(summary["pending"] for summary in self._runtime.summaries().values())

    def keys(self) -> list[str]:
        """The keys that have a model."""
        with self._lock:
            return list(self._runtime.summaries())
