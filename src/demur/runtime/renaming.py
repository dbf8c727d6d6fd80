"""Giving a label another name, or merging it into another, in the whole record."""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

from demur.errors import InputError, first_few
from demur.features.labels import label_key
from demur.features.serialization import label_text, to_json
from demur.learners.options import with_labels_renamed
from demur.learners.snapshots import MANIFEST
from demur.runtime.state import State
from demur.storage.records import (
    RENAME,
    ReplacedDecision,
    Retraction,
    StoredAction,
    StoredLabel,
    StoredRow,
    Verdict,
)
from demur.storage.repository import Repository

_LABEL_FIELDS: dict[Any, tuple[str, ...]] = {
    StoredRow: ("guess", "label", "action"),
    ReplacedDecision: ("guess",),
    StoredLabel: ("label", "replaced"),
    StoredAction: ("action",),
    Verdict: ("label", "replaced", "action"),
    Retraction: ("label",),
}


def rename(state: State, old: Any, new: Any) -> bool:
    """Rename a label. Gives whether that merged two labels."""
    labels, record, header = state.labels, state.record, state.record.header
    if state.streams.shared.options.get("scores"):
        raise InputError("labels cannot be renamed: the columns of scores are named after them")
    if (code := labels.find(old)) is None or code < 0:
        known = first_few([repr(name) for name in labels.names])
        raise InputError(f"no label is called {old!r}. There are: {known or 'none yet'}")
    if label_key(new) is None:
        raise InputError(f"{new!r} cannot name a label: it stands for an empty one")
    other, gone = labels.find(new), label_key(labels.names[code])
    merges = other is not None and other != code
    if other is not None and merges:
        new = labels.names[other]

    def renamed(name: Any) -> Any:
        return new if name is not None and label_key(name) == gone else name

    state.learners_changed = True
    state.checkpoint()
    _rewrite_record(record.repository, cache(lambda text: text and label_text(renamed(text))))
    _rewrite_models(record.repository, renamed)
    header.rewrites += 1
    header.aliases = [(key, renamed(name)) for key, name in header.aliases if key != label_key(new)]
    if gone != label_key(new):
        header.aliases.append((str(gone), new))
    labels.restore(_with_names(labels.snapshot(), renamed))
    with record.batches_from(f"{old} to {new}"):
        record.next_events(RENAME)
    state.relearn_from = 0 if merges else math.inf
    state.relearn()
    if state.key_column is None:  # Its summary names labels elsewhere too.
        state.streams.loaded[header.key].changed = True
    return merges


def _rewrite_record(repository: Repository, renamed: Callable[[Any], Any]) -> None:
    for kind, fields in _LABEL_FIELDS.items():
        for page in repository.pages(kind):
            changed = []
            for line in page:
                old = [getattr(line, field) for field in fields]
                for field, text in zip(fields, old, strict=True):
                    setattr(line, field, renamed(text))
                if probabilities := getattr(line, "probabilities", None):
                    line.probabilities = _merged_probabilities(probabilities, renamed)
                if probabilities or old != list(map(renamed, old)):
                    changed.append(line)
            repository.put(changed)


def _rewrite_models(repository: Repository, renamed: Callable[[Any], Any]) -> None:
    settings, manifests = repository.settings_changes(), repository.checkpoints.pieces_of(MANIFEST)
    for change in settings:
        change.changes = to_json(with_labels_renamed(json.loads(change.changes), renamed))
    for piece in manifests:
        manifest = json.loads(piece.data)
        piece.data = to_json(
            manifest | {"labels": _with_names(manifest["labels"], renamed)}
        ).encode()
    repository.put(settings)
    repository.put(manifests)
    for key, summary in repository.checkpoints.summaries().items():
        summary["labels"] = _with_names(summary["labels"], renamed)
        repository.checkpoints.put_summary(key, summary)


def _with_names(labels: dict[str, Any], renamed: Callable[[Any], Any]) -> dict[str, Any]:
    return labels | {"names": list(map(renamed, labels["names"]))}


def _merged_probabilities(saved: bytes, renamed: Callable[[Any], Any]) -> bytes:
    probabilities: dict[str, float] = defaultdict(float)
    for text, probability in json.loads(saved).items():
        probabilities[renamed(text)] += probability
    return to_json(probabilities).encode()
