"""Saves, restores and widens the default classifier's state. The gate is saved separately."""

from typing import Any

import numpy as np

from demur.core import regression
from demur.core.parts import SEALED, Arrays, Parts, arrays_of, fill, require
from demur.ensemble import classes, hash_table, novelty, scaling, stacker
from demur.ensemble.arrays import copy_to_shape, restore_state
from demur.ensemble.classifier import State
from demur.ensemble.panel import COLUMNS, EXPERTS, WIDTH

_OWN = ("classes", "scaling", "guard", "quotas")
_SCORE_NAMES = [f"{name}.{index}" for name, own in COLUMNS.items() for index in range(len(own))]


def part_name(expert: str) -> str:
    """Return the versioned name of an expert's saved part."""
    return f"{expert}@{EXPERTS[expert].expert.version}"


def parts(state: State) -> Parts:
    """Return the state as named, versioned parts."""
    models, count = state.stacker.models, len(_SCORE_NAMES)
    covariance = regression.matrices(models.covariance)
    own_parts = [name for name in _OWN if name != "quotas" or state.quotas.counts[0]["rows"]]
    weights, first = (
        each.reshape(-1, WIDTH)[:, :count] for each in (models.weights, state.stacker.first)
    )
    found = {
        "ensemble@1": {"counts": state.counts, "heads": state.settings["heads"].copy()},
        "novelty@2": arrays_of(state.novelty),
        "missing_columns@1": arrays_of(state.missing_columns),
        "stacker@1": stacker_part(_SCORE_NAMES, weights, first, covariance[:, :count, :count]),
        **{f"{name}@1": arrays_of(getattr(state, name)) for name in own_parts},
    }
    for (name, (expert, *_)), own in zip(EXPERTS.items(), state.panel, strict=True):
        found[part_name(name)] = expert.arrays(own)
        if expert.sealed_parts:
            found |= expert.sealed_parts(own)
    return found


def stacker_part(names: list[str], weights: Any, first: Any, covariance: Any) -> Arrays:
    """Return the stacker's part. It names its scores, so that experts can be added or removed."""
    text = np.frombuffer(" ".join(names).encode(), np.uint8)
    arrays = {"names": text, "weights": weights, "first": first, "covariance": covariance}
    return {name: array.copy() for name, array in arrays.items()}


def heads(saved: Parts) -> int:
    """Return how many one-against-the-rest models a state needs to hold these parts."""
    return int(saved["ensemble@1"]["heads"][0])


def restored(blank: State, saved: Parts) -> State:
    """Return the saved state. An expert whose part is missing starts blank, and with no weight."""
    fill(blank.counts, {"": saved["ensemble@1"]["counts"]})
    saved = {"quotas@1": arrays_of(blank.quotas)} | saved  # Unused ones are not saved.
    own = {name: restore_state(getattr(blank, name), saved[f"{name}@1"]) for name in _OWN}
    known = classes.check(own["classes"])
    scaling.check(own["scaling"])
    hash_table.check(own["guard"].table, own["guard"].tokens)
    own["guard"].counts["enabled"] = blank.settings["guarded"]

    # Earlier releases have neither. The histograms of novelty@1 were of another score.
    if "novelty@2" in saved:
        novelty.check(fill(blank.novelty, saved["novelty@2"]))
    if "missing_columns@1" in saved:
        fill(blank.missing_columns, saved["missing_columns@1"])

    experts = {}
    for name, (expert, *_) in EXPERTS.items():
        start, earlier = getattr(blank.panel, name), f"{name}@{expert.version - 1}"
        if expert.upgrade and earlier in saved:
            arrays = expert.upgrade(start, saved[earlier])
        elif part_name(name) in saved:
            arrays = saved[part_name(name)]
        else:
            continue
        if expert.sealed_parts:
            sealed = (saved[part] for part in sorted(saved) if part.startswith(name + SEALED))
            experts[name] = expert.restore(start, arrays, sealed)
        else:
            experts[name] = expert.restore(start, arrays)
        if expert.check:
            expert.check(experts[name], known)
    _restore_stacker(blank.stacker, saved["stacker@1"], set(experts))
    return blank._replace(**own, panel=blank.panel._replace(**experts))


def grown(old: State, blank: State) -> State:
    """Return what `old` has learned, in the shape of `blank`."""
    fields = {name: copy_to_shape(getattr(old, name), getattr(blank, name)) for name in _OWN}
    fields["novelty"] = copy_to_shape(old.novelty, blank.novelty)
    fields["missing_columns"] = copy_to_shape(old.missing_columns, blank.missing_columns)
    fields["panel"] = blank.panel._make(
        member.expert.grow(*states)
        for member, *states in zip(EXPERTS.values(), old.panel, blank.panel, strict=True)
    )
    learned = {name: getattr(old.stacker, name) for name in ("models", "first", "weights")}
    return blank._replace(counts=old.counts, stacker=blank.stacker._replace(**learned), **fields)


def _restore_stacker(blank: stacker.Stacker, saved: Arrays, experts: set[str]) -> None:
    names = saved["names"].tobytes().decode().split()
    count = len(names)
    shapes = {saved["weights"].shape, saved["first"].shape}
    require(shapes == {(stacker.MODELS, count)}, "the stacker's weights")
    require(saved["covariance"].shape == (stacker.MODELS, count, count), "the stacker's covariance")
    kept = [name for name in _SCORE_NAMES if name in names and name.split(".")[0] in experts]
    old, new = (np.array([own.index(name) for name in kept], int) for own in (names, _SCORE_NAMES))
    for name, weights in ("weights", blank.models.weights), ("first", blank.first):
        weights[:] = 0
        weights.reshape(-1, WIDTH)[:, new] = saved[name][:, old]
    covariance = regression.matrices(blank.models.covariance)
    covariance[:, new[:, None], new] = saved["covariance"][:, old[:, None], old]
    blank.models.covariance[:] = regression.tiles(covariance)
    for model in range(stacker.MODELS):
        stacker.refresh_weights(blank, model)
