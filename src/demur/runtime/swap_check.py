"""The check for a batch whose labels have been swapped, as by a wrong mapping of codes."""

import math
from collections.abc import Iterable
from typing import Any

from demur.core.contract import NO_LABEL
from demur.errors import InputError
from demur.runtime.state import State
from demur.storage.records import StoredRow

_SURE_RISK = 0.1
# A batch is taken for swapped if it contradicts this share of at least so many sure answers,
_CONTRADICTED_SHARE, FEWEST_SURE = 0.8, 20
# unless the model was wrong on this share of the sure answers among so many recent rows.
_POOR_SHARE, _RECENT_ROWS = 0.25, 2000


class SwappedLabels(InputError):
    """A batch of labels contradicts nearly all of a good model's sure answers."""


class SwapCheck:
    """Counts how often new labels contradict sure answers."""

    def __init__(self, state: State) -> None:
        self._state, self._event_before = state, state.record.header.event
        self._sure = self._contradicted = 0
        self._codes: set[int | None] = set()
        self._first_row, self._last_row = math.inf, 0

    def add(self, labelled: Iterable[tuple[StoredRow, Any]]) -> None:
        """Count rows with the labels that they are about to get."""
        find, renamed = self._state.labels.find, self._state.renamed
        for row, label in labelled:
            if _is_sure(row) and (code := find(renamed(label))) != NO_LABEL:
                self._codes.add(code)
                self._sure += 1
                self._contradicted += code != find(row.guess)
                self._first_row = min(self._first_row, row.number)
                self._last_row = max(self._last_row, row.number)

    def verify(self) -> None:
        """Raise `SwappedLabels` if the labels so far look swapped."""
        if self._sure < FEWEST_SURE or self._contradicted < _CONTRADICTED_SHARE * self._sure:
            return
        # Reports of one label, such as chargebacks, contradict a few answers among many.
        if len(self._codes) == 1 and 2 * self._sure < self._last_row - self._first_row:
            return
        if not self._was_poor():
            raise SwappedLabels(
                f"these labels contradict {self._contradicted:,} of the {self._sure:,} answers "
                "that the model was sure of, so they are probably swapped. Nothing was learned. "
                "If they are right, force them: `demur label --force`, or `force` in a program"
            )

    def _was_poor(self) -> bool:
        self._state.flush()
        repository, until = self._state.record.repository, self._event_before
        later = {x.row: x.label for x in repository.labels.latest(_RECENT_ROWS, 0, until)}
        rows = [
            row for row in repository.rows.latest(_RECENT_ROWS, 0, until) if row.event not in later
        ]
        find = self._state.labels.find
        wrong = [
            find(row.guess) != find(label)
            for row in rows + repository.rows.at(list(later))
            if _is_sure(row) and (label := later.get(row.event, row.label))
        ]
        return len(wrong) >= FEWEST_SURE and sum(wrong) > _POOR_SHARE * len(wrong)


def _is_sure(row: StoredRow) -> bool:
    return row.reason is None if row.risk is None else row.risk <= _SURE_RISK
