"""The overview's form that changes a target."""

from typing import Any

from starlette.responses import Response

from demur.errors import InputError
from demur.features.labels import label_key
from demur.learners.targets import DEFAULT_ERROR, limits
from demur.monitoring.targets import limits_misses
from demur.runtime.reader import RecordReader
from demur.runtime.runtime import Runtime
from demur.service.endpoints import Call
from demur.service.limits import Refusal
from demur.service.pages.cells import short
from demur.service.pages.rendering import Page, go_to, label_names


async def change(call: Call) -> Response:
    """Change one target, and confirm what applies afterwards."""
    target, value = call.form.get("target", ""), call.form.get("value", "").strip()

    def work(runtime: Runtime) -> str:
        if target not in choices(runtime.reader()):
            raise InputError(f"this state has no target {target!r}")
        done = runtime.set(_setting(runtime.learner.options, target, value), "the overview")
        return _confirmation(runtime.reader(), target, bool(done))

    return go_to("./", await call.service.writer.run(work))


def choices(reader: RecordReader) -> dict[str, tuple[str, str]]:
    """By its name in the form, each target's title and the limit that applies now."""
    if "max_miss" not in (options := reader.options):
        return {}
    held, labels = limits(options), label_names(reader)
    other_miss = held.other_miss
    if len(labels) > held.most_labels:
        other_miss = other_miss if limits_misses(reader.summaries()) else None
    found: dict[str, tuple[str, Any]] = {
        "max_error": ("Error among answers", held.error),
        "max_miss": ("Misses of every label", other_miss),
        "review_budget": ("Review budget", options["review_budget"]),
    }
    for option, title, rates, default in (
        ("max_error", "Error among answers of", held.error_by_label, None),
        ("max_miss", "Misses of", held.miss, other_miss),
    ):
        own = {label_key(label): rate for label, rate in rates.items()}
        for label in labels:
            found[f"{option}={label}"] = (
                f"{title} {short(label)}",
                own.get(label_key(label), default),
            )
    return {
        name: (title, f"{100 * value:.6g}%" if isinstance(value, float) else value or "none")
        for name, (title, value) in found.items()
    }


def _confirmation(reader: RecordReader, target: str, has_changed: bool) -> str:
    (title, limit), budget = choices(reader)[target], reader.options["review_budget"]
    text = f"{title}: {'no limit' if limit == 'none' else f'at most {limit}'}"
    text += ", from the next row on." if has_changed else ", as before."
    if budget and target == "review_budget":
        return f"{text} It overrules any target."
    if budget and limit != "none":
        return f"{text} The review budget of {budget} overrules it, so it may not be met."
    return text


def _setting(options: dict[str, Any], target: str, value: str) -> dict[str, Any]:
    """The option with one of its targets changed, and the others as they were."""
    option, _, label = target.partition("=")
    if not value:
        raise Refusal(422, "give the new limit, or the word none to lift it")
    if option == "review_budget":
        return {option: None if value.lower() == "none" else value}
    rate, old = None if value.lower() == "none" else _rate(value), options[option]
    if rate is None and target == "max_error" and not options["review_budget"]:
        raise Refusal(
            422, f"only a review budget can replace this limit, by default {DEFAULT_ERROR:.0%}"
        )
    if old == "auto":
        old = limits(options).other_miss
    pairs = old if isinstance(old, list) else [(None, old)]
    rates = {name: r for name, r in pairs if label_key(name) != label_key(label)}
    rates = {name: r for name, r in (rates | {label or None: rate}).items() if r is not None}
    return {option: rates if rates.keys() - {None} else rates.get(None)}


def _rate(text: str) -> float:
    """A bare number could be a share or a percentage, and the two differ a hundredfold."""
    try:
        if text.endswith("%"):
            rate = float(text[:-1].strip().replace(",", ".") + "e-2")
            if 0 < rate < 0.5:
                return rate
    except ValueError:
        pass
    raise Refusal(422, f"a limit is a percentage above 0% and below 50%, such as 2%, not {text!r}")


ENDPOINTS = [Page("POST", "/target", change)]
