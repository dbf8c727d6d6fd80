"""The default classifier's experts, called as one. A new one needs a line in `EXPERTS`."""

from collections import namedtuple
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from demur.core.jit import FieldCall, fan_out
from demur.ensemble.expert import Expert
from demur.ensemble.experts import (
    additive,
    crosses,
    effects,
    embeddings,
    exemplars,
    fourier,
    linear,
    massart,
    neighbours,
    ngrams,
    shares,
)
from demur.ensemble.history import values
from demur.ensemble.inputs import Shape
from demur.ensemble.trees import boosted


class Member(NamedTuple):
    """An expert, with the weights at which the stacker starts its scores."""

    expert: Expert
    fresh: Any  # While labels come at once.
    stale: Any  # While labels come late.
    stand_in: Any = 0  # In the score that replaces the trees' until their first fit.


EXPERTS = {
    "linear": Member(
        linear.EXPERT, 0.08, [0.12, 0, 0, 0, 0.05, 0, 0, 0], [0.25, 0, 0, 0, 0.1, 0, 0, 0]
    ),
    "additive": Member(
        additive.EXPERT, 0.08, [0.06, 0, 0, 0.07, 0, 0, 0, 0], [0.2, 0, 0, 0.25, 0, 0, 0, 0]
    ),
    "fourier": Member(fourier.EXPERT, 0.08, 0.03, 0.1),
    "neighbours": Member(neighbours.EXPERT, [0.25, 0.25, 0], [0, 0.04, 0]),
    "massart": Member(massart.EXPERT, [0.05, 0], 0),
    "shares": Member(shares.EXPERT, 0, 0),
    "exemplars": Member(exemplars.EXPERT, 0.1, 0.3, 0.75),
    "ngrams": Member(ngrams.EXPERT, 0.35, 0.35),
    "embeddings": Member(embeddings.EXPERT, [0.3, 0.35], [0.3, 0.35]),
    "history": Member(values.EXPERT, 0, 0),
    "effects": Member(effects.EXPERT, 0.1, 0.25, 0.5),
    "crosses": Member(crosses.EXPERT, 0.5, 0.5),
    "trees": Member(boosted.EXPERT, [0.35, 0], [0.55, 0.15]),
}
_ENDS = list(accumulate(member.expert.scores for member in EXPERTS.values()))
COLUMNS = dict(zip(EXPERTS, map(range, [0, *_ENDS], _ENDS), strict=False))
"""Where each expert's scores lie in a row of them all."""
BLOCKS = -(-_ENDS[-1] // 8)
WIDTH = 8 * BLOCKS

if TYPE_CHECKING:
    Panel = Any
else:
    Panel = namedtuple("Panel", EXPERTS)


def init(shape: Shape) -> Panel:
    """Return a blank state of each expert, by name."""
    return Panel._make(member.expert.init(shape) for member in EXPERTS.values())


def maintenance(panel: Panel, jobs: dict[str, Any]) -> Panel:
    """Maintain the experts that ask for it. Returns the same panel unless one has new arrays."""
    for name, (expert, *_) in EXPERTS.items():
        state = getattr(panel, name)
        if expert.maintenance and expert.needs_maintenance and expert.needs_maintenance(state):
            kept = expert.maintenance(state, jobs)
            panel = panel if kept is state else panel._replace(**{name: kept})
    return panel


def _call_each(hook: str, with_column: bool = False, but: str = "") -> Any:
    """Return a step that calls this hook of each expert that has it, `but` for one."""
    return fan_out(
        [
            FieldCall(function, name, (COLUMNS[name].start,) if with_column else ())
            for name, member in EXPERTS.items()
            if name != but and (function := getattr(member.expert, hook))
        ]
    )


# The trees are scored afterwards, since one of their features is another expert's score.
score_all_but_trees = _call_each("score", with_column=True, but="trees")
explain = _call_each("explain", with_column=True)
record = _call_each("record")
update = _call_each("update")
needs_maintenance = _call_each("needs_maintenance")
