"""Run one command again and again, each time killed at a random moment, and keep what it leaves.

It forks, so that no run pays for imports. Run it in a folder with in.csv and old.demur.
"""

import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

from demur.commands.run import run
from demur.commands.settings import Settings


def prepared(name):
    Path(name).mkdir()
    shutil.copy("old.demur", f"{name}/m.demur")
    return Settings("in.csv", state=f"{name}/m.demur", out=f"{name}/out.csv")


def forked(settings, seconds=None):
    if not (child := os.fork()):
        run(settings)
        os._exit(0)
    if seconds is not None:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)


if __name__ == "__main__":
    run(prepared("whole"))
    start = time.perf_counter()
    forked(prepared("timed"))
    length, moments = time.perf_counter() - start, random.Random(0)
    for number in range(int(sys.argv[1])):
        forked(prepared(f"killed{number}"), moments.uniform(0, 1.2 * length))
