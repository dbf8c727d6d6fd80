"""One interface to River classifiers, scikit-learn ones and functions. No library is imported."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from demur.core.contract import Floats
from demur.errors import InputError
from demur.features.frames import as_table, is_text
from demur.features.labels import label_key

Cells = Mapping[Any, Any]


class ExternalModel(Protocol):
    """A classifier from outside demur, as `Wrapped` and `Expert` call it."""

    learns: bool

    def probabilities(self, row: Cells) -> Mapping[Any, float]:
        """The probability of each label, spelled as the classifier spells it. May be empty."""

    def learn(self, row: Cells, label: Any) -> None:
        """Teach the classifier one labelled row, in place."""


def external_model(model: Any, learn: bool | None, labels: Sequence[Any] | None) -> ExternalModel:
    """The interface to whichever kind of classifier `model` is.

    By default it learns, unless it is a scikit-learn model that is already fitted.
    """
    if not isinstance(model, type):
        if hasattr(model, "predict_one"):
            return RiverModel(model, learn is not False)
        if hasattr(model, "predict") and hasattr(model, "fit"):
            return SklearnModel(
                model, not hasattr(model, "classes_") if learn is None else learn, labels
            )
        if callable(model):
            if learn:
                raise InputError("a function cannot learn: leave `learn` out")
            return FunctionModel(model, labels)
    raise InputError(f"expected a River or scikit-learn classifier, or a function, not {model!r}")


class FunctionModel:
    """A function that is called with a row's cells as a dict, and never learns."""

    learns = False

    def __init__(self, function: Callable[[Cells], Any], labels: Sequence[Any] | None) -> None:
        self._function, self._labels = function, labels

    def probabilities(self, row: Cells) -> Mapping[Any, float]:
        result = self._function(dict(row))
        result = result.to_dict() if hasattr(result, "to_dict") else result  # A pandas Series.
        result = result.tolist() if hasattr(result, "tolist") else result
        if result is None or isinstance(result, str | int):
            return {} if label_key(result) is None else {result: 1.0}
        if isinstance(result, float) and not (result < 0 or result > 1):
            result = [1 - result, result]
        if isinstance(result, list | tuple):
            labels = self._labels or range(len(result))
            if len(labels) != len(result):
                raise InputError(
                    f"the function gave scores for {len(result)} labels, "
                    f"and `labels` names {len(labels)}"
                )
            result = dict(zip(labels, result, strict=True))
        with suppress(AttributeError, TypeError, ValueError):
            return {label: float(score) for label, score in result.items()}
        raise InputError(
            "the function must give a score for each label (a dict or a list), a probability or "
            f"a label, not {str(result)[:60]}"
        )

    def learn(self, row: Cells, label: Any) -> None:
        raise InputError("a function cannot learn")


class RiverModel:
    """A River classifier, or a pipeline that ends in one."""

    def __init__(self, model: Any, learns: bool) -> None:
        if not hasattr(model, "predict_proba_one"):
            raise InputError(f"{type(model).__name__} is not a classifier")
        self.model, self.learns = model, learns

    def probabilities(self, row: Cells) -> Mapping[Any, float]:
        features = _present(row)
        try:
            return self.model.predict_proba_one(features)
        except NotImplementedError:
            guess = self.model.predict_one(features)
            return {} if guess is None else {guess: 1.0}

    def learn(self, row: Cells, label: Any) -> None:
        if not getattr(self.model, "_multiclass", True):
            if (key := label_key(label)) not in ("0", "1"):
                raise InputError(
                    f"this River model takes the labels True and False, or 1 and 0, not {label!r}"
                )
            label = key == "1"
        self.model.learn_one(_present(row), label)


class SklearnModel:
    """A scikit-learn classifier, or a pipeline that ends in one. It learns by `partial_fit`."""

    def __init__(self, model: Any, learns: bool, labels: Sequence[Any] | None) -> None:
        name, fitted = type(model).__name__, hasattr(model, "classes_")
        if learns and not hasattr(model, "partial_fit"):
            raise InputError(f"{name} has no partial_fit: fit it first, and it is used as it is")
        if not (fitted or learns):
            raise InputError(f"{name} is not fitted")
        if not (fitted or labels):
            raise InputError(f"{name} is not fitted, so its partial_fit must be told `labels`")
        self.model, self.learns = model, learns
        self.classes = np.array(model.classes_ if fitted else labels).tolist()
        self._columns: list[str] = list(getattr(model, "feature_names_in_", ()))

    def probabilities(self, row: Cells) -> Mapping[Any, float]:
        if not hasattr(self.model, "classes_"):
            return {}
        return dict(zip(self.model.classes_, self.predict_proba(as_table([row]))[0], strict=True))

    def predict_proba(self, table: pa.Table) -> Floats:
        """For each row, the probability of each of the fitted model's classes."""
        model, rows = self.model, self._input(table)
        if hasattr(model, "predict_proba"):
            return model.predict_proba(rows)
        if not hasattr(model, "decision_function"):
            return 1.0 * (model.predict(rows)[:, None] == model.classes_)
        scores = model.decision_function(rows)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        return np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))

    def learn(self, row: Cells, label: Any) -> None:
        own = [name for name in self.classes if label_key(name) == label_key(label)]
        if not own:
            raise InputError(f"the label {label!r} is not among the model's: {self.classes}")
        self.model.partial_fit(self._input(as_table([row])), own[:1], classes=self.classes)

    def _input(self, table: pa.Table) -> Any:
        """The columns in the order of fitting or, if it kept no names, of the first row."""
        self._columns = self._columns or table.column_names
        if missing := [name for name in self._columns if name not in table.column_names]:
            raise InputError(f"the model needs the column {missing[0]!r}, which a row lacks")
        table = table.select(self._columns)
        if hasattr(self.model, "feature_names_in_"):
            return table.to_pandas()
        if table.num_columns == 1 and is_text(table.column(0).type):
            return table.column(0).fill_null("").to_pylist()  # As a text vectoriser takes it.
        return np.column_stack([column.to_numpy() for column in table.columns])


def _present(row: Cells) -> dict[Any, Any]:
    """The row without its missing cells, since River marks those only by an absent key."""
    return {name: cell for name, cell in row.items() if cell is not None and cell == cell}
