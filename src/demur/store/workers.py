"""Keys' models that stay on their workers from one batch to the next.

For each, the model as it was sent and its turns since are kept here. A worker that turns out not to
have the model, because it died, is sent them all again.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from demur.store.streams import MAX_OPEN, Packed, Stream, Streams, summary_of
from demur.store.waiting import Held

if TYPE_CHECKING:
    from demur.learners.base import Learner
    from demur.store.turns import Turn

Lane = Callable[[Callable[[], Any]], Future[Any]]
"""Runs a task, if it can on the same worker as its last."""

_KEPT_BYTES = 128 << 20  # Of turns. Past it the models are fetched, so that those can go.
_KEY_COST = 1000  # A turn's fixed cost, in rows.
_RUNS = 4  # Whose models a worker keeps. A run that is killed cannot say that it has ended.

Step = tuple[list[Held], "Turn"]

_ON_WORKER: dict[str, dict[str, tuple[int, "Learner | Packed"]]] = {}


class Visit(NamedTuple):
    key: str
    model: Packed | None
    """None if the worker should have it, after `done` turns."""
    done: int
    steps: list[Step]


class Task(NamedTuple):
    run_name: str
    learner: type["Learner"]
    options: dict[str, Any]
    na: str | None
    visits: list[Visit]
    fetches: bool

    def run(self) -> list[Any]:
        """For each visit, the model or else its last turn's result. None if it lacks the model."""
        kept = _ON_WORKER[self.run_name] = _ON_WORKER.pop(self.run_name, {})
        for name in list(_ON_WORKER)[:-_RUNS]:
            _ON_WORKER.pop(name, None)
        return [self._visit(visit, kept) for visit in self.visits]

    def _visit(self, visit: Visit, kept: dict[str, Any]) -> Any:
        done, model = kept.pop(visit.key, (None, None))
        if visit.model is None and done != visit.done:
            return None
        learner, result = visit.model or model, None
        if isinstance(learner, Packed):
            if not visit.steps:
                return learner
            learner = learner.fill(self.learner.from_options(self.options), self.na)
        for held, turn in visit.steps:
            learner.admit(held)
            result = turn.run(learner)
        if self.fetches:
            return Packed.of(learner)
        summary, is_full = summary_of(learner), len(kept) >= MAX_OPEN
        kept[visit.key] = visit.done + len(visit.steps), Packed.of(learner) if is_full else learner
        return summary, result


@dataclass
class _Away:
    lane: int
    sent: Packed
    steps: list[Step] = field(default_factory=list)


class Workers:
    def __init__(self, lanes: Sequence[Lane], streams: Streams) -> None:
        self._lanes, self._streams, self._name = lanes, streams, secrets.token_hex(8)
        self._away: dict[str, _Away] = {}
        self._work, self._bytes = [0] * len(lanes), 0

    def run(self, turns: Iterable["Turn"]) -> dict[str, Any]:
        """Each turn's result, by its key."""
        loaded, visits = self._streams.loaded, []
        for turn in sorted(turns, key=lambda turn: -len(turn.plan)):
            stream = loaded[turn.key]
            self._streams.pack(stream)
            held, is_new = stream.packed.held, turn.key not in self._away
            if is_new:
                lane = min(range(len(self._lanes)), key=self._work.__getitem__)
                self._away[turn.key], held = _Away(lane, stream.packed), []
            away = self._away[turn.key]
            away.steps.append((held, turn))
            self._work[away.lane] += len(turn.plan) + _KEY_COST
            self._bytes += turn.table.nbytes + turn.plan.nbytes
            model = away.sent if is_new else None
            visits.append(Visit(turn.key, model, len(away.steps) - 1, away.steps[-1:]))
        results = {}
        for key, (summary, result) in self._send(visits, fetches=False).items():
            loaded[key].packed, results[key] = Packed(None, [], summary), result
        if self._bytes > _KEPT_BYTES:
            self.fetch([loaded[key] for key in self._away])
        return results

    def fetch(self, streams: Iterable[Stream]) -> None:
        """Bring back those of these models that are away."""
        keys = [stream.key for stream in streams if stream.key in self._away]
        visits = [Visit(key, None, len(self._away[key].steps), []) for key in keys]
        for key, packed in self._send(visits, fetches=True).items():
            stream = self._streams.loaded[key]
            stream.packed = packed._replace(held=[*packed.held, *stream.packed.held])
            for _, turn in self._away.pop(key).steps:
                self._bytes -= turn.table.nbytes + turn.plan.nbytes

    def abandon(self) -> None:
        """The models that are away are no longer wanted."""
        self._away, self._bytes = {}, 0

    def _send(self, visits: list[Visit], fetches: bool) -> dict[str, Any]:
        shared, by_lane = self._streams.shared, defaultdict(list)
        for visit in visits:
            by_lane[self._away[visit.key].lane].append(visit)
        how = self._name, type(shared), self._streams.options, shared.labels.na
        running = [
            (some, self._lanes[at](Task(*how, some, fetches).run)) for at, some in by_lane.items()
        ]
        results: dict[str, Any] = {}
        for some, future in running:
            results.update(zip((visit.key for visit in some), future.result(), strict=True))
        lost = [(key, self._away[key]) for key, result in results.items() if result is None]
        again = [Visit(key, away.sent, 0, away.steps) for key, away in lost]
        return results | (self._send(again, fetches) if again else {})
