"""The command line: it parses arguments and prints. Heavy imports wait until a command runs."""

import gc
import io
import os
import sys

from demur.errors import InputError, without_controls
from demur.storage.addresses import concealed


def main() -> None:
    """Run the command line."""
    gc.set_threshold(50_000)  # Imports make many objects, none of them garbage.
    from demur.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack a label's letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app([concealed(argument) for argument in sys.argv[1:]])
        finally:
            sys.stdout.flush()
    except InputError as error:
        sys.exit(without_controls(f"demur: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Otherwise Python complains when it flushes again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        sys.exit(without_controls(f"demur: {error}"))
