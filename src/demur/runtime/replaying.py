"""Deciding a table of rows in order, with the labels that come with them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pyarrow as pa

from demur.core.contract import AS_DECIDED, NO_LABEL, PREDICTION, Integers, Records
from demur.core.decisions import Decisions, Output, completed
from demur.errors import InputError
from demur.features.frames import as_column
from demur.features.serialization import cells_from, cells_of_table, id_texts
from demur.learners.clock import mark_live
from demur.runtime import actions, held_labels, labelling, recording, repeats
from demur.runtime.deciding import key_column_among
from demur.runtime.keyed_rows import Keys, run_keys
from demur.runtime.recall import decisions_of, recalled
from demur.runtime.requests import NewLabel
from demur.runtime.state import State
from demur.runtime.swap_check import SwapCheck
from demur.storage.records import StoredRow

_CHUNK_ROWS = 1 << 16  # Decided before they are recorded.
_CHUNK_PROBABILITIES = 1 << 23
_MOST_PENDING_IN_MEMORY = 100_000  # In a model that keeps no record.


class TableReplay:
    """The deciding of one table. `plan` is complete but for its labels and actions."""

    def __init__(
        self,
        state: State,
        table: pa.Table,
        labels: Any,
        plan: Records,
        probabilities: bool,
        actions: Any = None,
    ) -> None:
        self._state, self._plan, self._probabilities = state, plan, probabilities
        self._keys: Keys | None = None
        if selector := state.selector:
            if actions is None and (column := selector.action_column(table.column_names)):
                actions = table[column]
            table = selector.of_table(table)
        state.streams.shared.register_columns(table.column_names)
        if state.key_column is not None:
            self._keys = Keys.of(table[column := key_column_among(state, table.column_names)])
            table = table.drop_columns(column)
        if labels is not None and state.aliases:
            encoded = labels.dictionary_encode(null_encoding="encode")
            distinct = as_column(list(map(state.renamed, encoded.dictionary.to_pylist())))
            labels = distinct.take(encoded.indices)
        self._table, self._labels, self._actions = table, labels, actions

    def keys(self) -> list[str] | None:
        """Each row's key, if the state has a key column."""
        return self._keys.texts() if self._keys else None

    def without_ids(self, explain: bool) -> Decisions:
        """Decide rows that no label can follow. They are recorded only if earlier rows were."""
        state, table, plan = self._state, self._table, self._plan
        first, plan["lasting"] = state.record.header.rows + 1, False
        if self._labels is not None:
            plan["label"] = state.labels.codes(self._labels)
        truth = plan["label"].copy()
        self._code_actions()
        if state.recording:
            with state.transaction():
                output = self._decide(table, self._keys, plan, None, None, explain)
        else:
            output = self._decide(table, self._keys, plan, None, None, explain)
        numbers = range(first, first + len(table))
        wanted = output.probabilities if self._probabilities else None
        made = decisions_of(state.record, state.labels, numbers, output.predictions, truth, wanted)
        if not explain:
            return made
        cells = map(cells_from, cells_of_table(table, state.unstored))
        if keys := self.keys():  # Each key's learner has codes of its own.
            summaries = state.streams.summaries()
            names = [summaries[key]["labels"]["names"] for key in keys]
        else:
            names = [state.labels.names] * len(table)
        reasons = map(state.streams.shared.reasons, output.evidence, cells, names)
        return replace(made, explanations=list(reasons))

    def by_id(self, ids: Sequence[Any]) -> Decisions:
        """Decide and record rows, within a transaction. One seen before keeps its decision."""
        state, record, plan, count = self._state, self._state.record, self._plan, len(self._table)
        texts = id_texts(ids)
        if "" in texts:
            raise InputError(f"row {texts.index('') + 1:,} of these has an empty id")
        cells = cells_of_table(self._table, state.unstored)
        self._owners = self.keys() or [record.header.key] * count
        self._ids, self._known = texts, {(row.key, row.id): row for row in record.find_all(texts)}
        is_new = np.ones(count, bool)
        if self._known or len(set(texts)) < count:
            identities = list(zip(self._owners, texts, strict=True))
            is_new = repeats.first_occurrences(
                identities, cells, self._known, state.changed_columns()
            )
        record.header.ids_given = True
        if self._labels is not None:
            plan["label"][is_new] = state.labels.codes(self._labels.filter(is_new))
        plan["lasting"], truth = plan["label"] == NO_LABEL, plan["label"].copy()
        if plan["lasting"].all():  # The table's only labels, if any, are for rows seen before.
            mark_live(plan)
        self._code_actions()

        old = np.flatnonzero(~is_new).tolist()
        given = self._labels_of(old)
        output = self._decide_between_labels(is_new, cells, given)
        for at in np.flatnonzero(~is_new & (plan["action"] != AS_DECIDED)).tolist():
            actions.record_if_new(state, self._row_at(at), plan["action"].item(at))
        for at, label in given.items():
            truth[at] = NO_LABEL if (code := state.labels.find(label)) is None else code
        again = recalled(
            record, state.labels, old, list(map(self._row_at, old)), self._probabilities
        )
        predictions = np.empty(count, PREDICTION)
        predictions[is_new], predictions[old] = output.predictions, again.predictions
        made = decisions_of(record, state.labels, ids, predictions, truth, None)
        if not self._probabilities:
            return made
        table = np.empty((count, len(made.labels)), np.float32)
        table[is_new] = completed(output.probabilities, output.predictions, len(made.labels))
        table[old] = again.probabilities
        return replace(made, probabilities=table)

    def _code_actions(self) -> None:
        """Call it once the table's labels are known, since an action must be one of them."""
        if self._actions is not None:
            self._plan["action"] = actions.codes_of(self._state, self._actions)

    def _row_at(self, index: int) -> StoredRow:
        identity = self._owners[index], self._ids[index]
        row = self._known.get(identity) or self._state.record.find(*identity)
        assert row is not None
        return row

    def _labels_of(self, positions: list[int]) -> dict[int, Any]:
        """The labels that are not blank, by their positions."""
        if not (positions and self._labels):
            return {}
        pairs = zip(positions, self._labels.take(positions).to_pylist(), strict=True)
        return {at: label for at, label in pairs if self._state.labels.find(label) != NO_LABEL}

    def _decide_between_labels(
        self, is_new: Any, cells: list[str], given: dict[int, Any]
    ) -> Output:
        """Decide the new rows. A label for a row that still waits is learned in its turn.

        So is one that was held for a new row.
        """
        state, record = self._state, self._state.record
        earlier = dict(zip(self._known, record.latest_labels([*self._known.values()]), strict=True))
        waiting, repeated = {}, {}
        for at in given:
            row = self._known.get(identity := (self._owners[at], self._ids[at]))
            if row and (earlier[identity] or row).label:
                repeated[at] = earlier[identity]
            else:
                waiting[at] = row
        check = SwapCheck(state)
        check.add((row, given[at]) for at, row in waiting.items() if row)
        check.verify()
        labelling.prefetch(state, [row for row in waiting.values() if row])

        held = (
            held_labels.waiting_for(record, self._owners, self._ids) if record.header.held else {}
        )
        held = {at: lines for at, lines in held.items() if is_new[at]}
        outputs, start = [], 0
        for last in sorted({*waiting, *held, len(is_new) - 1}):
            stop = last + 1
            if (new := is_new[start:stop]).any():
                table, ids, own = self._table[start:stop], self._ids[start:stop], cells[start:stop]
                if not new.all():
                    table, ids, own = (
                        table.filter(new),
                        [*compress(ids, new)],
                        [*compress(own, new)],
                    )
                rows = start + np.flatnonzero(new)
                keys = self._keys and self._keys.take(rows)
                outputs.append(self._decide(table, keys, self._plan[rows], ids, own, False))
            if last in held:
                labelling.give_held(state, self._row_at(last), held[last])
            if last in waiting:
                row = self._row_at(last)
                labelling.give(state, row, record.latest_label(row), NewLabel(row.id, given[last]))
            start = stop
        for at, latest in repeated.items():
            labelling.give(state, self._row_at(at), latest, NewLabel(self._ids[at], given[at]))
        return Output.joined(outputs)

    def _decide(
        self,
        table: pa.Table,
        keys: Keys | None,
        plan: Records,
        ids: list[str] | None,
        cells: list[str] | None,
        explain: bool,
    ) -> Output:
        """Decide new rows a chunk at a time, and record them if the state keeps a record."""
        state, asked, outputs = self._state, self._probabilities, []
        names = state.labels.names
        wanted = asked or (state.recording and len(names) > 2)
        # Each key's partition has a fixed cost, so keyed rows go in larger chunks.
        size = min(_CHUNK_ROWS * (16 if keys else 1), _CHUNK_PROBABILITIES // max(len(names), 1))
        for start in range(0, len(table), size):
            part = slice(start, start + size)
            some, truth, own_keys = (
                table[part],
                plan["label"][part].copy(),
                keys and keys.take(part),
            )
            state.learners_changed = True
            output, numbers = self._run(
                some, own_keys, plan[part], wanted, state.recording or explain
            )
            if state.recording:
                recording.add_rows(
                    state.record,
                    own_keys.texts() if own_keys else state.record.header.key,
                    numbers,
                    ids and ids[part],
                    cells[part] if cells else cells_of_table(some, state.unstored),
                    truth,
                    output,
                    state.labels.names,
                    asked,
                )
                state.count_rows_in_bulk(len(some))
                if not state.incremental:  # That takes one slice, at the end of the transaction.
                    state.maintain()
            elif state.streams.pending_in_memory() > _MOST_PENDING_IN_MEMORY:
                state.checkpoint_as_oldest()
            nothing = np.empty((len(some), 0), np.float32)
            outputs.append(
                output._replace(
                    probabilities=output.probabilities if asked else nothing,
                    evidence=output.evidence if explain else nothing,
                )
            )
        return Output.joined(outputs)

    def _run(
        self, table: pa.Table, keys: Keys | None, plan: Records, probabilities: bool, evidence: bool
    ) -> tuple[Output, Integers]:
        header, streams = self._state.record.header, self._state.streams
        if keys is not None:
            header.rows += len(table)
            return run_keys(streams, table, keys, plan, probabilities, evidence)
        stream = streams.loaded[header.key]
        learner, stream.changed = stream.learner, True
        stream.fetch_due(plan["time"], learner.pending_limit)
        before = learner.rows  # More than the state's rows, if some were decided again.
        try:
            output = learner.run(table, plan, None, probabilities, evidence)
        finally:
            header.rows += learner.rows - before
        return output, np.arange(before, learner.rows) + 1
