"""Finding the public class for a saved state."""

from demur.learners.catalog import subclass_named
from demur.models.keyed import Keyed
from demur.models.model import Model
from demur.runtime.runtime import Runtime


def model_around(runtime: Runtime) -> Model | Keyed:
    """The model that users would have built for a runtime's learner, around that runtime."""
    if runtime.header.key_column is not None:
        return Keyed.around(runtime)
    return subclass_named(Model, "demur.models", runtime.learner.name).around(runtime)
