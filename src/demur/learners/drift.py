"""The drift paper's learners, for raw rows of numbers with two labels."""

from abc import abstractmethod
from typing import Any, NamedTuple

import numpy as np

from demur.core.contract import NO_LABEL, Floats
from demur.drift import epochs, plans, pool, scaled
from demur.encoding.numbers import Numbers
from demur.learners.model import MAX_PENDING, Model


class Boundary(NamedTuple):
    """A halfspace in the columns' own units.

    The guess is `positive` where intercept + Σ weight × value ≥ 0, and `negative` elsewhere. That
    holds for complete rows within six standard deviations, beyond which values are clipped.
    """

    weights: dict[str, float]
    intercept: float
    positive: Any
    negative: Any


class _HalfspaceModel(Model):
    """Answers with one halfspace whenever it has one. It estimates no risk and holds no target."""

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options, Numbers(allow_missing=True))

    @abstractmethod
    def _blank(self, width: int) -> scaled.Scaled: ...

    @abstractmethod
    def _normal(self) -> Floats:
        """The halfspace that predicts, on scaled rows."""

    def halfspace(self) -> Boundary | None:
        """The rule behind the next guess. None until both labels have been learned."""
        state = self.engine.state
        if state is None or state.labels[0]["negative"] == NO_LABEL:
            return None
        weights, intercept = scaled.unscaled(state, self._normal())
        names = (self.labels.names[code] for code in state.labels[0].item())
        return Boundary(
            dict(zip(self.encoder.names, weights.tolist(), strict=True)), intercept, *names
        )

    def facts(self) -> dict[str, Any]:
        boundary = self.halfspace()
        return {"halfspace": boundary._asdict()} if boundary else {}

    def _grown(self, state: Any, width: int, labels: int) -> Any:
        # The first row fixes the columns, so a state of another width has learned nothing.
        return state if state is not None and len(state.scaler) == width else self._blank(width)

    def _memo_layout(self, labels: int) -> dict[str, int]:
        return {"memo": len(self.encoder.names) + 1}


class DriftPool(_HalfspaceModel):
    """Tracks a drifting halfspace under label noise, with nothing to tune.

    Sixteen learners take the step of https://arxiv.org/abs/2606.11149 at different rates, and the
    one that has lately done best answers. The pool is our heuristic: no theorem covers it.

    Parameters
    ----------
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    """

    name = "drift"

    def __init__(self, max_pending: int = MAX_PENDING) -> None:
        super().__init__({"max_pending": max_pending})

    def _blank(self, width: int) -> scaled.Scaled:
        return scaled.init(scaled.ScaledPool, pool.init(width + 1), width)

    def _normal(self) -> Floats:
        inner = self.engine.state.inner
        kind, leading = pool.leader(inner)
        return inner.vectors[kind, :, leading].astype(np.float64)


class DriftEpochs(_HalfspaceModel):
    """Algorithms 1 and 2 of https://arxiv.org/abs/2606.11149, on rows scaled for you.

    Parameters
    ----------
    drift_rate
        Δ, the most that the stream's law changes from row to row, in total variation.
    margin
        γ, the least distance from a scaled row, of norm 1, to the true boundary.
    noise
        η, the highest probability that a label is wrong. None searches for it.
    preset
        "practical" (our constants), "theorem" (Theorem 1.1's) or "realizable" (3.2's).
    iterates
        How many iterates an epoch chooses among. None is 32 if practical, else all.
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    """

    name = "drift-epochs"

    def __init__(
        self,
        drift_rate: float = 1e-4,
        margin: float = 0.1,
        noise: float | None = None,
        preset: str = "practical",
        iterates: int | None = None,
        max_pending: int = MAX_PENDING,
    ) -> None:
        self.plan = plans.plan(preset, drift_rate, margin, noise, iterates)
        options = {
            "drift_rate": float(drift_rate),
            "margin": float(margin),
            "noise": None if noise is None else float(noise),
            "preset": preset,
            "iterates": None if iterates is None else int(iterates),
            "max_pending": max_pending,
        }
        super().__init__(options)

    def notes(self) -> list[str]:
        done, position = self._progress()
        if done:
            return []
        return [
            f"An epoch is {2 * self.plan.half:,} labelled rows, longer than the stream so far "
            f"({position:,}), so no row was answered and every guess is the first label seen. "
            "Give a higher drift rate, or use the drift learner, which has no epochs."
        ]

    def facts(self) -> dict[str, Any]:
        return {"epoch_rows": 2 * self.plan.half, "epochs": self._progress()[0]} | super().facts()

    def _progress(self) -> tuple[int, int]:
        """Epochs finished, and rows learned in the current one."""
        return (0, 0) if self.engine.state is None else self.engine.state.inner.counts[0].item()

    def _blank(self, width: int) -> scaled.Scaled:
        return scaled.init(scaled.ScaledEpochs, epochs.init(self.plan, width + 1), width)

    def _normal(self) -> Floats:
        return self.engine.state.inner.output
