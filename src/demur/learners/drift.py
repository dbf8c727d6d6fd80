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
from demur.features.numbers import NumericEncoder
from demur.learners.base import Learner
from demur.learners.config import DriftEpochsConfig, DriftPoolConfig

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


class _UnitRows(NumericEncoder):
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


def encoder_for(unit_rows: bool, allow_missing: bool) -> NumericEncoder:
    """The encoder of a drift learner's rows. Unit rows can have no missing cell."""
    return _UnitRows(allow_missing=False) if unit_rows else NumericEncoder(allow_missing)


class HalfspaceLearner(Learner):
    """A learner that answers with one halfspace whenever it has one."""

    _scaled: ClassVar[type[scaled.Scaled]]
    _unit: ClassVar[type[unit.Unit]]

    def __init__(self, config: DriftPoolConfig | DriftEpochsConfig) -> None:
        super().__init__(config, encoder_for(config.unit_rows, allow_missing=True))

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

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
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


class DriftPoolLearner(HalfspaceLearner):
    """The learner behind `demur.DriftPool`: the best of sixteen, each with its own step size."""

    name = "drift"
    config_class = DriftPoolConfig
    _scaled, _unit = scaled.ScaledPool, unit.UnitPool

    def _blank(self, dimension: int) -> pool.Pool:
        return pool.init(dimension)

    def _check(self, inner: pool.Pool) -> None:
        pool.check(inner)

    def _normal(self) -> Floats:
        inner = self.engine.state.inner
        kind, leading = pool.leader(inner)
        return inner.vectors[kind, :, leading].astype(np.float64)


class DriftEpochsLearner(HalfspaceLearner):
    """The learner behind `demur.DriftEpochs`: the drift paper's Algorithms 1 and 2."""

    name = "drift-epochs"
    config_class = DriftEpochsConfig
    _scaled, _unit = scaled.ScaledEpochs, unit.UnitEpochs

    def __init__(self, config: DriftEpochsConfig) -> None:
        self.plan = plans.plan(
            config.preset, config.drift_rate, config.margin, config.noise, config.iterates
        )
        super().__init__(config)

    def notes(self) -> list[str]:
        done, position = self._progress()
        if done:
            return []
        return [
            f"An epoch is {2 * self.plan.half:,} labelled rows, longer than the stream so far "
            f"({position:,}), so no row was answered and every guess is the first label seen. "
            "Give a higher drift rate, or use the drift learner, which has no epochs."
        ]

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
        progress = {"epoch_rows": 2 * self.plan.half, "epochs": self._progress()[0]}
        return progress | super().facts(recent_rows)

    def _progress(self) -> tuple[int, int]:
        """Epochs finished, and rows learned in the current one."""
        return (0, 0) if self.engine.state is None else self.engine.state.inner.counts[0].item()

    def _blank(self, dimension: int) -> epochs.Epochs:
        return epochs.init(self.plan, dimension)

    def _check(self, inner: epochs.Epochs) -> None:
        epochs.check(inner, self.plan)

    def _normal(self) -> Floats:
        return self.engine.state.inner.output
