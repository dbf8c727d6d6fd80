"""A state's record as the summary of one long run."""

import math
from typing import Any

import numpy as np

from demur.commands import advice, summary, verdicts
from demur.commands.cases import cases_of
from demur.commands.states import Told
from demur.commands.summary import Outline
from demur.commands.tally import Tally, Watcher
from demur.errors import InputError
from demur.store import history
from demur.store.recovery import Names


def summarised(
    outline: Outline, name: str, since: int | str | None, watch: Watcher
) -> dict[str, Any]:
    """Of the rows since a batch or within a duration, with the labels that they have now."""
    record = outline.record
    figures = tallied(outline, history.event_before(record, since), watch=watch)
    if not figures["rows"]:
        raise InputError(f"{name} has recorded no rows" + f" since {since}" * bool(since))
    return {
        "source": name,
        "learner": record.header.learner,
        "options": outline.options,
        "delay": Told.of(record).delay or 0,
        "attack": None,
        **figures,
        "backtest": None,
        "columns": summary.columns(outline),
        "notes": summary.notes(outline, None, figures),
        "advice": advice.given(figures, outline.options, outline.labels),
        "stopped": None,
        "bad_lines": 0,
        "out": None,
        "seconds": None,
        "state": outline.counts(name) | outline.standing() | {"decided_before": 0, "outcomes": {}},
    }


def tallied(
    outline: Outline,
    after: int,
    until: float = math.inf,
    now: float = math.nan,
    watch: Watcher = lambda cases: None,
) -> dict[str, Any]:
    """The figures of the rows between two events. Each target is judged since it was set."""
    record, labels, names = outline.record, outline.labels, Names(outline.record)
    tally = Tally(outline.options, labels, watch, verdicts.period_starts(record, labels))
    for rows, later in history.pages(record, after, until):
        texts = [later.get(row.event, row).label for row in rows]
        codes = {text: names.guess(labels, text) for text in dict.fromkeys(texts)}
        cases = cases_of(
            names.predictions(labels, rows),
            [codes[text] for text in texts],
            event=[row.event for row in rows],
            time=np.array([row.time for row in rows], float),
            weight=[1.0 if row.weight is None else row.weight for row in rows],
            key=tally.key_codes(row.key for row in rows) if record.header.key_column else 0,
        )
        tally.add(cases)
    return tally.finish(labels, now)
