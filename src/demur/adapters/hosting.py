"""What both adapters need to fit demur's decisions into another library's interface."""

from collections import OrderedDict

import numpy as np

from demur.core.contract import Floats
from demur.core.decisions import Decisions

# An adapter lives in memory and its host may never label a row, so its pending rows are bounded.
MAX_PENDING = 1_000_000


class Unlabelled:
    """The ids of decided rows, by their content: the hosts give a label with its row, not its id.

    Equal rows take their labels in the order they were decided. Beyond the limit, the oldest go.
    """

    def __init__(self, limit: int = MAX_PENDING) -> None:
        self._limit, self._count = limit, 0
        self._ids: OrderedDict[int, list[int]] = OrderedDict()

    def __len__(self) -> int:
        return self._count

    def add(self, digest: int, id: int) -> None:
        self._ids.setdefault(digest, []).append(id)
        self._count += 1
        if self._count > self._limit:
            self.take(next(iter(self._ids)))

    def take(self, digest: int, newest: bool = False) -> int | None:
        if (ids := self._ids.get(digest)) is None:
            return None
        self._count -= 1
        if len(ids) == 1:
            del self._ids[digest]
        return ids.pop(-1 if newest else 0)


def chances(decisions: Decisions) -> Floats:
    """The probabilities as the hosts want them: with no gaps, and summing to 1 in float64."""
    found = np.nan_to_num(np.asarray(decisions.probabilities, np.float64))
    found[~found.any(axis=1)] = 1
    return found / found.sum(axis=1, keepdims=True)
