"""Compiling a learner before it is needed, by running a spare model of its kind."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from demur.errors import InputError
from demur.learners.base import Learner
from demur.learners.catalog import learner_named
from demur.models.classifier import Classifier
from demur.runtime.reader import reading

_WARM_UP_ROWS = 1500  # Enough for trees to be fitted.
_TEXTS = ("a few words that make this column a text", "and a few others, for the second label")


def compile_for(path: str | None) -> None:
    """Fill the cache for a state's learner, or else for the default classifier."""
    learner = Classifier().learner
    if path is not None:
        with reading(path) as reader:
            learner = learner_named(reader.header.learner).from_options(reader.options)
    rehearse(learner)
    if learner.name == Classifier.name:  # Text, and single rows, have kernels of their own.
        model, texts = Classifier(roles={"text": "text"}), _TEXTS * 50
        model.replay({"text": texts}, [0, 1] * 50)
        model.label(model.decide({"text": texts[0]}).id, 0)


def rehearse(learner: Learner) -> None:
    """Run a spare model of the same kind, so that no request waits for the compiler."""
    pa.array([0.0])  # Arrow imports pandas at its first list, if pandas is installed.
    spare = learner.blank()
    with suppress(InputError):  # A learner that needs other rows compiles at its first.
        if spare.name == Classifier.name:
            numbers = np.random.default_rng(0).normal(size=_WARM_UP_ROWS)
            Classifier().replay({"x": numbers}, numbers > 0)
        spare.make_room(1)
        spare.engine.deliver(0, 0)
