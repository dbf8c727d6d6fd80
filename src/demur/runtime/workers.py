"""Keys' learners that stay on their workers from one table to the next.

For each, the learner as it was sent and its rows since then are kept here. A worker that turns out
not to have the learner, because it died, is sent them all again.
"""

import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from demur.learners.base import Learner
from demur.learners.snapshots import Held
from demur.runtime.keyed_rows import Partition
from demur.runtime.memory_budget import MemoryBudget
from demur.runtime.streams import PackedLearner, Stream, Streams, summary_of

Worker = Callable[[Callable[[], Any]], Future[Any]]
"""Runs a task, if it can in the same process as its last."""

_KEPT_BYTES = 128 << 20  # Of rows. Past it the learners are fetched, so that the rows can go.
_PARTITION_COST = 1000  # The fixed cost of a partition, in rows.
_KEPT_RUNS = 4  # Whose learners a worker keeps. A run that is killed cannot say that it has ended.

Step = tuple[list[Held], Partition]
"""A partition, with the pending rows that its learner needs first."""

_Kept = dict[str, tuple[int, Learner | PackedLearner]]  # By key, with the steps that it has done.
_ON_WORKER: dict[str, tuple[_Kept, MemoryBudget]] = {}  # By run.


class KeyTask(NamedTuple):
    """What a worker is to do for one key."""

    key: str
    learner: PackedLearner | None
    """None if the worker should have it, after `done` steps."""
    done: int
    steps: list[Step]


class WorkerTask(NamedTuple):
    """What one worker is to do."""

    run_name: str
    learner_class: type[Learner]
    options: dict[str, Any]
    na: str | None
    tasks: list[KeyTask]
    sends_back: bool

    def run(self) -> list[Any]:
        """For each key, its learner or its last step's result. None if it lacks the learner."""
        own = _ON_WORKER[self.run_name] = _ON_WORKER.pop(self.run_name, ({}, MemoryBudget()))
        for name in list(_ON_WORKER)[:-_KEPT_RUNS]:
            _ON_WORKER.pop(name, None)
        return [self._run_key(task, *own) for task in self.tasks]

    def _run_key(self, task: KeyTask, kept: dict[str, Any], budget: MemoryBudget) -> Any:
        done, own = kept.pop(task.key, (None, None))
        budget.release(task.key)
        if task.learner is None and done != task.done:
            return None
        learner, result = task.learner or own, None
        if isinstance(learner, PackedLearner):
            if not task.steps:
                return learner
            learner = learner.unpack(self.learner_class.from_options(self.options), self.na)
        for held, partition in task.steps:
            learner.admit(held)
            result = partition.run(learner)
        if self.sends_back:
            return PackedLearner.of(learner)
        summary, done = summary_of(learner), task.done + len(task.steps)
        budget.measure(task.key, learner)
        if budget.is_exceeded:
            budget.release(task.key)
            learner = PackedLearner.of(learner)
        kept[task.key] = done, learner
        return summary, result


@dataclass
class _Remote:
    """A learner that is on a worker, with all that is needed to make it again."""

    worker: int
    sent: PackedLearner
    steps: list[Step] = field(default_factory=list)


class WorkerPool:
    """Spreads a state's keys over workers."""

    def __init__(self, workers: Sequence[Worker], streams: Streams) -> None:
        self._workers, self._streams, self._name = workers, streams, secrets.token_hex(8)
        self._remote: dict[str, _Remote] = {}
        self._load, self._bytes = [0] * len(workers), 0

    def run(self, partitions: Iterable[Partition]) -> dict[str, Any]:
        """Decide each key's rows. Gives the results by key."""
        loaded, tasks = self._streams.loaded, []
        for partition in sorted(partitions, key=lambda each: -len(each.plan)):
            stream = loaded[key := partition.key]
            self._streams.pack(stream)
            held, is_new = stream.packed.held, key not in self._remote
            if is_new:
                idlest = min(range(len(self._workers)), key=self._load.__getitem__)
                self._remote[key], held = _Remote(idlest, stream.packed), []
            remote = self._remote[key]
            remote.steps.append((held, partition))
            self._load[remote.worker] += len(partition.plan) + _PARTITION_COST
            self._bytes += partition.table.nbytes + partition.plan.nbytes
            learner = remote.sent if is_new else None
            tasks.append(KeyTask(key, learner, len(remote.steps) - 1, remote.steps[-1:]))
        results = {}
        for key, (summary, result) in self._send(tasks, sends_back=False).items():
            loaded[key].packed, results[key] = PackedLearner(None, [], summary), result
        if self._bytes > _KEPT_BYTES:
            self.fetch([loaded[key] for key in self._remote])
        return results

    def fetch(self, streams: Sequence[Stream]) -> None:
        """Bring back those of these learners that are away."""
        keys = [stream.key for stream in streams if stream.key in self._remote]
        tasks = [KeyTask(key, None, len(self._remote[key].steps), []) for key in keys]
        for key, packed in self._send(tasks, sends_back=True).items():
            stream = self._streams.loaded[key]
            stream.packed = packed._replace(held=[*packed.held, *stream.packed.held])
            for _, partition in self._remote.pop(key).steps:
                self._bytes -= partition.table.nbytes + partition.plan.nbytes

    def abandon(self) -> None:
        """Give up the learners that are away."""
        self._remote, self._bytes = {}, 0

    def _send(self, tasks: list[KeyTask], sends_back: bool) -> dict[str, Any]:
        shared, by_worker = self._streams.shared, defaultdict(list)
        for task in tasks:
            by_worker[self._remote[task.key].worker].append(task)
        common = self._name, type(shared), shared.options, shared.labels.na
        running = [
            (some, self._workers[at](WorkerTask(*common, some, sends_back).run))
            for at, some in by_worker.items()
        ]
        results: dict[str, Any] = {}
        for some, future in running:
            results.update(zip((task.key for task in some), future.result(), strict=True))
        lost = [(key, self._remote[key]) for key, result in results.items() if result is None]
        again = [KeyTask(key, remote.sent, 0, remote.steps) for key, remote in lost]
        return results | (self._send(again, sends_back) if again else {})
