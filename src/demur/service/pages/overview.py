"""The overview page: how the service is doing, and the form that changes a target."""

from pathlib import Path
from typing import Any

from starlette.responses import Response

from demur.errors import InputError
from demur.features.labels import label_key
from demur.learners.targets import DEFAULT_ERROR, limits
from demur.monitoring import advice, notes, wording
from demur.monitoring.follower import Follower
from demur.monitoring.state import StateReader
from demur.report.page import shared_context
from demur.runtime.reader import RecordReader
from demur.runtime.runtime import Runtime
from demur.service.endpoints import Call
from demur.service.limits import Refusal
from demur.service.pages.rendering import Page, go_to, label_names, page


async def show(call: Call) -> Response:
    """Show the overview, or send a reviewer on to the review page."""
    if not call.caller.is_admin:
        return go_to("review")
    service, changed = call.service, call.query("changed", bool, None)
    alerts, figures = await service.alerts.current(), await service.monitor.view(_figures)

    def work(reader: RecordReader) -> Response:
        return page(
            call,
            "overview",
            **figures,
            name=Path(service.path).name,
            alerts=alerts,
            changed=changed,
            waiting=len(service.queue),
            age=service.queue.age(),
            key_column=reader.header.key_column,
            unknown=service.writer.runtime.unknown_columns,
            failure=service.writer.failure,
            targets=_choices(reader) if "max_miss" in reader.options else [],
        )

    return await service.view(work)


async def change(call: Call) -> Response:
    """Change one target, as the overview's form asks."""
    form = call.form

    def work(runtime: Runtime) -> bool:
        if "max_miss" not in (options := runtime.learner.options):
            raise InputError(f"the {runtime.learner.name} learner holds no target")
        target, value = form.get("target", ""), form.get("value", "").strip()
        return bool(runtime.set(_setting(options, target, value), "the overview"))

    return go_to("./", changed=int(await call.service.writer.run(work)))


def _figures(follower: Follower, reader: StateReader) -> dict[str, Any]:
    summary, labels = follower.aggregate.summary(reader.models), follower.state.labels
    remarks = notes.on_summary(summary, labels) + advice.on_summary(summary, labels)
    return shared_context(summary, follower.histograms) | {"advice": remarks}


def _choices(reader: RecordReader) -> list[tuple[str, str, str]]:
    """Each target that can be set: its name in the form, what it limits, and its value now."""
    options = reader.options
    held, labels = limits(options), label_names(reader)
    found: list[tuple[str, str, Any]] = [
        ("max_error", "Error among answers", held.error),
        ("max_miss", "Misses of every label", held.other_miss),
        ("review_budget", "Review budget", options["review_budget"]),
    ]
    for option, title, rates in (
        ("max_error", "Error among answers of", held.error_by_label),
        ("max_miss", "Misses of", held.miss),
    ):
        own = {label_key(label): rate for label, rate in rates.items()}
        found += [
            (f"{option}={label}", f"{title} {wording.short(label)}", own.get(label_key(label)))
            for label in labels
        ]
    return [
        (name, title, f"{100 * value:.6g}%" if isinstance(value, float) else value or "none")
        for name, title, value in found
    ]


def _setting(options: dict[str, Any], target: str, value: str) -> dict[str, Any]:
    """The option with one of its targets changed, and the others as they were."""
    option, _, label = target.partition("=")
    if not value:
        raise Refusal(422, "give the new limit, or the word none to lift it")
    if option == "review_budget":
        return {option: None if value.lower() == "none" else value}
    if option not in ("max_error", "max_miss"):
        raise Refusal(422, f"there is no target {target!r}")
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


ENDPOINTS = [Page("GET", "/", show, "reviewer"), Page("POST", "/target", change)]
