"""A fit in the background."""

import threading
from concurrent.futures import Future

from demur.ensemble.trees import fitting, forest

# It starts after half a second, or when it is needed. A short command ends sooner, and would
# otherwise wait for a fit that the next command must do again.
_CHECKS, _PAUSE = 25, 0.02


class Job:
    def __init__(self, problem: fitting.Problem) -> None:
        self._problem, self._is_needed = problem, threading.Event()
        self._fitted: Future[forest.Forest] = Future()
        threading.Thread(target=self._run, name="demur-trees").start()

    def result(self) -> forest.Forest:
        self._is_needed.set()
        return fitting.fit(self._problem) if self._fitted.cancel() else self._fitted.result()

    def _run(self) -> None:
        for _ in range(_CHECKS):
            if self._is_needed.wait(_PAUSE) or not threading.main_thread().is_alive():
                return
        if self._fitted.set_running_or_notify_cancel():
            try:
                self._fitted.set_result(fitting.fit(self._problem))
            except Exception as error:
                self._fitted.set_exception(error)
