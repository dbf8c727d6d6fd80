"""Another library's classifier as an expert in the abstention paper's Boosting."""

from collections.abc import Mapping
from typing import Any

from demur.abstention import ABSTAIN, NO_LABEL
from demur.adapters.external import Cells, external_model
from demur.adapters.locking import Locking, locked
from demur.errors import InputError
from demur.features.labels import label_key


class Expert(Locking):
    """Advises 0 or 1 where its classifier is confident, and abstains elsewhere.

    It is an expert for `demur.abstention.Boosting`. The paper's bounds assume its own weak
    learners, and do not cover this one.

    Parameters
    ----------
    model
        A River or scikit-learn classifier of the labels 0 and 1. Its rows are dicts or sequences.
    confidence
        The probability that it must give a label, from 0.5 to 1.
    learn
        Whether to teach the model each label, in place. By default it learns, unless it is a
        scikit-learn model that is already fitted.

    Examples
    --------
    >>> from river import naive_bayes
    >>> from demur.abstention import Boosting
    >>> from demur.adapters import Expert
    >>> boosting = Boosting([Expert(naive_bayes.GaussianNB())], deletions=0, tolerance=20)
    >>> for x in [-2.0, 2.0, -1.0, 1.0]:
    ...     advice = boosting.advise([x])
    ...     boosting.observe([x], int(x > 0))
    >>> boosting.advise([1.5])
    1
    """

    def __init__(self, model: Any, confidence: float = 0.9, learn: bool | None = None) -> None:
        if not 0.5 <= confidence <= 1:
            raise InputError(f"confidence must be from 0.5 to 1, not {confidence!r}")
        self.model, self.confidence = model, confidence
        self._external = external_model(model, learn, [0, 1])

    @locked
    def advise(self, x: Any) -> int:
        """The label 0 or 1 if the classifier is confident of it, and otherwise `ABSTAIN`.

        Parameters
        ----------
        x
            The row.
        """
        for label, probability in self._external.probabilities(self._cells(x)).items():
            if (key := label_key(label)) not in ("0", "1"):
                raise InputError(f"an expert's labels must be 0 and 1, not {label!r}")
            if probability >= self.confidence and probability > 0.5:
                return int(key == "1")
        return ABSTAIN

    @locked
    def observe(self, x: Any, label: int) -> None:
        """Teach the classifier a round's label, if it learns and the label was revealed.

        Parameters
        ----------
        x, label
            The row, and 0, 1 or `NO_LABEL`.
        """
        if label != NO_LABEL and self._external.learns:
            self._external.learn(self._cells(x), label)

    def _cells(self, x: Any) -> Cells:
        if isinstance(x, Mapping):
            return x
        names = getattr(self.model, "feature_names_in_", [f"x{index}" for index in range(len(x))])
        return dict(zip(names, x, strict=True))
