"""The columns that a learner embeds, and the model that it does so with."""

from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from os.path import abspath, isdir
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.features import sentences
from demur.features.cells import Vector, as_text, name_key, parse
from demur.features.roles import UNUSED


def model_option(model: str | PathLike[str] | None, embeds: bool) -> str | None:
    """The model as a state saves it, so that it is found again from any working folder."""
    if model is None:
        return sentences.DEFAULT_MODEL if embeds else None
    return abspath(model) if isdir(model) else fspath(model)


class Embedded:
    """The model is loaded with the first row, so a state can be read without it."""

    def __init__(
        self,
        columns: Iterable[str] | str | None,
        model: str | PathLike[str] | None,
        roles: Mapping[str, str],
    ) -> None:
        names = [columns] if isinstance(columns, str) else list(columns or ())
        if model is not None and not names:
            raise InputError("embed_model (--embed-model) needs a column to embed (--embed)")
        for name in names:
            if (role := roles.get(name_key(name), "text")) not in ("text", *UNUSED):
                raise InputError(f"{name!r} cannot be embedded: it has the role {role}")
        self.keys = {name_key(name) for name in names}
        self.saved: list[str] | None = None  # The name and digest of the model, once it is used.
        self._name = model_option(model, True) or ""

    def check(self) -> None:
        """Refuse a model that does not load, or is not the one used so far."""
        if not self.keys:
            return
        digest = sentences.load(self._name).digest
        if self.saved and self.saved[1] != digest:
            raise InputError(
                f"the embedding model {self._name!r} differs from the one that this state learned "
                f"with, then named {self.saved[0]!r}: restore those files, or start a new state"
            )

    def vector(self, value: Any) -> Vector:
        """NaN for a missing cell."""
        model = sentences.load(self._name)
        if parse(value) is None:
            return np.full(model.size, np.nan)
        self.saved = self.saved or [self._name, model.digest]
        return model.embed((as_text(value) or "").encode(errors="replace").decode())
