"""Checks of single options. Each takes a name and a value, and gives the value as JSON."""

import math
import re
from collections.abc import Iterable
from itertools import combinations
from numbers import Integral, Real
from typing import Any

from demur.errors import InputError, whole_number
from demur.learners.fields import Check

BUDGET_PERIODS = {"hour": 3600.0, "day": 86400.0, "week": 7 * 86400.0}
_MOST_COST = 1e9


def optional(check: Check) -> Check:
    """A check that also accepts None."""
    return lambda name, value: None if value is None else check(name, value)


def one_of(*choices: str) -> Check:
    """A check for one of some words."""

    def check(name: str, value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            listed = f"{', '.join(choices[:-1])} or {choices[-1]}"
            raise InputError(f"{name} must be {listed}, not {value!r}")
        return value

    return check


def whole(least: int, most: float = math.inf) -> Check:
    """A check for a whole number within these bounds."""
    return lambda name, value: whole_number(name, value, least, most)


def as_float(name: str, value: Any) -> Any:
    """Convert any kind of number, for an option whose range its algorithm checks."""
    return float(value) if isinstance(value, Real) else value


def as_int(name: str, value: Any) -> Any:
    """Convert any kind of integer, for an option whose range its algorithm checks."""
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def as_bool(name: str, value: Any) -> bool:
    """Take any value by its truth."""
    return bool(value)


def boolean(name: str, value: Any) -> bool:
    """Accept only True and False."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return value


def label_list(name: str, value: Any) -> list[Any]:
    """Accept any collection of labels."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise InputError(f"{name} must be a list of names, not {value!r}")
    return list(value)


def labels_or_auto(name: str, value: Any) -> list[Any] | str | None:
    """Accept "auto", one label or a collection of them. An empty one becomes None."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value if value == "auto" else [value]
    return list(value) or None


def descriptions(name: str, value: Any) -> list[list[Any]]:
    """Accept a mapping from labels to texts, which becomes a list of pairs."""
    pairs = _label_pairs(name, value)
    for label, text in pairs:
        if not isinstance(text, str):
            raise InputError(f"the description of {label!r} must be text, not {text!r}")
    return pairs


def column_list(name: str, value: Any) -> list[str] | None:
    """Accept one column's name or a collection of them. An empty one becomes None."""
    return [value] if isinstance(value, str) else list(value or ()) or None


def column_mapping(name: str, value: Any) -> dict[str, Any] | None:
    """Accept a mapping from columns. An empty one becomes None."""
    try:
        return dict(value or {}) or None
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a mapping from columns, not {value!r}") from None


def rates(name: str, value: Any) -> Any:
    """Accept an error rate, or a mapping from labels to rates, which becomes a list of pairs."""
    if not isinstance(value, Real | str):
        value = _label_pairs(name, value)
    for _, rate in value if isinstance(value, list) else [(None, value)]:
        if not (isinstance(rate, Real) and 0 < float(rate) < 0.5):
            raise InputError(f"{name} must be above 0 and below 0.5 (0.05 means 5%), not {rate!r}")
    return value


def rates_or_auto(name: str, value: Any) -> Any:
    """Accept what `rates` does, and the word auto."""
    return value if isinstance(value, str) and value == "auto" else rates(name, value)


def costs(name: str, value: Any) -> list[list[Any]]:
    """Accept a mapping from labels to costs, which becomes a list of pairs."""
    pairs = _label_pairs(name, value)
    for label, cost in pairs:
        if label is None:
            raise InputError("each cost must be that of a label")
        if not (isinstance(cost, Real) and 1 / _MOST_COST <= float(cost) <= _MOST_COST):
            raise InputError(f"the cost of {label!r} must be from 1e-9 to 1e9, not {cost!r}")
    return pairs


def label_noise(name: str, value: Any) -> Any:
    """Accept a rate of flipped labels at which they still carry information."""
    if not (isinstance(value, Real) and 0 <= float(value) < 0.5):
        raise InputError(f"{name} must be at least 0 and below 0.5, not {value!r}")
    return value


def audit_rate(name: str, value: Any) -> Any:
    """Accept a share of the answers that is above zero."""
    if not (isinstance(value, Real) and 0 < float(value) <= 1):
        raise InputError(
            f"{name} must be above 0 and at most 1, not {value!r}: "
            "without audits, nothing measures the answers"
        )
    return value


def review_budget(name: str, value: Any) -> str:
    """Accept a budget such as "150/day" or "2%", and give it in one spelling."""
    text = "".join(value.lower().split()) if isinstance(value, str) else ""
    if found := re.fullmatch(rf"([0-9]{{1,12}})/({'|'.join(BUDGET_PERIODS)})", text):
        if int(found[1]):
            return f"{int(found[1])}/{found[2]}"
        raise InputError(f"{name} must allow at least one review, not {value!r}")
    percent = float(text[:-1]) if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) else math.nan
    if 0 < percent <= 100:
        return f"{percent:.12f}".rstrip("0").rstrip(".") + "%"
    raise InputError(
        f"{name} takes a number of reviews an hour, day or week, as in 150/day, "
        f"or a share of the rows above 0% and up to 100%, as in 2%, not {value!r}"
    )


def named_or_finite_class(name: str, value: Any) -> str | list[list[Any]]:
    """Accept a hypothesis class's name, or a table of each hypothesis's label for each point."""
    import numpy as np

    if isinstance(value, str):
        return value
    table = np.array(value, object)
    if table.ndim != 2 or not table.size:
        raise InputError("a finite class is a list of hypotheses, each an equally long list")
    return [[np.asarray(label).tolist() for label in row] for row in table]


def _label_pairs(name: str, value: Any) -> list[list[Any]]:
    """A mapping from labels as a list of pairs, since the keys of JSON can only be text."""
    from demur.features.labels import label_key

    try:
        pairs = [[label, number] for label, number in dict(value).items()]
    except (TypeError, ValueError):
        raise InputError(f"{name} must map labels to numbers, not {value!r}") from None
    for (one, _), (other, _) in combinations(pairs, 2):
        if label_key(one) == label_key(other):
            raise InputError(f"{name} is given twice for one label: {one!r} and {other!r}")
    return pairs
