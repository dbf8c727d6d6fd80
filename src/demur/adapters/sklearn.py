"""demur as a scikit-learn classifier."""

# ruff: noqa: E402 (the extra is checked before it is imported)

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core.extras import require_extra

require_extra("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from demur.adapters.common import MAX_PENDING, PendingIds, normalised_probabilities
from demur.adapters.locking import Locking, locked
from demur.core.contract import Floats
from demur.core.decisions import Decisions
from demur.errors import InputError
from demur.features import fingerprints
from demur.features.frames import as_table
from demur.learners.config import DEFAULT_ERROR
from demur.models import classifier


class Classifier(Locking, ClassifierMixin, BaseEstimator):
    """A classifier of rows in time order. `predict` always answers, and `decide` may abstain.

    Columns may hold numbers, categories, text and missing values. Sparse matrices and sample
    weights are not supported. Cross-validate with `TimeSeriesSplit` when the rows drift.

    Parameters
    ----------
    max_error
        The share of the answers of `decide` that may be wrong, or a mapping from classes to such.
    max_miss, label_noise, trees, guard, roles, seed
        As for `demur.Classifier`.

    Attributes
    ----------
    learner_
        The `demur.Classifier` inside. Its labels are indices into `classes_`.

    Examples
    --------
    >>> from demur.adapters.sklearn import Classifier
    >>> from demur.simulate.demo import payments
    >>> frame = payments(1000).to_pandas()
    >>> X, y = frame.drop(columns=["id", "label"]), frame["label"]
    >>> model = Classifier(max_error=0.05).fit(X[:900], y[:900])
    >>> model.decide(X[900:])
    <Decisions: 100 rows, ... answered>
    >>> model = model.partial_fit(X[900:], y[900:])  # Once their labels have come.
    """

    def __init__(
        self,
        max_error: float | Mapping[Any, float] = DEFAULT_ERROR,
        *,
        max_miss: float | Mapping[Any, float] | str | None = "auto",
        label_noise: float = 0.0,
        trees: bool = True,
        guard: bool = True,
        roles: Mapping[str, str] | None = None,
        seed: int = 0,
    ) -> None:
        self.max_error, self.max_miss, self.label_noise = max_error, max_miss, label_noise
        self.trees, self.guard, self.roles, self.seed = trees, guard, roles, seed

    @locked
    def fit(self, X: Any, y: Any) -> Self:
        """Start afresh, and learn the rows in one pass, in order.

        Parameters
        ----------
        X, y
            The rows and their classes.
        """
        return self._learn(X, y, None, afresh=True)

    @locked
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn more rows. Those that `decide` saw are scored against the decisions they got.

        Parameters
        ----------
        X, y
            The rows and their classes.
        classes
            All the classes. The first call fixes them, by default as those in `y`.
        """
        return self._learn(X, y, classes, afresh=not hasattr(self, "learner_"))

    @locked
    def predict(self, X: Any) -> NDArray[Any]:
        """The best guess for each row. It records nothing, and no target covers it.

        Parameters
        ----------
        X
            The rows.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @locked
    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class. It records nothing.

        Parameters
        ----------
        X
            The rows.
        """
        check_is_fitted(self)
        return normalised_probabilities(self.learner_.preview(self._table(X), probabilities=True))

    @locked
    def decide(self, X: Any) -> Decisions:
        """Answer each row or abstain, on the record. Give `partial_fit` the same rows' labels.

        Parameters
        ----------
        X
            The rows.
        """
        check_is_fitted(self)
        table, first = self._table(X), self.learner_.rows + 1
        decisions = self.learner_.replay(table, ids=range(first, first + len(table)))
        for digest, id in zip(fingerprints.of_table(table).tolist(), decisions.ids, strict=True):
            self._pending_ids.add(digest, id)
        return replace(decisions, labels=tuple(self.classes_.tolist()))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copy the state, since joblib may give read-only arrays and predicting writes to some."""
        super().__setstate__(deepcopy(state))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _learn(self, X: Any, y: Any, classes: Any, afresh: bool) -> Self:
        if y is None:
            raise InputError("Classifier requires y to be passed, but the target y is None")
        table, y = self._table(X, reset=afresh), column_or_1d(y, warn=True)
        check_consistent_length(range(len(table)), y)
        check_classification_targets(y)
        if afresh:
            self._start(unique_labels(y if classes is None else classes))
        distinct, inverse = np.unique(y, return_inverse=True)
        codes = np.array([self._code(label) for label in distinct.tolist()])[inverse]

        new = np.ones(len(table), bool)
        digests = fingerprints.of_table(table).tolist() if self._pending_ids else []
        for row, digest in enumerate(digests):
            if (id := self._pending_ids.take(digest)) is not None:
                self.learner_.label(id, codes[row])
                new[row] = False
        self.learner_.replay(table.filter(new), codes[new])
        return self

    def _start(self, classes: NDArray[Any]) -> None:
        self.classes_ = classes
        options = self.get_params()
        for name in ("max_error", "max_miss"):
            if isinstance(rates := options[name], Mapping):
                options[name] = {None if c is None else self._code(c): rates[c] for c in rates}
        self.learner_ = classifier.Classifier(
            **options, labels=range(len(classes)), max_pending=MAX_PENDING
        )
        self._pending_ids = PendingIds()

    def _code(self, label: Any) -> int:
        """A class's index, which serves as its label.

        demur would read some classes as one, such as "A" and "a", and "none" as no label.
        """
        if label not in (classes := self.classes_.tolist()):
            raise InputError(f"{label!r} is not among the classes {classes}")
        return classes.index(label)

    def _table(self, X: Any, reset: bool = False) -> pa.Table:
        if hasattr(X, "columns"):  # A frame keeps each column's own type.
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        names = [f"x{index}" for index in range(self.n_features_in_)]
        return as_table(X).rename_columns(list(getattr(self, "feature_names_in_", names)))
