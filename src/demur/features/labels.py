"""Label encoding: class names, their spellings, and the integer codes that learners use."""

import re
from collections.abc import Iterable
from decimal import Decimal
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from demur.core.contract import NO_LABEL
from demur.errors import InputError, first_few
from demur.features.cells import MISSING, as_text, fold
from demur.features.frames import as_column

# No leading zero, since "01" is a code, and not three zeros, since "1,000" may be a thousand.
_WHOLE = re.compile(r"([-+]?(?:0|[1-9][0-9]*))(?:\.|[.,](?:00?|0{4,}))?|[-+]?(0)[.,]000")
_SCIENTIFIC = re.compile(r"[-+]?[0-9]\.[0-9]+e[-+][0-9]{2}")  # As `numpy.savetxt` writes.
_TRUTH = {"true": "1", "false": "0"}
# Labels beside which "NA" can only mean "not available".
_NUMBER_OR_YES_NO = re.compile(r"[-+−]?[0-9.,]+|yes|no|y|n|t|f")
_MAX_REMEMBERED = 10_000  # Spellings: several for each label of the largest model.
_MANY_NEW = 150  # So many rows repeat about 11 of 1,000 equally common labels.
_MAX_NOTED = 8


def label_key(label: Any) -> str | None:
    """The key that a label's spellings share, such as "Spam " and "spam", or None if it is blank.

    1 and "1.0" share one too. "NA" gives None, since only `Labels` knows whether it names a class.
    """
    return _key_of_text(as_text(label) or "")


@lru_cache(maxsize=_MAX_REMEMBERED)
def _key_of_text(text: str) -> str | None:
    if (text := fold(text)) in MISSING:
        return None
    number = text.replace("−", "-")
    if _SCIENTIFIC.fullmatch(number) and (value := Decimal(number)) == int(value):
        return str(int(value))
    if whole := _WHOLE.fullmatch(number):
        digits = (whole[1] or whole[2]).removeprefix("+")
        return "0" if digits == "-0" else digits
    # A full stop after a word is punctuation, as in ">50K." in the Adult data set.
    return _TRUTH.get(text) or (text[:-1] if text[-1] == "." and text[-2:-1].isalpha() else text)


