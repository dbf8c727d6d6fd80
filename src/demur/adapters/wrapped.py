"""demur's targets around a River or scikit-learn classifier, or a function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any, cast

import numpy as np

from demur.adapters.encoders import FunctionScoreEncoder, PickleEncoder, ProbabilityEncoder
from demur.adapters.external import ExternalModel, FunctionModel, SklearnModel, external_model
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


@dataclass(eq=False, repr=False)
class _WrappedObject(Config):
    """The option of `WrappedConfig` that is given by position before `max_error`."""

    model: Annotated[
        Any,
        Option(
            "A River or scikit-learn classifier, or a pipeline that ends in one. Or a function "
            "from a row's dict to a dict of scores by label, a list of them in the order of "
            "`labels`, the probability of the second label, or a label.",
            saved=False,
        ),
    ]


@dataclass(eq=False, repr=False, kw_only=True)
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
    closes_labels = False  # They may be a fitted model's classes, which nobody declared.
    saves = False

    def __init__(self, config: WrappedConfig) -> None:
        labels = cast(list[Any] | None, config.labels)
        self._external = external = external_model(config.model, config.learn, labels)
        labels = labels or (external.classes if isinstance(external, SklearnModel) else None)
        super().__init__(replace(config, learn=external.learns, labels=labels), PickleEncoder())
        self._named = len(self.labels.names)
        if isinstance(external, SklearnModel):
            if len({*map(self.labels.reserve, external.classes)}) < len(external.classes):
                raise InputError(f"two of the classes {external.classes} read as the same label")
            if not external.learns:  # It can be asked about many rows at once.
                self.encoder = ProbabilityEncoder(external)
        elif isinstance(external, FunctionModel):
            self.encoder = FunctionScoreEncoder(external, labels or (), self.max_labels)
        if width := len(getattr(self.encoder, "labels", ())):
            self.make_room(width)

    def make_room(self, width: int) -> None:
        if width != self.engine.width:
            self._codes(width)
        super().make_room(width)

    def _codes(self, width: int) -> list[int]:
        return [*map(self.labels.reserve, getattr(self.encoder, "labels", ())[:width])]

    def build_state(self, state: Any, width: int, labels: int) -> Any:
        gate = self.build_gate(state and state.gate, labels)
        if not isinstance(self.encoder, PickleEncoder):
            return temperature_scaling.init(gate, self._codes(width), state)
        inner = temperature_scaling.init(gate, range(labels), state and state.inner)
        grown = _OnlineState(inner, self._external, self.labels, self._named)
        grown.codes = state.codes if state else grown.codes
        return grown


class Wrapped(Model):
    """Answers with another classifier's guess, and abstains to hold the targets of `Classifier`.

    The labels teach how far its probabilities can be trusted, so they need not be calibrated.
    Without probabilities it uses `decision_function`, or else the bare prediction, which cannot
    tell safe rows from risky ones. There is no guard against injected rows. Save it with `pickle`,
    since a state cannot hold another library's model.

    - A River model gets no missing cells. A label is guessed only once it has come, or is named in
      `labels`.
    - A fitted scikit-learn model stays as it is. If it was fitted on a frame, it gets its columns
      by name, and otherwise every column, in the first row's order.
    - An unfitted scikit-learn model learns by `partial_fit`, and needs `labels`.

    Examples
    --------
    >>> import demur
    >>> rule = demur.Wrapped(lambda row: {"fraud": row["attempts"], "ok": 3})
    >>> rule.decide({"attempts": 5}).guess
    'fraud'
    """

    name = WrappedLearner.name
    __init__ = constructor(WrappedConfig, WrappedLearner)

    @property
    def model(self) -> Any:
        """The classifier or function that was given."""
        return cast(WrappedConfig, self.learner.config).model


class _OnlineState:
    """The state for a classifier that learns: it asks about each row as the driver reaches it."""

    def __init__(
        self, inner: temperature_scaling.State, external: ExternalModel, labels: Labels, named: int
    ) -> None:
        self.inner, self.gate, self.external, self.labels = inner, inner.gate, external, labels
        # Only labels named or learned count. Others may have codes, but those come from later rows.
        self.codes = {label_key(labels.names[code]): code for code in range(named)}

    def predict(self, row: Row, memo: Floats32) -> Prediction:
        probabilities = np.zeros(1 + max(self.codes.values(), default=0))
        for label, probability in self.external.probabilities(PickleEncoder.decode(row)).items():
            if (code := self.codes.get(label_key(label))) is not None:
                probabilities[code] = probability
        return _compiled(temperature_scaling.predict)(
            self.inner, row._replace(numbers=probabilities), memo
        )

    def record(self, row: Row, context: DecisionContext) -> None:
        _compiled(verbs.record)(self.inner, row, context)

    def update(self, row: Row, context: DecisionContext, label: int) -> None:
        name = self.labels.names[label]
        if self.external.learns:  # First, so that a label that it refuses changes nothing.
            self.external.learn(PickleEncoder.decode(row), name)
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
