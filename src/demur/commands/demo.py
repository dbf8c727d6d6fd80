"""`demur demo`: the generated payments as a file, and the run to make on it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import starmap, zip_longest
from operator import eq
from pathlib import Path
from tempfile import TemporaryDirectory

from demur import io
from demur.commands.settings import Settings
from demur.errors import InputError
from demur.simulate.demo import ATTACK_SPAN, DRIFT_AT, LABEL_NOISE, ROWS, payments

STORY = (
    f"{ROWS:,} generated card payments, {LABEL_NOISE:.0%} of them labelled wrongly. At row "
    f"{DRIFT_AT * ROWS:,.0f} fraud drifts from big foreign orders to small tests on new accounts. "
    f"From row {ATTACK_SPAN[0] * ROWS:,.0f} to {ATTACK_SPAN[1] * ROWS:,.0f} a bot mixes in "
    "payments with random labels. demur is told none of this. It decides each payment before it "
    "sees the label, and may be wrong on 5% of its answers."
)


def save(path: str) -> None:
    """Write the payments, unless that would replace a file that holds something else."""
    if os.path.isfile(path) and os.path.getsize(path) and not _holds_payments(path):
        raise InputError(f"--save would overwrite {path}, which holds something else")
    with io.write_decisions(path) as file:
        file.write(payments())


def _holds_payments(path: str) -> bool:
    """Compares rows, since the bytes of a spreadsheet differ from one save to the next."""
    with TemporaryDirectory() as folder:
        save(fresh := os.path.join(folder, os.path.basename(path)))
        with suppress(InputError), io.read(path) as found, io.read(fresh) as expected:
            return all(starmap(eq, zip_longest(found, expected)))
    return False


@contextmanager
def settings(out: str | None, report: str) -> Iterator[Settings]:
    with TemporaryDirectory() as folder:
        save(file := str(Path(folder, "payments.csv")))
        yield Settings(file, label="label", id="id", out=out, report=report)
