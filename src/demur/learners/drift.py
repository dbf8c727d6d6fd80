"""The drift paper's learners, for raw rows of numbers with two labels."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa

from demur.core.contract import NO_LABEL, Floats, Rows
from demur.core.parts import Parts
from demur.drift import epochs, plans, pool, scaled, unit
from demur.drift import labels as label_codes
from demur.errors import InputError
from demur.features.encoder import Encoded
from demur.features.numbers import Numbers
from demur.models.model import MAX_PENDING, Model

_LONGEST = 1.01  # A unit row that was written with a few decimals may be a little longer than 1.


class Boundary(NamedTuple):
    """A halfspace in the columns' own units.

    The guess is `positive` where intercept + Σ weight × value ≥ 0, and `negative` elsewhere. Unless
    rows are taken as they are, that holds for complete rows within six standard deviations.
    """

    weights: dict[str, float]
    intercept: float
    positive: Any
    negative: Any


class _UnitRows(Numbers):
    """Complete rows of norm at most 1."""

    def encode_row(self, row: Mapping[Any, Any]) -> Encoded:
        before, encoded = self.snapshot(), super().encode_row(row)
        self._check(np.array([encoded[0]]), before)
        return encoded

    def encode(self, table: pa.Table) -> Iterator[Rows]:
        before, batches = self.snapshot(), list(super().encode(table))
        if batches:
            self._check(np.concatenate([rows.numbers for rows in batches]), before)
        return iter(batches)

    @np.errstate(over="ignore")
    def _check(self, numbers: Floats, before: dict[str, Any]) -> None:
        norms = np.linalg.norm(numbers, axis=1)
        for index in np.flatnonzero(norms > _LONGEST)[:1]:
            self.restore(before)
            raise InputError(
                f"row {before['rows'] + index + 1:,} has norm {norms[index]:.3g}, and a unit row "
                "has at most 1. Divide each row by its norm, or leave out --unit-rows"
            )


def encoder_for(unit_rows: Any, allow_missing: bool) -> Numbers:
    if not isinstance(unit_rows, bool):
        raise InputError(f"unit_rows must be True or False, not {unit_rows!r}")
    return _UnitRows(allow_missing=False) if unit_rows else Numbers(allow_missing)


class _HalfspaceModel(Model):
    """Answers with one halfspace whenever it has one. It estimates no risk and holds no target."""

    _scaled: ClassVar[type[scaled.Scaled]]
    _unit: ClassVar[type[unit.Unit]]

    def __init__(self, options: dict[str, Any]) -> None:
        super().__init__(options, encoder_for(options["unit_rows"], allow_missing=True))

    @abstractmethod
    def _blank(self, dimension: int) -> Any:
        """The inner learner's state."""

    @abstractmethod
    def _check(self, inner: Any) -> None:
        """Refuse a restored state of the inner learner that would misdirect a kernel."""

    @abstractmethod
    def _normal(self) -> Floats:
        """The inner learner's halfspace."""

    def halfspace(self) -> Boundary | None:
        """The rule behind the next guess. None until both labels have been learned."""
        state = self.engine.state
        if state is None or state.labels[0]["negative"] == NO_LABEL:
            return None
        weights, intercept = self._normal(), 0.0
        if not self.options["unit_rows"]:
            weights, intercept = scaled.unscaled(state, weights)
        names = (self.labels.names[code] for code in state.labels[0].item())
        return Boundary(
            dict(zip(self.encoder.names, weights.tolist(), strict=True)), intercept, *names
        )

    def facts(self) -> dict[str, Any]:
        boundary = self.halfspace()
        return {"halfspace": boundary._asdict()} if boundary else {}

    def build_state(self, state: Any, width: int, labels: int) -> Any:
        # The first row fixes the columns, so a state of another width has learned nothing.
        if state is not None and self.engine.width == width:
            return state
        if self.options["unit_rows"]:
            return self._unit(self._blank(width), label_codes.init())
        return scaled.init(self._scaled, self._blank(width + 1), width)

    def restore_state(self, blank: Any, parts: Parts) -> Any:
        state = super().restore_state(blank, parts)
        label_codes.check(state.labels)
        self._check(state.inner)
        return state

    def memo_sections(self, labels: int) -> dict[str, int]:
        return {} if self.options["unit_rows"] else {"memo": len(self.encoder.names) + 1}


class DriftPool(_HalfspaceModel):
    """Tracks a drifting halfspace under label noise, with nothing to tune.

    Sixteen learners take the step of https://arxiv.org/abs/2606.11149 at different rates, and the
    one that has lately done best answers. The pool is our heuristic: no theorem covers it.

    Parameters
    ----------
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    unit_rows
        Take the rows as they are, with no scaling and no intercept. Their norms must be at most 1.
    """

    name = "drift"
    _scaled, _unit = scaled.ScaledPool, unit.UnitPool

    def __init__(self, max_pending: int = MAX_PENDING, unit_rows: bool = False) -> None:
        super().__init__({"max_pending": max_pending, "unit_rows": unit_rows})

    def _blank(self, dimension: int) -> pool.Pool:
        return pool.init(dimension)

    def _check(self, inner: pool.Pool) -> None:
        pool.check(inner)

    def _normal(self) -> Floats:
        inner = self.engine.state.inner
        kind, leading = pool.leader(inner)
        return inner.vectors[kind, :, leading].astype(np.float64)


class DriftEpochs(_HalfspaceModel):
    """Algorithms 1 and 2 of https://arxiv.org/abs/2606.11149.

    Parameters
    ----------
    drift_rate
        Δ, the most that the stream's law changes from row to row, in total variation.
    margin
        γ, the least distance from a row, once it has norm 1, to the true boundary.
    noise
        η, the highest probability that a label is wrong. None searches for it.
    preset
        "practical" (our constants), "theorem" (Theorem 1.1's) or "realizable" (3.2's).
    iterates
        How many iterates an epoch chooses among. None is 32 if practical, else all.
    max_pending
        How many rows may await labels. Beyond it the oldest expire.
    unit_rows
        Take the rows as they are, with no scaling and no intercept. Their norms must be at most 1.
    """

    name = "drift-epochs"
    _scaled, _unit = scaled.ScaledEpochs, unit.UnitEpochs

    def __init__(
        self,
        drift_rate: float = 1e-4,
        margin: float = 0.1,
        noise: float | None = None,
        preset: str = "practical",
        iterates: int | None = None,
        max_pending: int = MAX_PENDING,
        unit_rows: bool = False,
    ) -> None:
        self.plan = plans.plan(preset, drift_rate, margin, noise, iterates)
        options = {
            "drift_rate": float(drift_rate),
            "margin": float(margin),
            "noise": None if noise is None else float(noise),
            "preset": preset,
            "iterates": None if iterates is None else int(iterates),
            "max_pending": max_pending,
            "unit_rows": unit_rows,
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

    def _blank(self, dimension: int) -> epochs.Epochs:
        return epochs.init(self.plan, dimension)

    def _check(self, inner: epochs.Epochs) -> None:
        epochs.check(inner, self.plan)

    def _normal(self) -> Floats:
        return self.engine.state.inner.output