class Labels:
    """A label encoder that grows with the stream.

    Codes count from 0 in order of first mention. A name keeps its first spelling.

    "NA" may be a class, such as North America, or a gap. It is blank among numbers, and is refused
    among words, whichever comes first, until `settle_na` or an option that names it tells which.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.taker = "this learner"  # What sets the limit.
        self.names: list[Any] = []
        self.unseen: set[int] = set()  # Named by an option, and by no row so far.
        self.na: str | None = None  # What `settle_na` was told.
        self._codes: dict[str | None, int] = {}  # By `_name_key`.
        self._is_closed = False
        self._removed: set[str | None] = set()  # By `_name_key`.
        self._word: Any = None  # The first name that makes "NA" ambiguous.
        self._unsettled: str | None = None  # Such a spelling, if one has been read as blank.
        self._remembered: dict[Any, int] = {}  # By the label as a row gave it.
        self._spellings: dict[int, list[str]] = {}  # By code, since this object was made.

    def settle_na(self, meaning: str | None) -> None:
        """Say whether "NA" is a "label" or "blank". None changes nothing."""
        if meaning in (None, self.na):
            return
        if meaning not in ("label", "blank"):
            raise InputError(f"NA can mean 'label' or 'blank', not {meaning!r}")
        if meaning == "blank" and "na" in self._codes:
            name = self.names[self._codes["na"]]
            raise InputError(f"{name!r} cannot be blank: it is one of this model's labels")
        self.na, self._unsettled, self._remembered = meaning, None, {}

    def reserve(self, label: Any) -> int:
        """The code of a label that an option names. The rows' own spelling will replace it."""
        key = _name_key(label)
        if key is None:
            raise InputError(f"{label!r} cannot name a label: it stands for an empty one")
        if key not in self._codes:
            self._check_room([label])
            if self._unsettled and fold(self._unsettled) == key:
                self._unsettled = None
            _check_settled(self._unsettled, _first_word([label]))
            self._codes[key] = len(self.names)
            self.unseen.add(len(self.names))
            self.names.append(_tidy(label))
            self._word = self._word or _first_word([label])
            self._remembered = {} if key in MISSING else self._remembered
        return self._codes[key]

    def close(self, removed: Iterable[Any]) -> None:
        """Have `check_declared` refuse new labels, and those that were `removed` from the list."""
        self._is_closed, self._removed = True, set(map(_name_key, removed))

    def is_declared(self, label: Any) -> bool:
        """Whether a label may be given. A blank always may."""
        if not self._is_closed:
            return True
        key = self._key(label)
        return key is None or (key in self._codes and key not in self._removed)

    def check_declared(self, label: Any) -> None:
        """Refuse a label that a closed list lacks, naming the nearest that it has."""
        if not self.is_declared(label):
            keys = [key for key in self._codes if key and key not in self._removed]
            (key,) = get_close_matches(self._key(label) or "", keys, n=1, cutoff=0)
            nearest = self.names[self._codes[key]]
            raise InputError(
                f"{_shown(_tidy(label))} is not a declared label. The nearest is "
                f"{_shown(nearest)}. To add a label, give the whole list to `demur set --labels` "
                "(in Python, model.set(labels=...))"
            )

    def find(self, label: Any) -> int | None:
        """A known label's code, NO_LABEL if it is blank, or None if it is new. Changes nothing."""
        try:
            return self._remembered[label]
        except KeyError:
            key = self._key(label)
        except TypeError:
            raise InputError(f"a label must be a single value, not {label!r}") from None
        if key is not None:
            return self._codes.get(key)
        _check_settled(self._first_unsettled([label]), self._word)
        return NO_LABEL

    def code(self, label: Any) -> int:
        """The code of a row's label, or NO_LABEL if it is blank. A new label is added."""
        try:
            return self._remembered[label]
        except (KeyError, TypeError):
            found = self.find(label)
        code = self.reserve(label) if found is None else found
        if code in self.unseen:
            self.unseen.remove(code)
            self.names[code] = _tidy(label)
        self._unsettled = self._unsettled or self._first_unsettled([label])
        if code != NO_LABEL or (isinstance(label, str) and label.strip()):
            spellings, text = self._spellings.setdefault(code, []), str(as_text(label))
            if len(spellings) <= _MAX_NOTED and text not in spellings:
                spellings.append(text)
        if len(self._remembered) < _MAX_REMEMBERED:
            self._remembered[label] = code
        return code

    def codes(self, labels: pa.Array) -> NDArray[np.int16]:
        """The code of each label in a column. If it is refused, none of its labels is added."""
        encoded = as_column(labels).dictionary_encode(null_encoding="encode")
        distinct = encoded.dictionary.to_pylist()
        for label in distinct:
            self.check_declared(label)
        fresh = [label for label in distinct if label not in self._remembered]
        new: dict[str, Any] = {}
        for label in fresh:
            if (key := self._key(label)) is not None and key not in self._codes:
                new.setdefault(key, label)
                if len(self.names) + len(new) > self.limit:
                    self._check_room(list(new.values()))
        if len(new) >= max(_MANY_NEW, 0.99 * (len(encoded) - as_column(labels).null_count)):
            shown = ", ".join(map(_shown, list(new.values())[:3]))
            raise InputError(
                f"the labels look like ids: {len(new):,} are new, such as {shown}, and next to "
                "none comes twice. Is this the right label column? If so, name them with --labels"
            )
        _check_settled(
            self._unsettled or self._first_unsettled(fresh), self._word or _first_word(new.values())
        )
        codes = np.array([self.code(label) for label in distinct], np.int16)
        return codes.take(encoded.indices.to_numpy())

    def seen(self) -> list[Any]:
        """The names that some row has had."""
        return [name for code, name in enumerate(self.names) if code not in self.unseen]

    def notes(self) -> list[str]:
        """Sentences on the spellings that rows have had, and that were merged or read as blank."""
        merged = []
        for code, spellings in sorted(self._spellings.items()):
            if code != NO_LABEL:
                name = str(as_text(self.names[code]))
                own = [] if name in map(str.strip, spellings) else [name]
                if len(own + spellings) > 1:
                    merged.append(" = ".join(map(_shown, own + spellings)))
        notes = [f"Spellings read as one label: {first_few(merged)}."] if merged else []
        if blanks := self._spellings.get(NO_LABEL):
            notes.append(f"Labels read as blank: {first_few([*map(_shown, blanks)])}.")
        return notes

    def snapshot(self) -> dict[str, Any]:
        """Everything that `restore` needs, as plain JSON values."""
        names = [n if isinstance(n, str | int | float) else as_text(n) for n in self.names]
        na = {"na": self.na, "unsettled": self._unsettled}
        return {"names": names, "unseen": sorted(self.unseen)} | {k: v for k, v in na.items() if v}

    def restore(self, snapshot: dict[str, Any]) -> None:
        """Continue from a snapshot."""
        self.names, self.unseen = list(snapshot["names"]), set(snapshot["unseen"])
        self.na, self._unsettled = snapshot.get("na"), snapshot.get("unsettled")
        self._codes = {_name_key(name): code for code, name in enumerate(self.names)}
        self._word, self._remembered, self._spellings = _first_word(self.names), {}, {}

    def _key(self, label: Any) -> str | None:
        """`label_key`, but for the spellings of a gap that name a class here."""
        key = _name_key(label)
        if key in MISSING and key not in self._codes:
            return key if self.na == "label" and _is_ambiguous(label) else None
        return key

    def _first_unsettled(self, labels: Iterable[Any]) -> str | None:
        unsettled = (a.strip() for a in labels if _is_ambiguous(a) and self._key(a) is None)
        return None if self.na else next(unsettled, None)

    def _check_room(self, new: list[Any]) -> None:
        if len(self.names) + len(new) > self.limit:
            *known, last = self.names + new
            listed = ", ".join(_shown(name) for name in known[:5])
            if len(known) > 5:
                listed += " and more"
            hint = "Is this the right label column?"
            if self.unseen:
                hint = "Check the label column, and the labels that options name"
            raise InputError(
                f"{_shown(last)} is one label too many: {self.taker} takes {self.limit} "
                f"and already has {listed}. {hint}"
            )


def _name_key(label: Any) -> str | None:
    """The key of a label that is known to name a class, as a word such as "NA" or "null" may."""
    key = label_key(label)
    return fold(label) if key is None and isinstance(label, str) and fold(label).isalpha() else key


def _is_ambiguous(label: Any) -> bool:
    """Whether a spelling of a gap is also a name. Only programs write "nan", "NaN" and "NaT"."""
    return (
        isinstance(label, str)
        and fold(label) in ("na", "nan", "nat")
        and label.strip() not in ("nan", "NaN", "NaT")
    )


def _first_word(labels: Iterable[Any]) -> Any:
    words = (a for a in labels if not _NUMBER_OR_YES_NO.fullmatch(_name_key(a) or ""))
    return next(words, None)


def _check_settled(spelling: str | None, word: Any) -> None:
    if spelling and word:
        raise InputError(
            f"among labels such as {_shown(word)}, {spelling!r} could be a label or a blank. Say "
            "which with --na label or --na blank (in Python, model.labels.settle_na('label') or "
            "'blank')"
        )


def _tidy(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label.strip() if isinstance(label, str) else label


def _shown(label: Any) -> str:
    return repr(label[:40] if isinstance(label, str) else label)
