"""Opening the state to serve, or starting one from the options of `demur run`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import combinations
from typing import Any

import numpy as np
import pyarrow as pa

from demur import checkpoint
from demur.commands import models, states
from demur.commands.settings import Settings, contradiction
from demur.commands.states import Told
from demur.errors import InputError
from demur.features.cells import name_key
from demur.models.classifier import Classifier
from demur.models.keyed import Keyed
from demur.monitoring.state import merged_columns
from demur.store.state import State

_PARTS = ("label", "id", "key")
_REHEARSED = 1500  # Rows: enough for trees to be fitted.


@contextmanager
def opened(path: str, settings: Settings) -> Iterator[State]:
    """Locked until the end. Options that contradict a saved state are refused."""
    _check_distinct(settings)
    with checkpoint.locked(path):
        if is_new := not os.path.lexists(path):
            blank = models.new_model(settings, None)
            (Keyed(blank, settings.key) if settings.key else blank).save(path)
        with states.closing(checkpoint.writing(path)) as model:
            state = model._state
            if not is_new:
                models.check_agrees(state.shared, settings, None)
            with state.transaction():
                state.labels.settle_na(settings.na)
                _told(state, settings).keep(state.record)
            _compile(state.shared)
            yield state


def _check_distinct(settings: Settings) -> None:
    named = [(part, name) for part in _PARTS if (name := getattr(settings, part))]
    for (one, name), (other, same) in combinations(named, 2):
        if name_key(name) == name_key(same):
            raise InputError(f"{name!r} cannot be both the {one} and the {other}")


def _told(state: State, settings: Settings) -> Told:
    told, met = Told.of(state.record), merged_columns(state.streams.summaries(), None)
    told.key = state.key_column
    if settings.key and state.key_column is None:
        raise InputError("--key contradicts the saved state, which holds a single model")
    for part in _PARTS:
        given, saved = getattr(settings, part), getattr(told, part)
        if given and saved and name_key(given) != name_key(saved):
            raise contradiction(part, given, saved)
        setattr(told, part, saved or given)
    features = {name_key(column.name) for column in met if column.role != "ignored"}
    for name in filter(None, (settings.label, settings.id, *settings.ignore)):
        if name_key(name) in features:
            raise InputError(f"the saved state was given {name!r} as a feature. Start a new state")
    ignored = (name for name in settings.ignore if name_key(name) != name_key(told.key))
    told.ignore = list(dict.fromkeys([*told.ignore, *ignored]))
    return told


def _compile(shared: Any) -> None:
    """Run a spare model of the same kind, so that no request waits for the compiler."""
    pa.array([0.0])  # Arrow imports pandas at its first list, if pandas is installed.
    spare = shared.blank()
    with suppress(InputError):  # A learner that needs other rows compiles at its first.
        if spare.name == Classifier.name:
            numbers = np.random.default_rng(0).normal(size=_REHEARSED)
            Classifier().replay({"x": numbers}, numbers > 0)
        spare.make_room(1)
        spare.engine.deliver(0, 0)
