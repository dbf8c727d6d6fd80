"""`demur demo`: the generated payments as a file, and the run to make on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from demur import io
from demur.commands.settings import Settings
from demur.simulate.demo import ATTACK_SPAN, DRIFT_AT, LABEL_NOISE, ROWS, payments

STORY = (
    f"{ROWS:,} generated card payments, {LABEL_NOISE:.0%} of them labelled wrongly. At row "
    f"{DRIFT_AT * ROWS:,.0f} fraud drifts from big foreign orders to small tests on new accounts. "
    f"From row {ATTACK_SPAN[0] * ROWS:,.0f} to {ATTACK_SPAN[1] * ROWS:,.0f} a bot mixes in "
    "payments with random labels. demur is told none of this. It decides each payment before it "
    "sees the label, and may be wrong on 5% of its answers."
)


def save(path: str) -> None:
    with io.write_decisions(path) as file:
        file.write(payments())


@contextmanager
def settings(out: str | None, report: str) -> Iterator[Settings]:
    with TemporaryDirectory() as folder:
        save(file := str(Path(folder, "payments.csv")))
        yield Settings(file, label="label", id="id", out=out, report=report)
