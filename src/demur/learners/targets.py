"""The options that say what a gated learner aims at, checked: targets, costs and a budget."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from numbers import Real
from typing import Any, NamedTuple

from demur.errors import InputError
from demur.features.labels import label_key
from demur.policy.budget import Cap

Rates = Mapping[Any, float] | Iterable[Sequence[Any]]

DEFAULT_ERROR = 0.05
DEFAULT_AUDIT = 0.05
DEFAULT_MISS = 0.25
MOST_PROTECTED_LABELS = 10  # With more, most labels are too rare for a rate to be measured.

_PERIODS = {"hour": 3600.0, "day": 86400.0, "week": 7 * 86400.0}
_MOST_COST = 1e9


class Targets(NamedTuple):
    """Limits on error rates. The keys are label codes."""

    error: float | None  # None where a budget has replaced the default.
    error_by_label: dict[int, float]
    miss: dict[int, float]
    label_noise: float


class Limits(NamedTuple):
    """The targets that options set. The keys are labels as the options spell them."""

    error: float | None
    error_by_label: dict[Any, float]
    miss: dict[Any, float]
    other_miss: float | None  # The limit on misses of each other label,
    most_labels: int  # unless more labels than this recur before the first answer.


def limits(options: Mapping[str, Any]) -> Limits:
    automatic, budget = options["max_miss"] == "auto", options.get("review_budget")
    errors = rates("max_error", options["max_error"])
    misses = rates("max_miss", None if automatic else options["max_miss"])
    error, other = errors.pop(None, None if budget else DEFAULT_ERROR), misses.pop(None, None)
    if _has_default_miss(options):
        other = DEFAULT_MISS
    return Limits(error, errors, misses, other, MOST_PROTECTED_LABELS if automatic else 2**63 - 1)


def _has_default_miss(options: Mapping[str, Any]) -> bool:
    replaced = options.get("review_budget") or options["label_noise"]
    return options["max_miss"] == "auto" and not replaced and options["feedback"] != "answered"


def keeping_default_miss(options: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """What to add to a change of settings so that the default limit on misses does not lapse.

    It becomes explicit. Label noise cannot go with it, so then it is lifted explicitly.
    """
    after = {**options, **changes}
    if "max_miss" in changes or not _has_default_miss(options) or _has_default_miss(after):
        return {}
    return {"max_miss": None if after["label_noise"] else DEFAULT_MISS}


def observed_rate(rate: float, noise: float) -> float:
    """What an error rate against the true labels comes to against labels flipped at `noise`."""
    return noise + (1 - 2 * noise) * rate


def as_json(name: str, value: Any) -> Any:
    """A mapping from labels as a list of pairs. A single value stays as it is."""
    if value is None or isinstance(value, Real | str):
        return value
    try:
        pairs = [[label, number] for label, number in dict(value).items()]
    except (TypeError, ValueError):
        raise InputError(f"{name} must map labels to numbers, not {value!r}") from None
    for (one, _), (other, _) in combinations(pairs, 2):
        if label_key(one) == label_key(other):
            raise InputError(f"{name} is given twice for one label: {one!r} and {other!r}")
    return pairs


def rates(name: str, value: Any) -> dict[Any, float]:
    """From what `as_json` gave. The key None stands for a rate without a label."""
    pairs = value if isinstance(value, list) else [] if value is None else [(None, value)]
    for _, rate in pairs:
        if not (isinstance(rate, Real) and 0 < float(rate) < 0.5):
            raise InputError(f"{name} must be above 0 and below 0.5 (0.05 means 5%), not {rate!r}")
    return {label: float(rate) for label, rate in pairs}


def costs(value: Any) -> dict[Any, float]:
    if value is not None and not isinstance(value, list):
        raise InputError(f"cost must map labels to numbers, not {value!r}")
    for label, cost in value or ():
        if label is None:
            raise InputError("each cost must be that of a label")
        if not (isinstance(cost, Real) and 1 / _MOST_COST <= float(cost) <= _MOST_COST):
            raise InputError(f"the cost of {label!r} must be from 1e-9 to 1e9, not {cost!r}")
    return {label: float(cost) for label, cost in value or ()}


def review_budget(value: Any) -> tuple[str | None, Cap | None]:
    """The option in one spelling, and what it means."""
    if value is None:
        return None, None
    text = "".join(value.lower().split()) if isinstance(value, str) else ""
    if found := re.fullmatch(rf"([0-9]{{1,12}})/({'|'.join(_PERIODS)})", text):
        if int(found[1]):
            return f"{int(found[1])}/{found[2]}", Cap(int(found[1]), _PERIODS[found[2]])
        raise InputError(f"review_budget must allow at least one review, not {value!r}")
    percent = float(text[:-1]) if re.fullmatch(r"[0-9]*\.?[0-9]+%", text) else math.nan
    if 0 < percent <= 100:
        return f"{percent:.12f}".rstrip("0").rstrip(".") + "%", Cap(percent / 100)
    raise InputError(
        "review_budget takes a number of reviews an hour, day or week, as in 150/day, "
        f"or a share of the rows above 0% and up to 100%, as in 2%, not {value!r}"
    )
