"""The columns that a learner embeds, and the model that it does so with."""

import unicodedata
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from os.path import abspath, isdir
from typing import Any

import numpy as np

from demur.errors import InputError
from demur.features import sentences
from demur.features.cells import Vector, as_text, fold, name_key, parse
from demur.features.roles import UNUSED

_SAMPLE = 200  # The characters of a text by which its script is judged.


def model_option(model: str | PathLike[str] | None, embeds: bool) -> str | None:
    """The model as a state saves it, so that it is found again from any working folder."""
    if model is None:
        return sentences.DEFAULT_MODEL if embeds else None
    return abspath(model) if isdir(model) else fspath(model)


class Embedded:
    """The embedded columns of one learner, and its record of the model that embeds them.

    The model is loaded with the first row, so a state can be read without it.
    """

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
        self._name = model_option(model, True) or ""
        self._used: dict[str, Any] | None = None
        self._loaded_as: tuple[str | None, bool] = None, False

    @property
    def saved(self) -> dict[str, Any] | None:
        """What a state saves of the model, once it is used.

        That is its `name`, `digest` and `revision`, whether it is read in 0.2.0's `legacy` way,
        and whether it has had `unreadable` text.
        """
        return self._used and dict(self._used)

    @saved.setter
    def saved(self, saved: dict[str, Any] | list[str] | None) -> None:
        if isinstance(saved, list):  # From 0.2.0.
            name, digest = saved
            saved = {"name": name, "digest": digest, "revision": None, "legacy": True}
        self._used = saved and {"unreadable": False} | saved
        if saved:
            revision = saved["revision"] if saved["name"] == self._name else None
            self._loaded_as = revision, saved["legacy"]

    def check(self) -> None:
        """Refuse a model that does not load, or is not the one used so far."""
        if not self.keys:
            return
        digest = self._model().digest
        if self._used and self._used["digest"] != digest:
            raise InputError(
                f"the embedding model {self._name!r} differs from the one that this state learned "
                f"with, then named {self._used['name']!r}: restore those files or start a new state"
            )

    def vector(self, value: Any) -> Vector:
        """A cell's embedding, which is NaN if the cell is missing."""
        model = self._model()
        if parse(value) is None:
            return np.full(model.size, np.nan)
        text = (as_text(value) or "").encode(errors="replace").decode()
        if self._used is None:
            self._used = {"name": self._name, "digest": model.digest, "revision": None}
            self._used |= {"legacy": False, "unreadable": False}
        if self._used["name"] == self._name:
            self._used["revision"] = model.revision
        if self._name == sentences.DEFAULT_MODEL and not self._used["unreadable"]:
            self._used["unreadable"] = _is_mostly_not_latin(text)
        return model.embed(text)

    def notes(self) -> list[str]:
        """Sentences that a summary should carry."""
        if not (self._used and self._used["unreadable"]):
            return []
        return [
            "Some embedded text is not in the Latin script, which is all that the default English "
            "model can read. A new state can take a multilingual model with --embed-model."
        ]

    def _model(self) -> sentences.SentenceModel:
        return sentences.load(self._name, *self._loaded_as)


def _is_mostly_not_latin(text: str) -> bool:
    if text.isascii():
        return False
    letters = [letter for letter in fold(text[:_SAMPLE]) if letter.isalpha()]
    latin = sum(unicodedata.name(letter, "").startswith("LATIN") for letter in letters)
    return 2 * latin < len(letters)
