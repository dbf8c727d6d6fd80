"""The base class of learners: a configuration, and a state that grows to fit the rows."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from demur.core import blocking, driver, pending
from demur.core.batch import batch_of
from demur.core.contract import (
    AS_DECIDED,
    NO_LABEL,
    Feedback,
    Floats32,
    Prediction,
    Reason,
    Records,
    is_compiled,
)
from demur.core.decisions import Output
from demur.core.driver import DECIDE, PREVIEW, RECORDED
from demur.core.engine import Engine
from demur.core.parts import Parts, arrays_of, fill, require, within
from demur.core.pending import Entries
from demur.errors import InputError
from demur.features.encoder import Column, Encoder
from demur.features.labels import Labels
from demur.features.zones import Zone
from demur.learners.clock import MAX_ROWS, Clock, Wait
from demur.learners.fields import Config
from demur.learners.snapshots import Held, MemoLayout, Snapshot

SAMPLE = 1000  # Recent rows from which hashed words are named.


class Learner(ABC):
    """An online classifier that knows rows by their numbers, and nothing of ids or storage.

    A subclass sets `name` and `config_class`, takes its configuration as its only argument, and
    implements `build_state` and whichever other hooks it needs.
    """

    name: ClassVar[str] = "unnamed"
    """What `--learner` and state files call this class."""
    config_class: ClassVar[type[Config]] = Config
    max_labels: ClassVar[int] = 2
    takes_delay: ClassVar[bool] = True
    """Whether labels may be late. If not, a row's label comes before the next row or never."""
    saves: ClassVar[bool] = True
    """Whether its state can be written as arrays."""
    evidence_size: ClassVar[int] = 0
    """How many floats the verb `explain` writes."""
    engine_class: ClassVar[type[Engine]] = Engine

    def __init__(self, config: Config, encoder: Encoder) -> None:
        """Read `feedback`, `labels`, `max_pending` and the clock's options, if there are any."""
        self.config, self.encoder = config, encoder
        self.options = options = config.as_options()
        """The configuration as JSON values, which is how a state saves it."""
        self.feedback = Feedback[options.get("feedback", "all").upper()]
        self.labels = Labels(self.max_labels)
        self._reserve_listed_labels()
        self.max_pending: int = options.get("max_pending") or MAX_ROWS
        self.clock = Clock(options)
        """The runtime replaces it with the state's own, which all keys share."""
        self._state_zone = self.clock.zone  # The zone that the compiled state was built for.
        self._feature_zone: Zone | None = None  # The one that the encoder was last given.
        assumed = self.labels.reserve(options["assume"]) if self.clock.assumes else NO_LABEL
        log = pending.init(
            self.max_pending, self.feedback.value, self.takes_delay, assumed, self.clock.after
        )
        self.pending_limit = int(log.cursor[0]["limit"]) if self.takes_delay else 0
        self.engine = self.engine_class(None, log, 0, 0)
        self.label_room = 0  # The label codes that the state has room for.
        self.memo_layout: MemoLayout = {}
        self.latest_rows = pa.table({})
        """A sample of the latest rows, for `facts` where no record has any. It is never saved."""

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """A blank learner with these options. Those that are absent take their defaults."""
        return cls(cls.config_class(**options))  # type: ignore[call-arg]

    def blank(self, options: Mapping[str, Any] | None = None) -> Self:
        """A learner of the same kind that has learned nothing, with these options or the same."""
        if options is not None:
            return self.from_options(options)
        return type(self)(self.config)  # type: ignore[call-arg]

    @abstractmethod
    def build_state(self, state: Any, width: int, labels: int) -> Any:
        """A state for rows of `width` numbers and `labels` codes, knowing all that `state` knows.

        `state` is None at first. Neither size ever shrinks. More room for labels must change no
        decision: codes are given out before their labels are due.
        """

    def memo_sections(self, labels: int) -> MemoLayout:
        """The sections of the floats that `predict` notes for `update`, in order, with their sizes.

        A pending row's memo follows a new layout by name. What it lacks is zeros.
        """
        return {}

    def state_parts(self, state: Any) -> Parts:
        """The arrays that the state has learned, in named and versioned parts."""
        return {"state@1": arrays_of(state) if is_compiled(state) else state.snapshot()}

    def restore_state(self, blank: Any, parts: Parts) -> Any:
        """The state that `state_parts` gave these for, in this release or an earlier one.

        `blank` comes from `build_state`. The options may have been changed by `set` since.
        """
        if is_compiled(blank):
            return fill(blank, parts["state@1"])
        blank.restore(parts["state@1"])
        return blank

    def resolve_labels(self) -> None:  # noqa: B027
        """Look up again the codes of the labels that options name. `labels` has been restored."""

    def amend(self, row_number: int, prediction: Prediction, old: int, new: int) -> None:  # noqa: B027
        """Correct the counts for a label that was learned too long ago to be unlearned."""

    def spend_review(self) -> None:  # noqa: B027
        """Charge the review budget, if there is one, for a row that the caller sent to review."""

    def reasons(
        self, evidence: Floats32, cells: Mapping[str, Any], labels: Sequence[Any]
    ) -> list[dict[str, Any]]:
        """What moved a decision, from those floats: a `column`, a `text` and a `weight` each.

        It may be asked of a blank learner, so it must depend on nothing learned. `labels` are those
        of the learner that decided, in the order of its codes.
        """
        return []

    @classmethod
    def needs_label_names(cls, options: Mapping[str, Any]) -> bool:
        """Whether, built with these options, it must answer before it has seen every label."""
        return options.get("feedback") == "answered"

    def notes(self) -> list[str]:
        """Sentences that a summary of the rows so far should carry."""
        return []

    def facts(self, recent_rows: pa.Table) -> dict[str, Any]:
        """What this learner can tell about its state, as JSON values.

        Words are kept only as hashes, and `recent_rows` is the sample from which they are named.
        """
        return {}

    def accounts(self) -> dict[str, Any]:
        """The ledgers by which its targets are judged, as JSON values. They are cheap to give."""
        return {}

    def columns(self) -> list[Column]:
        """The columns met so far, each with its role and its count of missing cells."""
        return self.encoder.columns()

    @property
    def rows(self) -> int:
        """Rows decided in the model's whole life."""
        return self.engine.rows

    @property
    def pending(self) -> int:
        """Rows that await a label. Beyond `max_pending`, the oldest expire."""
        return int(self.engine.pending.cursor[0]["awaited"])

    @property
    def expired(self) -> int:
        """Rows that stopped waiting for a label because too many were."""
        return int(self.engine.pending.cursor[0]["expired"])

    def register_columns(self, columns: Iterable[str]) -> None:  # noqa: B027
        """Take note of the columns to come, before the rows' labels get their codes."""

    def before_deciding(self) -> None:  # noqa: B027
        """Make any change to the state that had to wait until a row was encoded."""

    def check_delay(self, delay: Any) -> Wait:
        """A delay of labels in its saved form. One that this learner cannot honour is refused."""
        delay = self.clock.checked("delay", delay)
        if delay and not self.takes_delay:
            raise InputError(f"{self.name} takes no delay: it needs each label before the next row")
        if isinstance(delay, int) and delay > self.max_pending:
            raise InputError(
                f"with a delay of {delay:,} every label would expire: "
                f"at most {self.max_pending:,} rows can wait"
            )
        return delay

    def use_feature_zone(self, zone: Zone) -> None:  # noqa: B027
        """Read times in this zone from now on, if the encoder makes features of them."""

    def _follow_clock(self) -> None:
        """Take up the clock's zone, which the first row settles after this learner was made."""
        self._feature_zone = self.clock.feature_zone
        self.use_feature_zone(self._feature_zone)
        if self.label_room and self._state_zone != self.clock.zone:
            self.make_room(self.engine.width)

    def make_room(self, width: int) -> None:
        """Rebuild the state if it lacks room for this width or a label, or has another zone."""
        too_small = width != self.engine.width or (len(self.labels.names) or 1) > self.label_room
        if too_small or self._state_zone.name != self.clock.zone.name:
            self._state_zone = self.clock.zone
            labels, old, layout = max(2, len(self.labels.names)), self.engine, self.memo_layout
            # A state from before the first row is a placeholder that a preview or save needed.
            started = old.pending.cursor[0]["ticked"] > 0
            state = self.build_state(old.state if started else None, width, labels)
            entries = old.release()
            self.label_room, self.memo_layout = labels, self.memo_sections(labels)
            self.engine = self.engine_class(
                state, old.pending, width, sum(self.memo_layout.values())
            )
            self.engine.jobs = old.jobs
            self.admit([(entries, layout)])

    def run(
        self,
        table: pa.Table,
        plan: Records,
        recorded: Records | None = None,
        probabilities: bool = False,
        evidence: bool = False,
    ) -> Output:
        """Decide a table's rows in order, and learn their labels as `plan` schedules them.

        When a record is replayed, the `recorded` predictions stand in place of new ones.
        """
        self._follow_clock()
        outputs, done = [], 0
        for rows in self.encoder.encode(table) if len(table) else ():
            self.make_room(rows.numbers.shape[1])
            self.before_deciding()
            part = slice(done, done := done + len(rows.numbers))
            sizes = probabilities * self.label_room, evidence * self.evidence_size
            batch = batch_of(rows, plan[part], *sizes)
            if recorded is not None:
                batch.predictions[:] = recorded[part]
            self.engine.run(batch, DECIDE if recorded is None else RECORDED)
            outputs.append(Output(plan[part], *batch[2:]))
        if not evidence and len(table) >= max(min(len(self.latest_rows), SAMPLE), 1):
            self.latest_rows = table.take(np.arange(max(len(table) - SAMPLE, 0), len(table)))
        return Output.joined(outputs, plan)

    def run_one(
        self,
        row: Mapping[Any, Any],
        time: float,
        sample_weight: float,
        probabilities: bool,
        action: int = AS_DECIDED,
    ) -> tuple[Any, ...]:
        """Decide a row that then waits for its label. Gives its number and its prediction."""
        if self._feature_zone is not self.clock.feature_zone:
            self._follow_clock()
        numbers, tokens, weights = self.encoder.encode_row(row)
        self.prepare_for_row(len(numbers), probabilities)
        engine = self.engine
        if time == time or sample_weight != 1 or action != AS_DECIDED or engine.planned:
            engine.plan(time, sample_weight, action)
        return engine.decide(numbers, tokens, weights)

    def prepare_for_row(self, width: int, probabilities: bool) -> None:
        """Fit the state and the engine's buffers to a row that was just encoded."""
        if width != self.engine.width or (len(self.labels.names) or 1) > self.label_room:
            self.make_room(width)
        self.before_deciding()
        if (wanted := (probabilities * self.label_room, self.evidence_size)) != self.engine.wanted:
            self.engine.want(*wanted)

    def record_action(self, row_number: int, action: int) -> bool:
        """Note what was done with a row after its decision. False if the log lacks the row."""
        slot = pending.find(self.engine.pending, row_number)
        if slot >= 0 and driver.record_action(self.engine.pending, slot, action):
            self.spend_review()
        return slot >= 0

    def blocks(self, code: int) -> bool:
        """Whether acting on this label stops a row's outcome from being seen."""
        return bool(blocking.blocks(self.engine.pending.cursor[0]["blocking"], code))

    def rerun_one(self, row: Mapping[Any, Any], plan: Any, prediction: Any) -> None:
        """Replay one recorded row, at less cost than `run`."""
        if self._feature_zone is not self.clock.feature_zone:
            self._follow_clock()
        numbers, tokens, weights = self.encoder.encode_row(row)
        self.make_room(len(numbers))
        self.before_deciding()
        self.engine.redecide(numbers, tokens, weights, plan, prediction)

    def skip_to(self, rows: int) -> None:
        """Count rows that are no longer in the record, so that no number is given twice."""
        self.engine.pending.cursor["rows"] = max(rows, self.rows)

    def run_preview(self, table: pa.Table, plan: Records, probabilities: bool) -> Output:
        """Predict each row as if it came next, and change nothing that was learned."""
        self._follow_clock()
        self.make_room(self.engine.width)
        outputs, done = [], 0
        for rows in self.encoder.frozen().encode(table):
            known = np.ascontiguousarray(rows.numbers[:, : self.engine.width])
            part = plan[done : (done := done + len(known))]
            batch = batch_of(rows._replace(numbers=known), part, probabilities * self.label_room)
            self.engine.run(batch, PREVIEW)
            outputs.append(Output(part, *batch[2:]))
        return Output.joined(outputs, plan)

    def admit(self, held: Sequence[Held], rows: int = 0, tokens: int = 0) -> None:
        """Take back pending rows that were held outside the learner. See `Engine.admit`."""
        self.engine.admit([self.fitted(*one) for one in held], rows, tokens)

    def fitted(self, entries: Entries, layout: MemoLayout) -> Entries:
        """Pending rows converted from an earlier memo layout to the present one.

        They are checked first, since compiled code would follow a damaged index out of bounds.
        """
        found, memos = entries.entries, entries.memos
        require(
            entries.numbers.shape[1] <= self.engine.width
            and memos.shape[1] == sum(layout.values())
            and within(found["guess"], NO_LABEL, self.label_room)
            and within(found["label"], NO_LABEL, self.label_room)
            and within(found["reason"], 0, len(Reason)),
            "the pending rows",
        )
        if list(layout.items()) == list(self.memo_layout.items()):
            return entries
        fresh = np.zeros((len(memos), self.engine.memo_size), np.float32)
        old, new = _sections(memos, layout), _sections(fresh, self.memo_layout)
        for name in old.keys() & new.keys():
            size = min(layout[name], self.memo_layout[name])
            new[name][:, :size] = old[name][:, :size]
        return entries._replace(memos=fresh)

    def snapshot(self) -> Snapshot:
        """The learner's `contents` as compressed bytes."""
        return Snapshot.of(*self.contents())

    def contents(self) -> tuple[dict[str, Any], Parts]:
        """All that the learner knows but for its pending rows: a manifest, and its arrays."""
        if self.label_room:
            self.make_room(self.engine.width)
        manifest = {
            "width": self.engine.width if self.label_room else None,
            "encoder": self.encoder.snapshot(),
            "labels": self.labels.snapshot(),
            "counts": pending.progress(self.engine.pending),
        }
        return manifest, self.state_parts(self.engine.state) if self.label_room else {}

    def restore(self, manifest: dict[str, Any], parts: Parts) -> None:
        """Fill a blank learner. Without `parts`, its state stays blank."""
        self.encoder.restore(manifest["encoder"])
        self._restore_own_labels(manifest["labels"])
        require(len(self.labels.names) <= self.max_labels, "the labels")
        if manifest["width"] is not None:
            require(0 <= manifest["width"] <= len(self.encoder.names), "the columns")
            self.make_room(manifest["width"])
            if parts:
                self.engine.state = self.restore_state(self.engine.state, parts)
        self._reserve_listed_labels()  # Only now, since the saved arrays have no room for new ones.
        pending.restore_progress(self.engine.pending, manifest["counts"])
        require(0 <= self.pending <= self.rows <= MAX_ROWS, "the counts of rows")

    def restore_labels(self, saved: dict[str, Any]) -> None:
        """Take the saved labels, and look up again those that the options name."""
        self._restore_own_labels(saved)
        self._reserve_listed_labels()

    def _reserve_listed_labels(self) -> None:
        for label in self.options.get("labels") or ():
            self.labels.reserve(label)

    def _restore_own_labels(self, saved: dict[str, Any]) -> None:
        self.labels.restore(saved)
        if self.clock.assumes:
            self.engine.pending.cursor["assume"] = self.labels.reserve(self.options["assume"])
        self.resolve_labels()


def _sections(memos: Floats32, layout: MemoLayout) -> dict[str, Floats32]:
    ends = np.cumsum(list(layout.values()), dtype=int)
    return dict(zip(layout, np.split(memos, ends, axis=1), strict=False))
