"""The targets and the review budget that a learner's options stand for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from demur.learners.checks import BUDGET_PERIODS
from demur.learners.config import DEFAULT_ERROR
from demur.policy.budget import Cap

DEFAULT_MISS = 0.25
MOST_PROTECTED_LABELS = 10  # With more, most labels are too rare for a rate to be measured.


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
    """The targets that these options set, with the defaults filled in."""
    automatic, budget = options["max_miss"] == "auto", options.get("review_budget")
    errors = by_label(options["max_error"])
    misses = by_label(None if automatic else options["max_miss"])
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
    """What an error rate against the true labels comes to against labels wrong at `noise`.

    That is exact for two labels. With more it is a lower bound, and so a safe target: a wrong label
    then agrees with a wrong answer at most as often.
    """
    return noise + (1 - 2 * noise) * rate


def by_label(value: Any) -> dict[Any, float]:
    """A checked option of rates or costs as a dict. The key None holds a number without a label."""
    pairs = value if isinstance(value, list) else [] if value is None else [(None, value)]
    return {label: float(number) for label, number in pairs}


def review_cap(budget: str | None) -> Cap | None:
    """The cap that a checked `review_budget` option stands for."""
    if budget is None:
        return None
    if budget.endswith("%"):
        return Cap(float(budget[:-1]) / 100)
    reviews, period = budget.split("/")
    return Cap(int(reviews), BUDGET_PERIODS[period])
