"""The interface of an expert, which is one base model of the ensemble."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from demur.core.parts import Arrays, Parts, arrays_of
from demur.ensemble.arrays import copy_to_shape, restore_state

Hook = Callable[..., Any]


@dataclass(frozen=True, kw_only=True)
class Expert:
    """An expert's sizes and hooks. Its module declares one, as `EXPERT`.

    Attributes
    ----------
    version
        The version of its saved part.
    scores, slow
        How many scores it gives for each class, and which of them stay useful under late labels.
    init
        `init(shape)` returns a blank state: a NamedTuple of arrays, small however much it may grow.
    score
        The step `score(state, inputs, scores, at)` writes from column `at` on, in a row of zeros
        for each class. Half the difference of two classes' scores is roughly a probit. With two
        classes only the first row counts, and the second is taken as its negative.
    explain
        The step `explain(state, inputs, attributions, at)` adds each input's part in the scores.
    record
        The step `record(state, inputs)` is called when the row last scored has been decided.
    update
        The step `update(state, inputs, truth, weight)` learns the class of the row last scored.
        The weight is 1, unless the ensemble was confident and right. Such rows are subsampled, so
        most have a weight of 0. An expert whose update is cheap may ignore the weight.
    needs_maintenance, maintenance
        As for a learner. See `core.contract`.
    check
        `check(state, known)` requires that a restored state's counts and indices fit its arrays.
    arrays, restore, grow
        `arrays(state)`, `restore(blank, arrays)` and `grow(state, blank)` save, restore and widen
        a state. The defaults copy its arrays as they are.
    sealed_parts
        `sealed_parts(state)` returns further parts, which need to be stored only once. Each name
        starts with the expert's and "#". `restore` gets them as a third argument, in order of name.
    upgrade
        `upgrade(blank, arrays)` converts the arrays that the previous version saved.
    """

    version: int
    scores: int
    slow: tuple[int, ...]
    init: Hook
    score: Hook
    explain: Hook | None = None
    record: Hook | None = None
    update: Hook | None
    needs_maintenance: Hook | None = None
    maintenance: Hook | None = None
    check: Hook | None = None
    arrays: Callable[[Any], Arrays] = arrays_of
    sealed_parts: Callable[[Any], Parts] | None = None
    restore: Hook = restore_state
    upgrade: Callable[[Any, Arrays], Arrays] | None = None
    grow: Callable[[Any, Any], Any] = copy_to_shape

    def __post_init__(self) -> None:
        if (self.needs_maintenance is None) != (self.maintenance is None):
            raise TypeError("an expert has both needs_maintenance and maintenance, or neither")
