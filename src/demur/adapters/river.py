"""demur as a River classifier, and a metric for the share of rows that it answers."""

# ruff: noqa: E402 (the extra is checked before it is imported)

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from xxhash import xxh3_64_intdigest

from demur.core.extras import require_extra

require_extra("river", "river")

from river import base, metrics

from demur.adapters.hosting import MAX_PENDING, Unlabelled, chances
from demur.adapters.locking import Locking, locked
from demur.adapters.wrapped import Wrapped
from demur.learners.config import DEFAULT_ERROR, Rates
from demur.models import classifier


class Classifier(Locking, base.Classifier):
    """A classifier whose `predict_one` gives None, to abstain, as its error target requires.

    Each `predict_one` is a decision on the record. `learn_one` scores the decision that was made on
    an equal row, however late it comes, or else decides the row itself first.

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
    asked, answered, coverage
        How often `predict_one` was called, how often it gave a label, and the ratio of the two.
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
        self._unlabelled = Unlabelled()
        self._just_asked: int | None = None  # The row's digest, until the next label.

    @property
    def _multiclass(self) -> bool:
        return not self.label_noise and getattr(self.model, "_multiclass", True)

    @property
    @locked
    def coverage(self) -> float:
        return self.answered / max(self.asked, 1)

    @locked
    def predict_one(self, x: Mapping[Any, Any], **kwargs: Any) -> Any:
        decision = self.learner.decide(x)
        self._just_asked = _digest(x)
        self._unlabelled.add(self._just_asked, decision.id)
        self.asked += 1
        self.answered += decision.reason is None
        return decision.answer

    @locked
    def predict_proba_one(self, x: Mapping[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Never abstains, and records nothing."""
        preview = self.learner.preview([x], probabilities=True)
        return dict(zip(preview.labels, chances(preview)[0].tolist(), strict=True))

    @locked
    def learn_one(self, x: Mapping[Any, Any], y: Any) -> None:
        id = self._unlabelled.take(_digest(x)) if self._unlabelled else None
        if id is None:
            self._withdraw_last()
            id = self.learner.decide(x).id
        self._just_asked = None
        self.learner.label(id, y)

    def _withdraw_last(self) -> None:
        """A step that learns, such as a scaler, changes a row between prediction and label."""
        if self._just_asked is None:
            return
        id = self._unlabelled.take(self._just_asked, newest=True)
        self.learner._withdraw(id)
        if self._unlabelled:
            warnings.warn(
                "a label came for a row unlike any that awaits one, so earlier answers go "
                "unchecked and the target does not cover them. If a pipeline changes the rows, "
                "give the pipeline as `model`, or drop the step: demur needs no scaler",
                stacklevel=3,
            )


class Coverage(metrics.base.ClassificationMetric):
    """The share of rows that a `Classifier` has answered in its life.

    River shows a metric no row whose prediction was None, so this one asks the classifier.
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
