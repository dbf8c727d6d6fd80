"""`demur demo`: the generated payments as a file, and the run to make on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from demur import io
from demur.runs.settings import Settings
from demur.simulate.demo import LABEL_NOISE, ROWS, payments

STORY = (
    f"{ROWS:,} generated card payments. Fraud drifts from big foreign orders to small tests on new "
    f"accounts, {LABEL_NOISE:.0%} of the labels are wrong, and an attacker mixes in junk. "
    "demur decides each payment before it sees the label, and may be wrong on 5% of its answers."
)


def save(path: str) -> None:
    with io.write_decisions(path) as file:
        file.write(payments())


@contextmanager
def settings(out: str | None) -> Iterator[Settings]:
    with TemporaryDirectory() as folder:
        save(file := str(Path(folder, "payments.csv")))
        yield Settings(file, label="label", id="id", inject="junk", inject_rate=0.1, out=out)
