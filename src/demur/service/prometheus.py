"""The service's figures, for Prometheus."""

from collections import Counter
from collections.abc import Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, get_args

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from demur.core.decisions import REASONS, Outcome
from demur.features.serialization import label_text
from demur.monitoring.follower import Follower
from demur.monitoring.state import StateReader
from demur.monitoring.summaries import AlertKind
from demur.runtime.reader import RecordReader

if TYPE_CHECKING:
    from demur.service.parts import Service

MEDIA_TYPE = "text/plain; version=0.0.4"


async def exposition(service: "Service") -> bytes:
    """All metrics, in the text format of Prometheus."""
    families = await service.monitor.view(lambda *views: list(_of_decisions(*views)))
    families += await service.view(lambda reader: list(_of_labels_and_queue(service, reader)))
    families += [*_of_service(service), *ProcessCollector(registry=None).collect()]
    return generate_latest(SimpleNamespace(collect=lambda: families))


def _of_labels_and_queue(service: "Service", reader: RecordReader) -> Iterator[Metric]:
    counts = reader.header.outcomes
    outcomes = {outcome.value: counts.get(outcome, 0) for outcome in Outcome}
    yield _counter("labels", "Labels given after their row.", "outcome", outcomes)
    yield _gauge("queue_length", "Rows that wait for a person.", "", {(): len(service.queue)})
    age = {(): service.queue.age() or 0}
    yield _gauge("queue_age_seconds", "How long the oldest of them has waited.", "", age)


def _of_decisions(follower: Follower, reader: StateReader) -> Iterator[Metric]:
    summary, counts = follower.aggregate.summary(reader.models), reader.decision_counts()
    decided = {reason or "answered": counts.get(reason, 0) for reason in REASONS}
    yield _counter(
        "decisions", "Rows answered, or left for review for a reason.", "result", decided
    )
    yield _gauge("unchecked_answers", "Answers without a label.", "", {(): summary.unverified})
    targets = {(x.kind, label_text(x.label) or ""): x for x in summary.targets}
    limits = {name: target.target for name, target in targets.items()}
    rates = {name: x.measured.rate for name, x in targets.items() if x.measured}
    missed = {name: int(target.status == "missed") for name, target in targets.items()}
    yield _gauge("target_limit", "The rate that each target allows.", "kind label", limits)
    yield _gauge("target_rate", "The rate measured since it was set.", "kind label", rates)
    yield _gauge("target_missed", "1 if it was missed.", "kind label", missed)


def _of_service(service: "Service") -> Iterator[Metric]:
    load, found = service.load, Counter(alert.kind for alert in service.alerts.found or ())
    alerts = {kind: found[kind] for kind in get_args(AlertKind)}
    yield _gauge("alerts", "The alerts of demur check.", "kind", alerts)
    yield _counter("requests", "Requests answered.", "path status", load.answered)
    yield _gauge("waiting_requests", "Requests in hand.", "", {(): load.waiting.total() - 1})
    writable = {(): int(service.writer.failure is None)}
    yield _gauge("writable", "0 while the state cannot be written.", "", writable)
    yield _gauge("leader", "0 for a standby.", "", {(): int(service.writer.is_leading)})


def _counter(name: str, meaning: str, labels: str, values: dict[Any, Any]) -> Metric:
    return _filled(CounterMetricFamily(f"demur_{name}", meaning, labels=labels.split()), values)


def _gauge(name: str, meaning: str, labels: str, values: dict[Any, Any]) -> Metric:
    return _filled(GaugeMetricFamily(f"demur_{name}", meaning, labels=labels.split()), values)


def _filled(family: Any, values: dict[Any, Any]) -> Metric:
    for labels, value in values.items():
        family.add_metric(list(map(str, labels)) if type(labels) is tuple else [labels], value)
    return family
