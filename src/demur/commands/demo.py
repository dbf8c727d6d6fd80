"""`demur demo`: the generated payments as a file, and the run to make on it."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import starmap, zip_longest
from operator import eq
from pathlib import Path
from tempfile import TemporaryDirectory

from demur import io
from demur.commands.settings import Settings, flag
from demur.errors import InputError
from demur.simulate.demo import (
    ATTACK_DAYS,
    DAYS,
    DRIFT_DAY,
    REPORT_DAYS,
    ROWS,
    SHADOW_DAY,
    SWITCH_DAY,
    first_row_of,
    payments,
)

OPTIONS = {
    "time": "time",
    "assume": "ok",
    "after": "14d",
    "review_delay": "4h",
    "review_budget": "12/day",
    "weight": "amount",
}
STORY = (
    f"{ROWS:,} generated card payments over {DAYS} days, about 2% of them fraud. A fraud is "
    f"charged back {REPORT_DAYS[0]} to {REPORT_DAYS[1]} days later, nobody confirms an honest "
    f"payment, and people can review {OPTIONS['review_budget'].replace('/', ' a ')}. demur learns "
    f"from {SHADOW_DAY} days of an old system's history, runs beside it until day {SWITCH_DAY}, "
    "and then takes over. It never learns the outcome of a decline that nobody audits. On day "
    f"{DRIFT_DAY} the thieves change their ways, and from day {ATTACK_DAYS[0]} to {ATTACK_DAYS[1]} "
    "a bot mixes in payments and disputes some at random. demur is told neither. The figures "
    "leave out the history, and use every true label, which only a simulation knows."
)


def save(path: str, all_columns: bool = False) -> None:
    """Write the payments, unless that would replace a file that holds something else."""
    is_taken = os.path.isfile(path) and os.path.getsize(path)
    if is_taken and not any(_holds_payments(path, every) for every in (False, True)):
        raise InputError(f"--save would overwrite {path}, which holds something else")
    with io.write_decisions(path) as file:
        file.write(payments(all_columns=all_columns))


def command(path: str, all_columns: bool) -> str:
    """A command to try on the saved file."""
    flags = "".join(f" {flag(name)} {value}" for name, value in OPTIONS.items())
    plain = f"demur run {shlex.quote(path)} --label label --id id"
    return f"{plain} --label-time reported --action action{flags}" if all_columns else plain


def _holds_payments(path: str, all_columns: bool) -> bool:
    """Compares rows, since the bytes of a spreadsheet differ from one save to the next."""
    with TemporaryDirectory() as folder:
        save(fresh := os.path.join(folder, os.path.basename(path)), all_columns)
        with suppress(InputError), io.read(path) as found, io.read(fresh) as expected:
            return all(starmap(eq, zip_longest(found, expected)))
    return False


@contextmanager
def settings(out: str | None, report: str, seed: int = 0) -> Iterator[Settings]:
    """The settings of the demo's run, on a temporary state that has learned from the history."""
    from demur.commands.run import run  # It imports Numba, which saving the payments does without.

    table = payments(seed=seed, all_columns=True)
    start = first_row_of(table, SHADOW_DAY)
    with TemporaryDirectory() as folder:
        history, later, state = (
            str(Path(folder, name)) for name in ("history.csv", "payments.csv", "demo.demur")
        )
        for path, rows in (history, table[:start]), (later, table[start:]):
            with io.write_decisions(path) as file:
                file.write(rows)
        first = Settings(
            history,
            "label",
            "id",
            label_time="reported",
            action="action",
            options=OPTIONS,
            state=state,
            seed=seed,
        )
        # Made before the first run, so that a bad path is refused at once.
        last = replace(first, source=later, out=out, report=report)
        run(first)
        yield last
