"""The learners that a simulation can run, by name.

The paper's learners get the stream's rows as they are, and its true Δ, γ and η. The public pool and
the default classifier are told nothing, and scale the rows as they would a user's.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur.core import pending
from demur.core.contract import Feedback, numeric_rows
from demur.core.engine import Engine
from demur.drift import epochs, erm, plans, ranges
from demur.errors import InputError
from demur.models.classifier import Classifier
from demur.models.drift import DriftERM, DriftPool
from demur.models.model import Model
from demur.simulate.drift.base import Sample, Stream
from demur.simulate.drift.streams import Circle, Thresholds

# Exact selection at the theorem's epoch length would take days at Δ = 1e-7.
THEOREM_ITERATES = 128
_CLASSES: dict[type, str] = {Thresholds: "thresholds", Circle: "halfplanes"}


class Player(NamedTuple):
    """A learner that is ready to run on one stream."""

    play: Callable[[Sample], NDArray[np.bool_]]  # Says which rows it guessed positive, and learns.
    memory: int  # About how many rows its hypothesis rests on.
    warm_up: int = 0  # Rows before it has a hypothesis.


def _model(build: Callable[[], Model], stream: Stream, iterates: int | None) -> Player:
    # These learners choose their own memory. ERM's window estimates it, to size the run.
    memory = erm.window_length(stream.width, stream.drift_rate, stream.noise)
    return Player(partial(_replayed, build()), memory)


def _epochs(preset: str, stream: Stream, iterates: int | None, search: bool = False) -> Player:
    if not hasattr(stream, "margin"):
        raise InputError("the epoch learners need a margin, and this stream has none")
    if preset == "theorem" and iterates is None:
        iterates = THEOREM_ITERATES
    noise = None if search else stream.noise
    plan = plans.plan(preset, stream.drift_rate, stream.margin, noise, iterates)
    state = epochs.init(plan, stream.width)
    return Player(driven(state, stream.width), 2 * plan.half, 2 * plan.half)


def _erm(stream: Stream, iterates: int | None) -> Player:
    if type(stream) not in _CLASSES:
        raise InputError("drift-erm has exact solvers only for the streams thresholds and circle")
    model = DriftERM(_CLASSES[type(stream)], stream.drift_rate, stream.noise)
    return Player(partial(_replayed, model), model.window, model.refit_every)


def _replayed(model: Model, sample: Sample) -> NDArray[np.bool_]:
    return model.replay(sample.x, sample.label).guess == 1


def driven(state: Any, width: int) -> Callable[[Sample], NDArray[np.bool_]]:
    """A function that runs a learner's bare state on unscaled rows, with immediate labels."""
    engine = Engine(state, pending.init(1, Feedback.ALL.value), width, memo_size=0)

    def play(sample: Sample) -> NDArray[np.bool_]:
        codes = (sample.label > 0).astype(np.int16)
        return engine.replay(numeric_rows(sample.x), codes, delay=0)["guess"] == 1

    return play


PLAYERS: dict[str, Callable[[Stream, int | None], Player]] = {
    "drift": partial(_model, DriftPool),
    "drift-epochs": partial(_epochs, "practical"),
    "theorem": partial(_epochs, "theorem"),
    "realizable": partial(_epochs, "realizable"),
    "noise-search": partial(_epochs, "practical", search=True),
    "drift-erm": _erm,
    "default": partial(_model, Classifier),
}


def player(name: str, stream: Stream, iterates: int | None = None) -> Player:
    """The learner of this name, set up for a stream."""
    if name not in PLAYERS:
        raise InputError(f"no learner is called {name!r}. There are: {', '.join(PLAYERS)}")
    return PLAYERS[name](stream, ranges.count("iterates", iterates))


def suited(stream: Stream) -> list[str]:
    """The learners worth comparing on a stream."""
    if type(stream) in _CLASSES:
        return ["drift-erm", "drift"]
    return ["theorem" if stream.noise else "realizable", "drift-epochs", "drift"]
