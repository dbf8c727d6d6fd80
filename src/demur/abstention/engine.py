"""The driver's way into a compiled window pool."""

import numpy as np
from numpy.typing import NDArray

from demur.abstention.pool import WindowPool
from demur.core.contract import Records, Rows
from demur.core.engine import Engine


class PoolEngine(Engine):
    """Replays a pool over a closed-form class in compiled code, and any other learner as usual."""

    def replay(self, rows: Rows, labels: NDArray[np.int16], delay: int) -> Records:
        pool = self.state
        if not isinstance(pool, WindowPool) or not pool.compiled or delay:
            return super().replay(rows, labels, delay)
        pool.check(rows.numbers)
        pool.reserve(len(labels))
        self.state = pool.state
        try:
            verdicts = super().replay(rows, labels, delay)
        finally:
            self.state = pool
        self.pending.cursor["rows"] = pool.played  # Rows after a contradiction were not played.
        pool.raise_contradiction()
        return verdicts
