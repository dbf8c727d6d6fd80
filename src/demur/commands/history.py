"""A state's record as the summary of one long run."""

from typing import Any

import pyarrow as pa

from demur.commands import states, summary
from demur.commands.deciders import Decided
from demur.commands.run import Watcher
from demur.commands.sinks import Tally
from demur.commands.states import Told
from demur.errors import InputError
from demur.store import history, repeats
from demur.store.state import State


def summarised(state: State, name: str, since: int | str | None, watch: Watcher) -> dict[str, Any]:
    """Of the rows since a batch or within a duration, with the labels that they have now."""
    record, tally = state.record, Tally()
    after = history.event_before(record, since)
    for rows, _ in history.pages(record, after):
        ids = [row.id for row in rows]
        keys = pa.chunked_array([[row.key for row in rows]]) if state.key_column else None
        decided = Decided(pa.array(ids), repeats.recalled(state, ids, rows), None, keys)
        tally.add(decided)
        watch(decided)
    figures = tally.figures(state.shared)
    if not figures["rows"]:
        raise InputError(f"{name} has recorded no rows" + f" since {since}" * bool(since))
    return {
        "source": name,
        "learner": state.shared.name,
        "options": state.shared.options,
        "delay": Told.of(record).delay or 0,
        "attack": None,
        **figures,
        "targets": summary.targets(state.shared, figures),
        "columns": summary.columns(state),
        "notes": summary.notes(state, None, figures),
        "stopped": None,
        "bad_lines": 0,
        "out": None,
        "seconds": None,
        "state": states.counts_of(state, name) | {"decided_before": 0, "outcomes": {}},
    }
