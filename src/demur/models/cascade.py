"""A model in front of an expensive classifier, which it learns from and gradually replaces."""

import asyncio
import inspect
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from msgspec.structs import asdict

from demur.errors import InputError, whole_number
from demur.features.frames import as_table, dicts_of
from demur.features.serialization import cells_from
from demur.models.operations import Operations
from demur.runtime import model_reviews, reconsidering
from demur.runtime.requests import NewLabel
from demur.runtime.reviews import Task
from demur.storage.records import REVIEWER, StoredRow

Row = Mapping[Any, Any]


class _Question(NamedTuple):
    stored: StoredRow
    row: Row


class Cascade:
    """Classifies rows with a model, and asks a reviewer about its abstentions and audits.

    The model learns from each reply. Its error target is then agreement with the reviewer.

    Parameters
    ----------
    model
        A model with feedback "reviewed". One from `demur.open` has each reply on disk at once.
    ask
        A function from a row to its label, or to None to leave the row for a person. If it is an
        async function, use the methods whose names begin with `a`.
    concurrency
        The most calls of `ask` that run at a time. A plain function runs in threads.
    check
        The share of the reviewer's labels that is drawn for people to check.
    name
        The reviewer's name in the record.
    """

    def __init__(
        self,
        model: Operations,
        ask: Callable[[Row], Any],
        *,
        concurrency: int = 8,
        check: float = 0.0,
        name: str = "model",
    ) -> None:
        if not callable(ask):
            raise InputError(f"ask must be a function from a row to a label, not {ask!r}")
        if not (isinstance(check, int | float) and 0 <= check <= 1):
            raise InputError(f"the share of labels to check must be from 0 to 1, not {check!r}")
        with model.changing() as runtime:
            model_reviews.require_reviewed(runtime.learner.options)
        self.model, self.name, self._ask, self._check = model, name, ask, check
        self._concurrency = whole_number("concurrency", concurrency)
        self._threads = ThreadPoolExecutor(self._concurrency, "demur-ask")
        self._slots = threading.BoundedSemaphore(self._concurrency)
        self._loop_slots = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore]()
        self._calls: dict[int, Future[Any]] = {}  # Those under way, by their row's event.
        self._tasks: dict[int, asyncio.Task[None]] = {}

    def classify(self, row: Row, id: Any = None) -> Any:
        """A row's label: the reviewer's if it was asked, and else the model's answer.

        Parameters
        ----------
        row
            The cells, by column.
        id
            The row's id. The same id and row again get the row's label without a second call.

        Returns
        -------
        label or None
            None for a row that is left for a person, as when the reply is not a declared label.
        """
        return self.classify_many([row], [id])[0]

    def classify_many(self, rows: Any, ids: Iterable[Any] | None = None) -> list[Any]:
        """The labels of many rows, with several calls at a time.

        If `ask` raises an error, the calls under way are recorded first.

        Parameters
        ----------
        rows
            A list of rows, or a table.
        ids
            Their ids.
        """
        decided: list[int] = []
        for questions in self._questions(rows, ids, decided):
            self._ask_all(questions)
        return self._labels(decided)

    def settle(self) -> dict[str, Any]:
        """Clear the backlog of waiting rows with few calls, and give the `summary`.

        In turns, it asks about the rows that will teach most and answers those that it then can.
        """
        for questions in self._backlog():
            self._ask_all(questions)
        return self.summary()

    async def aclassify(self, row: Row, id: Any = None) -> Any:
        """`classify` in an event loop. If it is cancelled, a call under way is still recorded.

        Parameters
        ----------
        row, id
            As for `classify`.
        """
        return (await self.aclassify_many([row], [id]))[0]

    async def aclassify_many(self, rows: Any, ids: Iterable[Any] | None = None) -> list[Any]:
        """`classify_many` in an event loop.

        Parameters
        ----------
        rows, ids
            As for `classify_many`.
        """
        decided: list[int] = []
        await self._await_all(self._questions(rows, ids, decided))
        return await asyncio.to_thread(self._labels, decided)

    async def asettle(self) -> dict[str, Any]:
        """`settle` in an event loop."""
        await self._await_all(self._backlog())
        return await asyncio.to_thread(self.summary)

    def to_check(self) -> list[dict[str, Any]]:
        """The rows whose labels were drawn for a check, each as its `id`, `key` and `row`."""
        with self.model.reading() as reader:
            is_keyed = reader.header.key_column is not None
            return [
                {"id": x.id, "key": x.key if is_keyed else None, "row": cells_from(x.cells or "{}")}
                for x in reader.rows_at(reader.reviews.second_wanted())
            ]

    def check(self, id: Any, label: Any, *, reviewer: str = "person", key: Any = None) -> None:
        """Give a person's label for a row of `to_check`. It replaces the automatic reviewer's.

        Parameters
        ----------
        id, label
            The row's id, and the person's label for it.
        reviewer
            The person's name in the record.
        key
            The row's key, where several keys have this id.
        """
        with self.model.changing() as runtime, runtime.transaction():
            row = runtime.reader().find(id, key)
            if runtime.reviews.task(row, reviewer) is not Task.SECOND_OPINION:
                raise InputError(f"the row {row.id!r} does not wait for a check")
            runtime.reviews.give_second(row, reviewer, str(label), None)
            runtime.label(NewLabel(id, label, key=key, reviewer=reviewer, source=REVIEWER))
            runtime.reviews.settle(row)

    def summary(self) -> dict[str, Any]:
        """Counts over the whole state, and `notes` that put them in words.

        Of the `rows`, the reviewer got `calls` and answers `saved` a call. It has `left` some for a
        person. People have `checked` some of its labels, and found some `wrong`.
        """
        with self.model.reading() as reader:
            return asdict(model_reviews.summarise(reader, self.name))

    def _questions(
        self, rows: Any, ids: Iterable[Any] | None, decided: list[int]
    ) -> Iterator[list[_Question]]:
        """Decide rows, pausing when enough need a call, so that later rows gain from replies."""
        is_table = hasattr(rows, "shape") or isinstance(rows, Mapping)
        rows = list(dicts_of(as_table(rows)) if is_table else rows)
        ids = [None] * len(rows) if ids is None else list(ids)
        if len(ids) != len(rows):
            raise InputError(f"there are {len(rows):,} rows but {len(ids):,} ids")
        questions = []
        for row, id in zip(rows, ids, strict=True):
            with self.model.changing() as runtime:
                stored = runtime.stored_row(row, runtime.decide(row, id).id)
            decided.append(stored.event)
            if (stored.reason or stored.audit) and self._is_open(stored):
                questions.append(_Question(stored, self._shown(stored, row)))
            if len(questions) == self._concurrency:
                yield questions
                questions = []
        yield questions

    def _backlog(self) -> Iterator[list[_Question]]:
        """The next rows to ask about, until none is left. Audits first: answers rest on them."""
        while True:
            with self.model.changing() as runtime:
                is_live = runtime.learner.saves and reconsidering.applies(runtime.learner.options)
                ranked = list(runtime.reconsider().ranks) if is_live else []
                reader = runtime.reader()
                audits, abstentions = reader.waiting(audits=True), reader.waiting(audits=False)
                passed = reader.reviews.skipped_by(self.name)
                events = [x for x in dict.fromkeys([*ranked, *abstentions]) if x not in passed]
                audits = [event for event in audits if event not in passed]
                rows = reader.rows_at(audits + events[: reconsidering.HEAD])
            if not rows:
                return
            yield [_Question(row, cells_from(row.cells or "{}")) for row in rows]

    def _shown(self, stored: StoredRow, row: Row) -> Row:
        """What `ask` is given of a row."""
        return row

    def _is_open(self, stored: StoredRow) -> bool:
        """Whether a row has no label, and the reviewer has not had it yet."""
        with self.model.reading() as reader:
            has_label = reader.record.current_labels([stored]) != [None]
            return not (has_label or model_reviews.was_asked(reader, stored, self.name))

    def _ask_all(self, questions: list[_Question]) -> None:
        """Record the replies in the order of their rows, whatever order they come in.

        After an error or an interrupt, calls that have begun are still awaited and recorded.
        """
        calls = [self._start(question, len(questions) == 1) for question in questions]
        try:
            for question, call in zip(questions, calls, strict=True):
                if call:
                    self._finish(question.stored, call.result())
        except BaseException:
            wait([call for call in calls if call and not call.cancel()])
            for question, call in zip(questions, calls, strict=True):
                if call and not (call.cancelled() or call.exception()):
                    self._finish(question.stored, call.result())
            raise
        finally:
            for question in questions:
                self._calls.pop(question.stored.event, None)

    def _start(self, question: _Question, is_alone: bool) -> Future[Any] | None:
        """A row's call, which another thread may have begun. A lone one runs in this thread."""
        with self.model.changing():
            call = self._calls.get(question.stored.event)
            if call or not self._is_open(question.stored):
                return call
            call = Future() if is_alone else self._threads.submit(self._call, question.row)
            self._calls[question.stored.event] = call
        if is_alone:
            try:
                call.set_result(self._call(question.row))
            except BaseException as error:  # `_ask_all` raises it, as for a call in a thread.
                call.set_exception(error)
        return call

    def _call(self, row: Row) -> Any:
        with self._slots:
            reply = self._ask(row)
        if inspect.iscoroutine(reply):
            reply.close()
            raise InputError("ask is an async function: use aclassify, aclassify_many or asettle")
        return reply

    async def _await_all(self, batches: Iterator[list[_Question]]) -> None:
        # The model works in a thread, since embedding and writing would hold up the event loop.
        while (questions := await asyncio.to_thread(next, batches, None)) is not None:
            for question in questions:
                if question.stored.event not in self._tasks:
                    self._tasks[question.stored.event] = asyncio.create_task(self._acall(question))
            tasks = [self._tasks[question.stored.event] for question in questions]
            for result in await asyncio.shield(asyncio.gather(*tasks, return_exceptions=True)):
                if result is not None:
                    raise result

    async def _acall(self, question: _Question) -> None:
        loop = asyncio.get_running_loop()
        try:
            async with self._loop_slots.setdefault(loop, asyncio.Semaphore(self._concurrency)):
                if await asyncio.to_thread(self._is_open, question.stored):
                    reply = await loop.run_in_executor(self._threads, self._ask, question.row)
                    reply = await reply if inspect.isawaitable(reply) else reply
                    await asyncio.to_thread(self._finish, question.stored, reply)
        finally:
            del self._tasks[question.stored.event]

    def _finish(self, stored: StoredRow, reply: Any) -> None:
        with self.model.changing() as runtime:
            if self._is_open(stored):
                model_reviews.record_reply(runtime, stored, reply, self.name, self._check)

    def _labels(self, events: list[int]) -> list[Any]:
        with self.model.reading() as reader:
            rows = reader.rows_at(events)
            return [
                reader.typed(label or (None if row.reason else row.guess))
                for row, label in zip(rows, reader.record.current_labels(rows), strict=True)
            ]
