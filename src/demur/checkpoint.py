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
    """A private copy of a saved model, ready to go on where it stopped.

    It takes no lock, and changes the state only through `save`. To keep other writers out
    meanwhile, use `demur.open`, or put `with demur.checkpoint.locked(path):` around both calls.

    Parameters
    ----------
    path
        A file, or a postgresql:// address.
    key
        The key whose model to load, from a state that has one for each key. Saving that model
        writes a state of that key alone, so give it another path.
    """
    return cast(Model, model_around(opening.load_state(path, key)))


def open(path: Place, new: Model | Keyed | None = None) -> Model | Keyed:
    """The model in a state, to which every call is written before it returns.

    Use it in a `with` block, or `close` it: until then no other program can write to the state.

    Parameters
    ----------
    path
        A file, or a postgresql:// address.
    new
        The model to start from if there is no such state. By default a `Classifier()`.
    """
    return model_around(opening.open_state(path, lambda: Classifier() if new is None else new))
