"""Other work goes on while a learner waits for its thread."""

import threading

from demur.core import background


def test_other_work_is_done_until_the_thread_ends():
    may_end, calls = threading.Event(), []

    def work():
        calls.append(None)
        if len(calls) == 3:
            may_end.set()

    (thread := threading.Thread(target=may_end.wait, args=[60])).start()
    with background.while_waiting(work):
        background.wait_for(thread)
    assert len(calls) >= 3 and not thread.is_alive()
