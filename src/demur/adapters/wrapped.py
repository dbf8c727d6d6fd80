"""demur's targets around a River or scikit-learn classifier, or a function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, cast

import numpy as np

from demur.adapters.advisers import Adviser, Function, Scikit, adviser
from demur.adapters.encoders import Asking, Calling, Verbatim
from demur.core.contract import DecisionContext, Floats32, Prediction, Row
from demur.core.jit import kernel_for
from demur.ensemble import temperature_scaling
from demur.errors import InputError
from demur.features.labels import Labels, label_key
from demur.learners.config import SelectiveConfig
from demur.learners.fields import Config, Option
from demur.learners.selective import SelectiveLearner
from demur.models.constructors import constructor
from demur.models.model import Model
from demur.policy import verbs


@dataclass
class _WrappedObject(Config):
    """Apart from `WrappedConfig`, so that it comes before `max_error` among the parameters."""

    model: Annotated[
        Any,
        Option(
            "A River or scikit-learn classifier, or a pipeline that ends in one. Or a function "
            "from a row's dict to a dict of scores by label, a list of them in the order of "
            "`labels`, the probability of the second label, or a label.",
            saved=False,
        ),
    ]


@dataclass(kw_only=True)
class WrappedConfig(SelectiveConfig, _WrappedObject):
    """The options of `Wrapped`."""

    learn: Annotated[
        bool | None,
        Option(
            "Whether to teach the model each label when it comes, in place. By default it learns, "
            "unless it is a scikit-learn model that is already fitted."
        ),
    ] = None


class WrappedLearner(SelectiveLearner):
    """The learner behind `demur.Wrapped`, which calibrates another classifier's probabilities."""

    name = "wrapped"
    config_class = WrappedConfig
    max_labels = 1000
    saves = False

    def __init__(self, config: WrappedConfig) -> None:
        labels = cast(list[Any] | None, config.labels)
        self._adviser = own = adviser(config.model, config.learn, labels)
        labels = labels or (own.classes if isinstance(own, Scikit) else None)
        super().__init__(replace(config, learn=own.learns, labels=labels), Verbatim())
        self._named = len(self.labels.names)
        if isinstance(own, Scikit):
            if len({*map(self.labels.reserve, own.classes)}) < len(own.classes):
                raise InputError(f"two of the classes {own.classes} read as the same label")
            if not own.learns:  # It can be asked about many rows at once.
                self.encoder = Asking(own)
        elif isinstance(own, Function):
            self.encoder = Calling(own, labels or (), self.max_labels)
        if width := len(getattr(self.encoder, "labels", ())):
            self.make_room(width)

    def make_room(self, width: int) -> None:
        if width != self.engine.width:
            self._codes(width)
        super().make_room(width)

    def _codes(self, width: int) -> list[int]:
        return [*map(self.labels.reserve, getattr(self.encoder, "labels", ())[:width])]

    def build_state(self, state: Any, width: int, labels: int) -> Any:
        exit_gate = self._grown_gate(state and state.gate, labels)
        if not isinstance(self.encoder, Verbatim):
            return temperature_scaling.init(exit_gate, self._codes(width), state)
        inner = temperature_scaling.init(exit_gate, range(labels), state and state.inner)
        grown = _Consulting(inner, self._adviser, self.labels, self._named)
        grown.codes = state.codes if state else grown.codes
        return grown


class Wrapped(Model):
    """Answers with another classifier's guess, and abstains to hold the targets of `Classifier`.

    The labels teach how far its probabilities can be trusted, so they need not be calibrated. A
    scikit-learn model that is not yet fitted needs `labels`.
    """

    name = WrappedLearner.name
    __init__ = constructor(WrappedConfig, WrappedLearner)

    @property
    def model(self) -> Any:
        """The classifier or function that was given."""
        return cast(WrappedConfig, self.learner.config).model


class _Consulting:
    """A learner that asks the classifier about each row, and hands the gate what it says."""

    def __init__(
        self, inner: temperature_scaling.State, adviser: Adviser, labels: Labels, named: int
    ) -> None:
        self.inner, self.gate, self.adviser, self.labels = inner, inner.gate, adviser, labels
        # Only labels named or learned. Others may have codes already, but those tell of the future.
        self.codes = {label_key(labels.names[code]): code for code in range(named)}

    def predict(self, row: Row, memo: Floats32) -> Prediction:
        chances = np.zeros(1 + max(self.codes.values(), default=0))
        for label, chance in self.adviser.chances(Verbatim.decode(row)).items():
            if (code := self.codes.get(label_key(label))) is not None:
                chances[code] = chance
        return _compiled(temperature_scaling.predict)(
            self.inner, row._replace(numbers=chances), memo
        )

    def record(self, row: Row, context: DecisionContext) -> None:
        _compiled(verbs.record)(self.inner, row, context)

    def update(self, row: Row, context: DecisionContext, label: int) -> None:
        name = self.labels.names[label]
        if self.adviser.learns:  # First, so that a label that it refuses changes nothing.
            self.adviser.learn(Verbatim.decode(row), name)
        self.codes[label_key(name)] = int(label)
        _compiled(verbs.update)(self.inner, row, context, int(label))

    def forget(self, context: DecisionContext) -> None:
        _compiled(verbs.forget)(self.inner, context)

    def revise(self, row: Row, context: DecisionContext, assumed: int, label: int) -> None:
        _compiled(verbs.revise)(self.inner, row, context, int(assumed), int(label))

    def probabilities(self, out: Floats32) -> None:
        _compiled(verbs.probabilities)(self.inner, out)


def _compiled(verb: Callable[..., Any]) -> Callable[..., Any]:
    return kernel_for(verb, temperature_scaling.State)
