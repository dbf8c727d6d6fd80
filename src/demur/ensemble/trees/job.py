"""Runs a fit of the trees in a background thread."""

import os
import threading
from concurrent.futures import Future

from demur.core import background
from demur.ensemble.trees import fitting, forest

# The thread waits half a second before it starts to fit. A short command ends sooner, and would
# otherwise wait for a fit that the next command must do again.
_CHECKS, _PAUSE = 25, 0.02


class Job(threading.Thread):
    """One fit. Its result is the same whether the thread computes it or the caller does."""

    starts_at_once = False
    """Whether to skip the first pause. A service must, or a decision would wait for the fit."""

    def __init__(self, problem: fitting.Problem) -> None:
        super().__init__(name="demur-trees", daemon=False)
        self._problem, self._stop_waiting = problem, threading.Event()
        self._fitted: Future[forest.Forest] = Future()
        self.start()

    def result(self) -> forest.Forest:
        """Wait for the fit if it has begun, and otherwise do it in the calling thread."""
        self._stop_waiting.set()
        background.wait_for(self)
        return fitting.fit(self._problem) if self._fitted.cancel() else self._fitted.result()

    def finish(self) -> None:
        """End the thread: at once if it has not begun to fit, and otherwise when it is done."""
        self._stop_waiting.set()
        self.join()

    def run(self) -> None:
        """Wait briefly, and then fit. This is the thread's body."""
        for _ in range(0 if self.starts_at_once else _CHECKS):
            if self._stop_waiting.wait(_PAUSE) or not threading.main_thread().is_alive():
                return
        if self._fitted.set_running_or_notify_cancel():
            try:
                self._fitted.set_result(fitting.fit(self._problem))
            except Exception as error:
                self._fitted.set_exception(error)


def _finish_all() -> None:
    """End every job's thread before a fork.

    A child has none of its parent's other threads. It would wait for ever for their results, and
    for any lock that they held in LightGBM, in OpenMP or on a half-imported module.
    """
    for thread in threading.enumerate():
        if isinstance(thread, Job) and thread.is_alive():
            thread.finish()


if hasattr(os, "register_at_fork"):  # Windows cannot fork.
    os.register_at_fork(before=_finish_all)
