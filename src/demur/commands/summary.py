"""What a run has to say about a state besides its figures, as JSON values."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

from demur import checkpoint
from demur.commands import states, verdicts
from demur.commands.wording import listed
from demur.features.cells import name_key
from demur.features.labels import Labels, label_key
from demur.store.lines import SummaryLine
from demur.store.record import Record, options_in

if TYPE_CHECKING:
    from demur.commands.columns import Layout
    from demur.store.state import State

_FEW_ROWS = 100
_ANY_NUMBER = 2**15 - 1  # Of labels that have a code.


class Outline(NamedTuple):
    """All that summaries need of a state. None of it needs a model to be loaded."""

    record: Record
    options: dict[str, Any]
    labels: Labels
    summaries: states.Summaries

    @classmethod
    def of(cls, state: "State") -> "Outline":
        return cls(state.record, state.shared.options, state.labels, state.streams.summaries())

    @classmethod
    def stored(cls, record: Record) -> "Outline":
        """With the keys' summaries as of the latest checkpoint."""
        labels = Labels(_ANY_NUMBER)
        if record.header.labels:
            labels.restore(record.header.labels)
        summaries = {x.key: json.loads(x.summary) for x in record.database.select(SummaryLine)}
        return cls(record, options_in(record.settings()), labels, summaries)

    @classmethod
    def current(cls, record: Record) -> "Outline":
        if record.checkpoints()[-1].event == record.header.event:
            return cls.stored(record)
        # A writer is at work or was killed, so the latest events must be replayed.
        return cls.of(checkpoint.model_of(record)._state)

    def standing(self) -> dict[str, Any]:
        """The ledgers' verdicts, which cost no look at the record."""
        accounts = (own.get("accounts") for own in self.summaries.values())
        aliases = dict(self.record.header.aliases)
        return verdicts.by_ledgers(self.options, self.labels, accounts, aliases)

    def counts(self, path: str) -> dict[str, Any]:
        header = self.record.header
        counts = states.counts(self.summaries, header.rows, bool(header.key_column))
        return {"path": path} | counts


def columns(outline: Outline, layout: "Layout | None" = None) -> list[dict[str, Any]]:
    met = states.columns(outline.summaries, outline.record.header.key_column)
    found = {name_key(column.name): column._asdict() for column in met}
    if layout:
        set_aside = [(layout.label, "label"), (layout.id, "id"), (layout.label_time, "label time")]
        set_aside += [(name, "ignored") for name in (*layout.ignored, *layout.unknown)]
        for name, role in set_aside:
            if name:
                found.setdefault(name_key(name), {"name": name, "role": role, "missing": 0})
    return list(found.values())


def new_labels(labels: Labels, before: list[Any]) -> list[str]:
    """A mistyped verdict becomes a label of its own, so a saved model tells of each new one."""
    new = [name for name in labels.seen() if name not in before]
    return [f"New to the model, and now among its labels: {listed(new)}."] if new and before else []


def notes(outline: Outline, layout: "Layout | None", figures: dict[str, Any]) -> list[str]:
    options, labels = outline.options, outline.labels
    found = _of_models(outline) + labels.notes()
    named = {label_key(name): name for name in options.get("labels") or ()}
    seen = set(map(label_key, labels.seen()))
    if seen - named.keys() and (unseen := [name for key, name in named.items() if key not in seen]):
        found.append(f"Rows have labels that --labels lacks, and none has: {listed(unseen)}.")
    if 2 * figures["abstentions"].get("awaiting-labels", 0) > figures["rows"]:
        note = (
            "Most rows were held back because earlier answers still await their labels. "
            "Each answer that gets its label lets more be given."
        )
        if options.get("feedback") == "all":
            note += " If only abstentions are reviewed, use `demur set --feedback reviewed`."
        found.append(note)
    if "injected" in figures and not figures["injected"]["rows"]:
        found.append(
            "Nothing was injected: the stream is too short, or the attack found no row to copy."
        )
    if layout and layout.unknown:
        names = listed([repr(name) for name in layout.unknown])
        found.append(
            f"Ignored, because the saved model never had them: {names}. "
            "`demur set --add-column` adds one."
        )
    return found


def _of_models(outline: Outline) -> list[str]:
    summaries = outline.summaries.values()
    counts, keys = Counter(note for own in summaries for note in own["notes"]), len(summaries)
    if outline.record.header.key_column is None:
        return list(counts)
    found = [f"{note} ({count:,} of {keys:,} keys)" for note, count in counts.most_common(3)]
    if 2 * (young := sum(own["rows"] < _FEW_ROWS for own in summaries)) > keys:
        found.append(
            f"Each key learns alone, and {young:,} of {keys:,} "
            f"have had fewer than {_FEW_ROWS} rows."
        )
    return found
