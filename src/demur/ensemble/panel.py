"""The default classifier's experts, by name. A new one needs its file, and a line in `EXPERTS`.

An expert's module has a `VERSION`, its number of `SCORES`, which of those are `SLOW` to go stale,
and these functions, of which all but the first two are optional:

- `init(shape)` gives a blank state: a NamedTuple of arrays, small however much it may grow.
- `score(state, inputs, scores, at)` writes from column `at` on, in a row of zeros for each class.
  Half the difference of two classes' scores is roughly a probit. With two classes only the first
  row counts, and the second is taken as its negative.
- `explain(state, inputs, credits, at)` says what the inputs of the row last scored added.
- `record(state, inputs)` hears that the row last scored was decided.
- `update(state, inputs, truth, weight)` learns the class of the row last scored. The weight is 1,
  unless the ensemble was sure and right. Such rows are sampled, and most have a weight of 0. Only
  slow scores need them, and an expert whose update is cheap may ignore the weight.
- `needs_maintenance(state)` and `maintenance(state, jobs)` are as for a learner.
- `check(state, known)` requires that a restored state's counts and indices fit its arrays.
- `arrays(state)`, `restored(blank, arrays, known)` and `grown(state, blank)` save, check and grow
  a state whose arrays are not fit to be saved as they are.
"""

from collections import namedtuple
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

from demur.core.steps import step
from demur.ensemble.experts import (
    additive,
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


class Expert(NamedTuple):
    module: Any
    fresh: Any  # The stacker's first weights for its scores, while labels are fresh,
    stale: Any  # and while they are stale.
    stand_in: Any = 0  # Their weights in the score that stands in for trees, until there are some.


EXPERTS = {
    "linear": Expert(linear, 0.08, [0.12, 0, 0, 0, 0.05, 0, 0, 0], [0.25, 0, 0, 0, 0.1, 0, 0, 0]),
    "additive": Expert(
        additive, 0.08, [0.06, 0, 0, 0.07, 0, 0, 0, 0], [0.2, 0, 0, 0.25, 0, 0, 0, 0]
    ),
    "fourier": Expert(fourier, 0.08, 0.03, 0.1),
    "neighbours": Expert(neighbours, [0.25, 0.25, 0], [0, 0.04, 0]),
    "massart": Expert(massart, [0.05, 0], 0),
    "shares": Expert(shares, 0, 0),
    "exemplars": Expert(exemplars, 0.1, 0.3, 0.75),
    "ngrams": Expert(ngrams, 0.35, 0.35),
    "embeddings": Expert(embeddings, [0.2, 0.4], [0.2, 0.4]),
    "history": Expert(values, 0, 0),
    "effects": Expert(effects, 0.1, 0.25, 0.5),
    "trees": Expert(boosted, [0.35, 0], [0.55, 0.15]),
}
_ENDS = list(accumulate(expert.module.SCORES for expert in EXPERTS.values()))
COLUMNS = dict(zip(EXPERTS, map(range, [0, *_ENDS], _ENDS), strict=False))
"""Where each expert's scores lie in a row of them all."""
BLOCKS = -(-_ENDS[-1] // 8)
WIDTH = 8 * BLOCKS

if TYPE_CHECKING:
    Panel = Any
else:
    Panel = namedtuple("Panel", EXPERTS)


def init(shape: Shape) -> Panel:
    return Panel._make(expert.module.init(shape) for expert in EXPERTS.values())


def maintenance(panel: Panel, jobs: dict[str, Any]) -> Panel:
    """The same object, unless an expert has new arrays."""
    for name, (module, *_) in EXPERTS.items():
        state = getattr(panel, name)
        if hasattr(module, "maintenance") and module.needs_maintenance(state):
            kept = module.maintenance(state, jobs)
            panel = panel if kept is state else panel._replace(**{name: kept})
    return panel


def _on_each(verb: str, *parameters: str) -> Any:
    """A step that calls a verb of each expert that has it.

    Numba cannot loop over functions, so the calls are written out, as `dataclasses` does.
    """
    modules = {name: each.module for name, each in EXPERTS.items() if hasattr(each.module, verb)}
    calls = [
        f"{name}.{verb}(panel.{name}, {', '.join(parameters)}{place})"
        for name in modules
        for place in [f", {COLUMNS[name].start}" if verb in ("score", "explain") else ""]
    ]
    body = "return " + " | ".join(calls) if verb == "needs_maintenance" else "; ".join(calls)
    scope: dict[str, Any] = modules | {"__name__": __name__}
    exec(f"def {verb}(panel, {', '.join(parameters)}): {body}", scope)
    return step(scope[verb])


score = _on_each("score", "inputs", "scores")
explain = _on_each("explain", "inputs", "credits")
record = _on_each("record", "inputs")
update = _on_each("update", "inputs", "truth", "weight")
needs_maintenance = _on_each("needs_maintenance")
