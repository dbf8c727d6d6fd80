"""demur's targets around a River or scikit-learn classifier, or a function."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from demur.adapters.advisers import Adviser, Function, Scikit, adviser
from demur.adapters.encoders import Asking, Calling, Verbatim
from demur.core.contract import DecisionContext, Floats32, Prediction, Row
from demur.core.jit import kernel_for
from demur.ensemble import temperature_scaling
from demur.errors import InputError
from demur.features.labels import Labels, label_key
from demur.learners.base import label_list
from demur.learners.gated import GatedModel
from demur.learners.targets import Rates
from demur.policy import verbs


class Wrapped(GatedModel):
    """Answers with another classifier's guess, with the promise of `Classifier`.

    The labels teach how far its probabilities can be trusted, so they need not be calibrated.

    Parameters
    ----------
    model
        A River or scikit-learn classifier, or a pipeline that ends in one. Or a function from a
        row's dict to a dict of scores by label, a list of them in the order of `labels`, the
        probability of the second label, or a label.
    learn
        Whether to teach the model each label when it comes, in place. By default it learns, unless
        it is a scikit-learn model that is already fitted.
    labels
        The names of the labels. Needed under "answered", and by an unfitted scikit-learn model.

    The other parameters are those of `Classifier`.
    """

    name = "wrapped"
    max_labels = 1000
    saves = False

    def __init__(
        self,
        model: Any,
        max_error: float | Rates | None = None,
        *,
        learn: bool | None = None,
        labels: Iterable[Any] | None = None,
        **shared: Any,
    ) -> None:
        labels = label_list(labels)
        self.model = model
        self._adviser = own = adviser(model, learn, labels)
        labels = labels or (own.classes if isinstance(own, Scikit) else None)
        super().__init__({"learn": own.learns}, Verbatim(), max_error, labels=labels, **shared)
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
