"""Opening and loading the model in a state file."""

from typing import Any, cast

from demur.models.catalog import model_around
from demur.models.classifier import Classifier
from demur.models.keyed import Keyed
from demur.models.model import Model
from demur.runtime import opening
from demur.storage.files import locked as locked
from demur.storage.sqlite import Place


def load(path: Place, key: Any = None) -> Model:
    """A copy of a saved model, ready to go on where it stopped.

    A state made with `--key` holds many models, and `key` picks one.
    """
    return cast(Model, model_around(opening.load_state(path, key)))


def open(path: Place, new: Model | Keyed | None = None) -> Model | Keyed:
    """The model in a state file, to which every call is written before it returns.

    If there is no such file, it starts as a copy of `new`, by default a `Classifier()`. Use it in
    a `with` block, or `close` it: until then no other program can write to the state.
    """
    return model_around(opening.open_state(path, lambda: Classifier() if new is None else new))
