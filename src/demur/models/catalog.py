"""Finding the public class for a saved state."""

from demur.learners.catalog import subclass_named
from demur.models.keyed import Keyed
from demur.models.model import Model
from demur.store.state import State


def model_around(state: State) -> Model | Keyed:
    """The model that users would have built for this state's learner, holding the state."""
    if state.key_column is not None:
        return Keyed.around(state)
    return subclass_named(Model, "demur.models", state.shared.name).around(state)
