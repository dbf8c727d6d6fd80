"""The service's figures, for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from demur.core.decisions import REASONS, Outcome
from demur.features.serialization import label_text
from demur.store.state import State

if TYPE_CHECKING:
    from demur.service.parts import Service

MEDIA_TYPE = "text/plain; version=0.0.4"


async def exposition(service: "Service") -> bytes:
    families = await service.view(lambda state: list(_of_record(service, state)))
    families += [*_of_service(service), *ProcessCollector(registry=None).collect()]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _of_record(service: "Service", state: State) -> Iterator[Metric]:
    figures, header = service.totals.figures(state), state.record.header
    decided = dict.fromkeys(REASONS[1:], 0) | figures["abstentions"]
    decided["answered"] = figures["answered"]
    outcomes = {outcome.value: header.outcomes.get(outcome, 0) for outcome in Outcome}
    yield _counter(
        "decisions", "Rows answered, or left for review for a reason.", "result", decided
    )
    yield _counter("labels", "Labels given after their row.", "outcome", outcomes)
    yield _gauge("queue_length", "Rows that wait for a person.", "", {(): len(service.queue)})
    age = {(): service.queue.age() or 0}
    yield _gauge("queue_age_seconds", "How long the oldest of them has waited.", "", age)
    yield _gauge("unchecked_answers", "Answers without a label.", "", {(): figures["unverified"]})
    targets = {(x["kind"], label_text(x["label"]) or ""): x for x in figures["targets"]}
    limits = {name: target["target"] for name, target in targets.items()}
    rates = {name: x["measured"]["rate"] for name, x in targets.items() if x["measured"]}
    missed = {name: int(target["verdict"] == "missed") for name, target in targets.items()}
    yield _gauge("target_limit", "The rate that each target allows.", "kind label", limits)
    yield _gauge("target_rate", "The rate measured since it was set.", "kind label", rates)
    yield _gauge("target_missed", "1 if its verdict is that it was missed.", "kind label", missed)


def _of_service(service: "Service") -> Iterator[Metric]:
    load, alerts = service.load, Counter(alert["kind"] for alert in service.alerts.found or ())
    yield _gauge("alerts", "The alerts of demur check.", "kind", alerts)
    yield _counter("requests", "Requests answered.", "path status", load.answered)
    yield _gauge("waiting_requests", "Requests in hand.", "", {(): load.waiting - 1})
    writable = {(): int(service.writer.failure is None)}
    yield _gauge("writable", "0 while the state cannot be written.", "", writable)


def _counter(name: str, meaning: str, labels: str, values: dict[Any, Any]) -> Metric:
    return _filled(CounterMetricFamily(f"demur_{name}", meaning, labels=labels.split()), values)


def _gauge(name: str, meaning: str, labels: str, values: dict[Any, Any]) -> Metric:
    return _filled(GaugeMetricFamily(f"demur_{name}", meaning, labels=labels.split()), values)


def _filled(family: Any, values: dict[Any, Any]) -> Metric:
    for labels, value in values.items():
        family.add_metric(list(map(str, labels)) if type(labels) is tuple else [labels], value)
    return family
