"""`demur` in a process forked from one that has loaded it all, which spares seconds a start."""

import gc
import os
import sys

import demur.cli.app
import demur.cli.terminal
import demur.service.server
from demur.cli import main

demur.Scored("a").replay([{"a": 1}], ids=[1])
gc.freeze()

# Constants that a test may set, by passing them among the environment's variables.
_SETTABLE = {
    "DEFAULT_PORT": demur.service.server,
    "MAX_SILENCE": demur.service.protocol,
    "PASS_MINUTES": demur.service.access,
    "SESSION_SECONDS": demur.service.access,
    "_BUSY_MILLISECONDS": demur.storage.sqlite,
}


def run(arguments, folder, environment, log):
    os.chdir(folder)
    os.environ.pop("DEMUR_TOKEN", None)
    os.environ.update(environment)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(descriptor, stream)
    for name, module in _SETTABLE.items():
        if name in environment:
            setattr(module, name, int(environment[name]))
    sys.argv = ["demur", *arguments]
    main()
