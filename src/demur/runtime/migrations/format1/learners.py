"""Each learner's arrays as 0.1.0 saved them, as today's parts."""

import numpy as np

from demur.core.contract import Floats32
from demur.core.parts import Arrays, Parts
from demur.learners.base import Learner
from demur.policy import setup
from demur.runtime.migrations.format1 import classifier, gate

_ABSTAIN_BOOST_NAMES = {
    "clock": "counts",
    "consensus": "space",
    "tallies": "experts",
    "fences": "neighbours",
    "lessons": "examples",
}


def converted(
    learner: Learner, arrays: Arrays, memos: Floats32
) -> tuple[Parts, dict[str, Floats32]]:
    """The parts for a blank learner to restore, and its pending rows' memos by section."""
    if learner.name == "default":
        parts = {setup.PART: gate.part(arrays)} | classifier.parts(learner.engine.state, arrays)
        own = classifier.memo(arrays, memos[:, gate.memo_size(arrays) :], learner.label_room)
        return parts, {"gate": gate.memo(arrays, memos, inputs_at=2, kind_at=0)} | own
    if learner.name == "score":
        cut = {name: array for name, array in gate.without_gate(arrays).items() if name != "forms"}
        sections = {"gate": gate.memo(arrays, memos, inputs_at=0, kind_at=None)}
        return {setup.PART: gate.part(arrays), "cut@1": cut}, sections
    if learner.name == "abstain-boost" and arrays:
        arrays = _abstain_boost(learner, arrays)
    return {"state@1": arrays}, dict.fromkeys(learner.memo_layout, memos)


def _abstain_boost(learner: Learner, arrays: Arrays) -> Arrays:
    """Its experts keep their random tuples, and decide as they did."""
    renamed = {
        ".".join(_ABSTAIN_BOOST_NAMES.get(word, word) for word in name.split(".")): array
        for name, array in arrays.items()
    }
    renamed["counts"] = renamed["counts"].view(learner.engine.state.state.counts.dtype)
    return renamed | {"mistakes": np.empty((0, 2), np.int64), "falls_back": np.array([False])}
