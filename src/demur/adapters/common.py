"""What both adapters need to fit demur's decisions into another library's interface."""

from collections import OrderedDict

import numpy as np

from demur.core.contract import Floats
from demur.core.decisions import Decisions

# An adapter lives in memory and its rows may never be labelled, so pending rows are bounded.
MAX_PENDING = 1_000_000


class PendingIds:
    """The ids of rows that await a label, by a digest of their cells.

    River and scikit-learn give a label with its row, not with an id. Equal rows take their labels
    in the order in which they were decided. Beyond `MAX_PENDING` rows, the oldest are dropped.
    """

    def __init__(self) -> None:
        self._count = 0
        self._ids: OrderedDict[int, list[int]] = OrderedDict()

    def __len__(self) -> int:
        return self._count

    def add(self, digest: int, id: int) -> None:
        """Remember a decided row."""
        self._ids.setdefault(digest, []).append(id)
        self._count += 1
        if self._count > MAX_PENDING:
            self.take(next(iter(self._ids)))

    def take(self, digest: int, newest: bool = False) -> int | None:
        """Remove and give the id of the oldest or `newest` row with this digest, if any."""
        if (ids := self._ids.get(digest)) is None:
            return None
        self._count -= 1
        if len(ids) == 1:
            del self._ids[digest]
        return ids.pop(-1 if newest else 0)


def normalised_probabilities(decisions: Decisions) -> Floats:
    """The probabilities as those libraries want them: without NaN, summing to 1 in float64."""
    found = np.nan_to_num(np.asarray(decisions.probabilities, np.float64))
    found[~found.any(axis=1)] = 1
    return found / found.sum(axis=1, keepdims=True)
