"""All the counts behind a summary, taken from decided rows as they pass."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from demur.commands import triage, verdicts
from demur.commands.cases import Maturing
from demur.core.clock import StreamClock
from demur.core.contract import Feedback, Integers, Reason, Records
from demur.features.labels import Labels
from demur.features.times import seconds_in, shown
from demur.metrics import Metrics, proportion
from demur.store.lines import SettingsLine

Watcher = Callable[[Records], None]
"""Sees every block of cases in order, with the labels that they are judged by."""

_BLOCK = 2048  # A pipe's rows gather, since counting a block costs as much as hundreds of rows.


class Tally:
    """`starts` has the change of settings before which a target's rows do not count."""

    def __init__(
        self,
        options: Mapping[str, Any],
        labels: Labels,
        watch: Watcher = lambda cases: None,
        starts: Mapping[verdicts.Target, SettingsLine] = {},
        attacked: bool = False,
    ) -> None:
        self._options, self._watch, self._starts = options, watch, starts
        self._gathered: list[Records] = []
        self._waiting, self._first_time, self._timeline = 0, math.nan, StreamClock()
        self._overall, self._as_labelled = Metrics(), Metrics()
        self._periods = {line.event: Metrics() for line in starts.values() if line.event}
        self._origins = {"clean": Metrics(), "injected": Metrics()} if attacked else {}
        self._keys: dict[str, int] = {}
        self._by_key = np.zeros((6, 0), np.int64)
        self._triage = triage.Triage() if triage.applies(options) else None
        self._maturing = None
        if options.get("assume") is not None:
            self._maturing = Maturing(
                labels.reserve(options["assume"]), seconds_in(options["after"])
            )

    def key_codes(self, keys: Iterable[str]) -> Integers:
        return np.array([self._keys.setdefault(key, len(self._keys)) for key in keys], np.int64)

    def add(self, cases: Records) -> None:
        self._gathered.append(cases)
        self._waiting += len(cases)
        if self._waiting >= _BLOCK:
            self._flush()

    def finish(self, labels: Labels, now: float = math.nan) -> dict[str, Any]:
        """The figures and the verdicts. `now` is the clock, if later rows have moved it on."""
        self._flush()
        feedback = asked = Feedback[self._options.get("feedback", "all").upper()]
        if self._maturing:
            for cases in self._maturing.rest(np.fmax(now, self._timeline.now)):
                self._count(cases)
            feedback = Feedback.ALL  # Every matured row has a label, asked for or not.
        names, options = labels.names, self._options
        figures = self._overall.figures(names, feedback)
        found = figures | {
            "targets": self._targets(labels, feedback, figures),
            "maturing": self._maturing and self._maturing.young,
            "triage": self._triage
            and self._triage.figures(self._overall, options, labels, feedback),
            "times": None,
        }
        if self._maturing:
            found["unasked"] = self._as_labelled.figures(names, asked)["unasked"]
        if not math.isnan(self._first_time):
            found["times"] = {"first": shown(self._first_time), "last": shown(self._timeline.now)}
        found |= {origin: own.figures(names, feedback) for origin, own in self._origins.items()}
        if self._keys:
            counts = zip(self._keys, self._by_key.T.tolist(), strict=True)
            found["keys"] = [_of_key(*each, figures["error"] is None) for each in counts]
        return found

    def _targets(self, labels: Labels, feedback: Feedback, overall: dict[str, Any]) -> list[Any]:
        since = {event: own.figures(labels.names, feedback) for event, own in self._periods.items()}
        found = []
        for target in verdicts.listed(self._options, labels):
            start = self._starts.get(target)
            figures = since[start.event] if start and start.event else overall
            found.append(verdicts.by_figures(target, self._options, labels, figures))
            if start and figures["rows"] < overall["rows"]:
                found[-1]["since_batch"] = start.batch
        return found

    def _flush(self) -> None:
        if not self._waiting:
            return
        cases, self._gathered, self._waiting = np.concatenate(self._gathered), [], 0
        times = cases["time"] = self._timeline.follow(cases["time"])
        self._first_time = float(np.fmin(self._first_time, np.fmin.reduce(times)))
        if self._maturing is None:
            self._count(cases)
            return
        self._as_labelled.add(cases, cases["truth"])
        for matured in self._maturing.add(cases, self._timeline.now):
            self._count(matured)

    def _count(self, cases: Records) -> None:
        self._overall.add(cases, cases["truth"])
        parts = [(own, cases["event"] > start) for start, own in self._periods.items()]
        for origin, own in self._origins.items():
            parts.append((own, cases["injected"] == (origin == "injected")))
        for own, rows in parts:
            own.add(cases[rows], cases["truth"][rows])
        if self._triage:
            self._triage.add(cases)
        if self._keys:
            self._count_by_key(cases)
        self._watch(cases)

    def _count_by_key(self, cases: Records) -> None:
        answered, audit = cases["reason"] == Reason.ANSWERED, cases["audit"]
        checked = answered & (cases["truth"] >= 0)
        wrong = checked & (cases["guess"] != cases["truth"])
        kinds = slice(None), answered, wrong, checked, wrong & audit, checked & audit
        counts = np.array([np.bincount(cases["key"][k], minlength=len(self._keys)) for k in kinds])
        counts[:, : self._by_key.shape[1]] += self._by_key
        self._by_key = counts


def _of_key(key: str, counts: Sequence[int], on_audits: bool) -> dict[str, Any]:
    rows, answered, *checked = counts
    error = proportion(*(checked[2:] if on_audits else checked[:2]))
    return {"key": key, "rows": rows, "answered": answered, "error": error}
