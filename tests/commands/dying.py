"""A task for workers to import."""

import os
import signal


def die_once(marker, task):
    """Do the work and be killed before handing it in, but only the first time."""
    result = task()
    if not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return result
