"""Converts the default classifier that 0.1.0 saved to versioned parts."""

from typing import Any

import numpy as np

from demur.core import regression
from demur.core.contract import Floats32, Records
from demur.core.parts import Arrays, Parts, arrays_of, require, under, within
from demur.ensemble import guard, hash_table, snapshot, stacker
from demur.ensemble.classifier import ENOUGH_STALE, State
from demur.ensemble.scaling import LAST_LOGARITHM

# Where each expert's scores lay in its stacker, and in its memos for each head.
_COLUMNS = {
    "linear": [*range(8)],
    "additive": [*range(8, 16)],
    "fourier": [16],
    "neighbours": [17, 18, 21],
    "massart": [19, 20],
}
_WIDTH = 24
_KNOWN, _SCORES = 1, 10  # In a memo, after the gate's part.


def parts(blank: State, old: Arrays) -> Parts:
    """Return the parts of an old state. `blank` has its shape, and supplies the fields it lacks."""

    def own(state: Any, prefix: str, **others: Any) -> Arrays:
        found = under(prefix, old) | others
        return {name: _like(array, found.get(name)) for name, array in arrays_of(state).items()}

    scaling = own(blank.scaling, "experts", moments=old["experts.scaler"])
    rows = scaling["counts"]["rows"] = old["experts.memory.counts"]["stored"] + LAST_LOGARITHM
    scaling["counts"]["check_at"] = rows + LAST_LOGARITHM
    counts = _like(blank.counts, old["counts"])
    counts["labels"], counts["stale_labels"] = old["gate.counts"]["labels"], ENOUGH_STALE

    additive = under("experts.additive", old)
    keys = np.flatnonzero(additive["places"])
    require(within(additive["places"], 0, len(additive["tokens"])), "the tokens' places")
    terms = _in_table(keys, additive["tokens"][additive["places"][keys]], hash_table.MOST_SLOTS)
    terms |= {"numbers": additive["numbers"], "bins": additive["bins"].astype(np.float32)}
    keys = np.flatnonzero(old["guard.tokens"].any(axis=1))
    guard_scores = _in_table(keys, old["guard.tokens"][keys], guard.TOKEN_KEYS)

    columns = np.concatenate(list(_COLUMNS.values()))
    names = [f"{name}.{index}" for name, own in _COLUMNS.items() for index in range(len(own))]
    # 0.1.0 had separate weights for near-duplicate rows. Those become the weights for a surge.
    weights = np.tile(old["stacker.weights"][guard.ORDINARY].ravel()[columns], (stacker.MODELS, 1))
    weights[stacker.SURGE] = old["stacker.weights"][guard.REPEAT].ravel()[columns]
    covariance = regression.matrices(old["stacker.covariance"])[guard.ORDINARY]
    covariance = np.tile(covariance[columns[:, None], columns], (stacker.MODELS, 1, 1))
    heads = np.array([len(old["experts.trackers.weights"])])
    return {
        "ensemble@1": {"counts": counts, "heads": heads},
        "stacker@1": snapshot.stacker_part(names, weights, weights, covariance),
        "classes@1": own(blank.classes, "classes"),
        "scaling@1": scaling,
        "guard@1": own(blank.guard, "guard", **guard_scores),
        "linear@1": own(blank.panel.linear, "experts.trackers"),
        "additive@1": terms,
        "fourier@1": own(blank.panel.fourier, "experts.waves"),
        "neighbours@1": own(blank.panel.neighbours, "experts.memory"),
        "massart@1": own(blank.panel.massart, "experts"),
    }


def memo(old: Arrays, memos: Floats32, labels: int) -> dict[str, Floats32]:
    """Return the memo sections of pending rows, from what follows the gate's part in old memos."""
    known, listed = memos[:, _KNOWN : _KNOWN + 1], stacker.listed(labels)
    heads = (memos.shape[1] - _SCORES) // _WIDTH
    scores = memos[:, _SCORES:].reshape(len(memos), heads, _WIDTH)
    utilities = scores @ old["stacker.weights"][guard.ORDINARY].ravel()
    utilities[np.arange(heads) >= np.where(known > 2, known, 1)] = -np.inf
    shortlist = np.argsort(-utilities, axis=1, kind="stable")[:, :listed]
    scores = np.take_along_axis(scores, shortlist[..., None], axis=1)
    model = np.full_like(known, stacker.model_for(old["gate.counts"][0]["lag"]))
    sections = {"stacker": np.hstack([model, known, shortlist]).astype(np.float32)}
    for name, columns in _COLUMNS.items():
        sections[name] = scores[..., columns].reshape(len(memos), listed * len(columns))
    return sections


def _like(blank: Any, old: Any) -> Any:
    """The old array if there is one. Records keep the fields that they still have."""
    if old is not None and not blank.dtype.names:
        return old
    merged: Records = blank.copy()
    if old is not None:
        for name in set(blank.dtype.names) & set(old.dtype.names):
            merged[name] = old[name]
    return merged


def _in_table(keys: Any, contents: Any, most: int) -> Arrays:
    """The arrays of a table that holds all these keys, and their contents as `tokens`."""
    require(within(keys, 0, most), "the tokens")
    slots = hash_table.WAYS
    while np.bincount(keys % (slots // hash_table.WAYS), minlength=1).max() > hash_table.WAYS:
        slots *= 2
    filled = hash_table.init(slots, most)
    tokens = np.zeros((slots, *contents.shape[1:]), np.float32)
    tokens[[hash_table.find_or_insert(filled, key)[0] for key in keys.tolist()]] = contents
    return {f"table.{name}": array for name, array in arrays_of(filled).items()} | {
        "tokens": tokens
    }
