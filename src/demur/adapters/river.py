"""demur as a River classifier, and a metric for the share of rows that it answers."""

# ruff: noqa: E402 (the extra is checked before it is imported)

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from xxhash import xxh3_64_intdigest

from demur.core.extras import require_extra

require_extra("river", "river")

from river import base, metrics

from demur.adapters.common import MAX_PENDING, PendingIds, normalised_probabilities
from demur.adapters.locking import Locking, locked
from demur.adapters.wrapped import Wrapped
from demur.learners.config import DEFAULT_ERROR, Rates
from demur.models import classifier


class Classifier(Locking, base.Classifier):
    """A classifier whose `predict_one` gives None, to abstain, as its error target requires.

    Each `predict_one` is a decision on the record. `learn_one` scores the decision that was made on
    an equal row, however late it comes, or else decides the row itself first.

    River's evaluation silently skips the rows that get None, so report `Coverage` beside any other
    metric. Keep to metrics that take labels: with one that takes probabilities, River calls only
    `predict_proba_one`, which never abstains.

    It needs no scaler or encoder before it. A step that learns changes a row between its prediction
    and its label, so the decision cannot be found again. Give such a pipeline as `model` instead.

    Parameters
    ----------
    max_error
        The share of answers that may be wrong, or a mapping from labels to such shares.
    model
        A River classifier or pipeline to take the guesses from, in place of demur's own.
    max_miss, label_noise, labels, seed
        As for `demur.Classifier`.

    Attributes
    ----------
    learner
        The `demur.Model` inside.
    asked, answered
        How often `predict_one` was called, and how often it gave a label.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from demur.adapters.river import Classifier, Coverage
    >>> model = Classifier(max_error=0.05)
    >>> both = metrics.Accuracy() + Coverage(model)
    >>> scores = evaluate.progressive_val_score(datasets.Phishing(), model, both, delay=10)
    >>> 0 < model.coverage < 1
    True
    """

    def __init__(
        self,
        max_error: float | Rates = DEFAULT_ERROR,
        model: Any = None,
        max_miss: float | Rates | str | None = "auto",
        label_noise: float = 0.0,
        labels: Iterable[Any] | None = None,
        seed: int | None = 0,
    ) -> None:
        self.max_error, self.model, self.max_miss = max_error, model, max_miss
        self.label_noise, self.labels, self.seed = label_noise, labels, seed
        options: dict[str, Any] = {
            "max_error": max_error,
            "max_miss": max_miss,
            "label_noise": label_noise,
            "labels": labels,
            "seed": seed,
            "max_pending": MAX_PENDING,
        }
        self.learner = (
            classifier.Classifier(**options) if model is None else Wrapped(model, **options)
        )
        self.asked = self.answered = 0
        self._pending_ids = PendingIds()
        self._just_asked: int | None = None  # The row's digest, until the next label.

    @property
    def _multiclass(self) -> bool:
        return getattr(self.model, "_multiclass", True)

    @property
    @locked
    def coverage(self) -> float:
        """The share of `predict_one` calls that gave a label."""
        return self.answered / max(self.asked, 1)

    @locked
    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any:
        """The row's label, or None to abstain.

        Parameters
        ----------
        x
            The row's cells, by column.
        **kwargs
            Ignored.
        """
        decision = self.learner.decide(x)
        self._just_asked = _digest(x)
        self._pending_ids.add(self._just_asked, decision.id)
        self.asked += 1
        self.answered += decision.reason is None
        return decision.answer

    @locked
    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Each label's probability. It never abstains, records nothing, and is much slower.

        Parameters
        ----------
        x
            The row's cells, by column.
        **kwargs
            Ignored.
        """
        preview = self.learner.preview([x], probabilities=True)
        return dict(zip(preview.labels, normalised_probabilities(preview)[0].tolist(), strict=True))

    @locked
    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        """Learn a row's label, scored against the oldest open decision on an equal row.

        Parameters
        ----------
        x, y
            The row's cells, and its label.
        """
        id = self._pending_ids.take(_digest(x)) if self._pending_ids else None
        if id is None:
            self._withdraw_last()
            id = self.learner.decide(x).id
        self._just_asked = None
        self.learner.label(id, y)

    def _withdraw_last(self) -> None:
        """Give up on the latest prediction, whose row a step such as a scaler has since changed."""
        if self._just_asked is None:
            return
        id = self._pending_ids.take(self._just_asked, newest=True)
        self.learner.withdraw(id)
        if self._pending_ids:
            warnings.warn(
                "a label came for a row unlike any that awaits one, so earlier answers go "
                "unchecked and the target does not cover them. If a pipeline changes the rows, "
                "give the pipeline as `model`, or drop the step: demur needs no scaler",
                stacklevel=3,
            )


class Coverage(metrics.base.ClassificationMetric):
    """The share of rows that a `Classifier` has answered in its life.

    River shows a metric no row whose prediction was None, so this one asks the classifier.

    Parameters
    ----------
    classifier
        The classifier that is being evaluated.
    """

    def __init__(self, classifier: Classifier) -> None:
        self.classifier = classifier

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        pass

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        pass

    def get(self) -> float:
        return self.classifier.coverage


def _digest(row: Mapping[Any, Any]) -> int:
    return xxh3_64_intdigest("".join(sorted(map(repr, row.items()))).encode(errors="replace"))
