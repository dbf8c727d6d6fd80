"""The engine that replays rows through a window pool."""

from demur.abstention.pool import WindowPool
from demur.core.batch import Batch
from demur.core.driver import DECIDE, PREVIEW
from demur.core.engine import Engine


class PoolEngine(Engine):
    """An engine that runs a closed-form window pool in one kernel, and other learners as usual."""

    def run(self, batch: Batch, mode: int = DECIDE) -> None:
        """Run a batch, and raise afterwards if one of its labels contradicted the class."""
        pool = self.state
        if not isinstance(pool, WindowPool) or not pool.compiled or mode == PREVIEW:
            return super().run(batch, mode)
        pool.check(batch.rows.numbers)
        pool.reserve(len(batch.plan))
        self.state, skipped = pool.state, self.rows - pool.played
        try:
            super().run(batch, mode)
        finally:
            self.state = pool
        # Rows after a contradiction were not played.
        self.pending.cursor[["rows", "ticked"]] = pool.played + skipped
        return pool.raise_contradiction()
