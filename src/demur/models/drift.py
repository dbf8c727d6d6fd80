"""The drift paper's models, for rows of numbers with two labels."""

from typing import cast

from demur.learners.config import DriftEpochsConfig, DriftERMConfig, DriftPoolConfig
from demur.learners.drift import Boundary, DriftEpochsLearner, DriftPoolLearner, HalfspaceLearner
from demur.learners.drift_erm import DriftERMLearner
from demur.models.constructors import constructor
from demur.models.model import Model


class HalfspaceModel(Model):
    """A model that always answers with one halfspace. It estimates no risk and holds no target."""

    def halfspace(self) -> Boundary | None:
        """The rule behind the next guess. None until both labels have been learned."""
        with self._lock:
            return cast(HalfspaceLearner, self.learner).halfspace()


class DriftPool(HalfspaceModel):
    """Tracks a drifting halfspace under label noise, with nothing to tune.

    Sixteen learners take the step of https://arxiv.org/abs/2606.11149 at different rates, and the
    one that has lately done best answers. The pool is our heuristic: no theorem covers it.
    """

    name = DriftPoolLearner.name
    __init__ = constructor(DriftPoolConfig, DriftPoolLearner)


class DriftEpochs(HalfspaceModel):
    """Algorithms 1 and 2 of https://arxiv.org/abs/2606.11149: a new halfspace for each epoch.

    The paper's Δ, γ and η are `drift_rate`, `margin` and `noise`.
    """

    name = DriftEpochsLearner.name
    __init__ = constructor(DriftEpochsConfig, DriftEpochsLearner)


class DriftERM(Model):
    """Algorithm 3 of https://arxiv.org/abs/2606.11149: the best fit to the latest labelled rows.

    It needs no margin, but only small classes can be solved exactly. Rows are used unscaled. The
    paper's Δ and η are `drift_rate` and `noise`.
    """

    name = DriftERMLearner.name
    __init__ = constructor(DriftERMConfig, DriftERMLearner)

    @property
    def window(self) -> int:
        """How many rows are fitted."""
        return cast(DriftERMLearner, self.learner).window

    @property
    def refit_every(self) -> int:
        """How many labelled rows come between fits."""
        return cast(DriftERMLearner, self.learner).refit_every
