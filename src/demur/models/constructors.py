"""The constructors of the public models, whose parameters are their configurations' fields."""

import inspect
import textwrap
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

from demur.models.model import Model

Fields = ParamSpec("Fields")


def constructor(
    config_class: Callable[Fields, Any], learner_class: Any
) -> Callable[Concatenate[Model, Fields], None]:
    """An `__init__` that takes a configuration's fields, with their defaults, types and help."""

    def __init__(self: Model, /, *arguments: Fields.args, **keywords: Fields.kwargs) -> None:
        Model.__init__(self, learner_class(config_class(*arguments, **keywords)))

    options = learner_class.config_class.declared()
    own, *fields = inspect.signature(learner_class.config_class.__init__).parameters.values()
    # Each annotation is reduced to its type, so that the signature does not print the `Option`.
    shown = [
        field.replace(annotation=field.annotation.__origin__)
        for field in fields
        if not options[field.name].hidden
    ]
    lines = ["Parameters", "----------"]
    for field in shown:
        lines += [field.name, textwrap.indent(textwrap.fill(options[field.name].help, 76), "    ")]
    __init__.__signature__ = inspect.Signature([own, *shown])  # type: ignore[attr-defined]
    __init__.__doc__ = "\n".join(lines)
    return __init__
