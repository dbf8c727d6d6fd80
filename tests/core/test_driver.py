"""The driver and the pending log, against a dictionary that does the same job literally."""

import pickle
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from demur.core import engine, pending
from demur.core.batch import batch_of, plan_of
from demur.core.contract import NO_LABEL, Feedback, Prediction, Reason, Rows, numeric_rows
from demur.core.engine import Engine

WIDTH = 2


def prediction_for(number):
    """A row's first number encodes its prediction, so that the test chooses what is answered.

    The audit probability is left out here and in comparisons, since it is always NaN.
    """
    reason = Reason.UNCERTAIN if number % 3 == 0 else Reason.ANSWERED
    return int(number % 2), number / 1024, reason.value, number % 3 == 1, number / 8


def row_for(number):
    tokens = [1000 * number + index for index in range(number % 5)]
    return [float(number), -float(number)], tokens, [token / 4 for token in tokens]


class Diary:
    """A learner that writes down everything it is told."""

    def __init__(self):
        self.events = []

    def predict(self, row, memo):
        memo[0] = row.numbers[0]
        return Prediction(*prediction_for(int(row.numbers[0])))

    def record(self, row, context):
        self._note("record", context)

    def update(self, row, context, label):
        self._note("update", context, tuple(part.tolist() for part in row[:3]), label)

    def forget(self, context):
        self._note("forget", context)

    def _note(self, verb, context, *more):
        self.events.append((verb, context.prediction[:5], context.memo[0], context.age, *more))


class Literal:
    def __init__(self, limit, feedback):
        self.limit, self.feedback = limit, feedback
        self.rows, self.expired, self.waiting, self.events = 0, 0, {}, []
        self.unasked = set()

    def decide(self, number, label=None, delay=0):
        self.rows += 1
        prediction = prediction_for(number)
        self.waiting[self.rows] = number, label, self.rows + delay
        self.events.append(("record", prediction, number, 0))
        answered, audit = prediction[2] == Reason.ANSWERED, prediction[3]
        reaches_model = {
            Feedback.ALL: True,
            Feedback.REVIEWED: not answered or audit,
            Feedback.ANSWERED: answered,
        }
        if not reaches_model[self.feedback]:
            self.unasked.add(self.rows)
            if label is not None:  # It is withheld. Without one, the row stays open.
                self.waiting[self.rows] = number, NO_LABEL, self.rows
        while True:
            due = [(entry[2], row) for row, entry in self.waiting.items() if entry[1] is not None]
            if due and min(due)[0] <= self.rows:
                self.deliver(min(due)[1], self.waiting[min(due)[1]][1])
            elif len(self.awaited()) > self.limit:
                self.expired += self.deliver(min(self.awaited()), NO_LABEL)
            else:
                return prediction

    def awaited(self):
        return self.waiting.keys() - self.unasked

    def deliver(self, row, label):
        if row not in self.waiting:
            return False
        number, _, _ = self.waiting.pop(row)
        context = prediction_for(number), number, self.rows - row
        if label == NO_LABEL:
            self.events.append(("forget", *context))
        else:
            self.events.append(("update", *context, row_for(number), label))
        return True


def rows_for(numbers):
    rows = [row_for(number) for number in numbers]
    return Rows(
        np.array([row[0] for row in rows]).reshape(-1, WIDTH),
        np.cumsum([0, *(len(row[1]) for row in rows)]),
        np.array([token for row in rows for token in row[1]], np.uint32),
        np.array([weight for row in rows for weight in row[2]], np.float32),
    )


def predictions_in(records):
    return [fields[:5] for fields in records.tolist()]


def blank_engine(limit=100, feedback=Feedback.ALL):
    return Engine(Diary(), pending.init(limit, feedback.value), WIDTH, 1)


def batches(rows):
    """Short lists, and ones long enough to fill the log."""
    return st.builds(list.__mul__, st.lists(rows, max_size=8), st.sampled_from([1, 15]))


numbers = st.integers(0, 999)
labels = st.sampled_from([0, 1, 2, NO_LABEL])
actions = st.one_of(
    st.tuples(st.just("decide"), batches(numbers)),
    st.tuples(st.just("preview"), st.lists(numbers, max_size=5)),
    st.tuples(st.just("deliver"), st.lists(st.tuples(st.integers(-2, 40), labels), max_size=30)),
    st.tuples(
        st.just("replay"),
        batches(st.tuples(numbers, labels | st.none())),
        st.sampled_from([0, 1, 5, 70]),
    ),
    st.tuples(st.just("pickle")),
    st.tuples(st.just("release")),
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(actions, max_size=12), st.sampled_from([1, 4, 30, 1000]), st.sampled_from(Feedback))
def test_the_learner_hears_exactly_what_the_literal_driver_would_tell_it(script, limit, feedback):
    real, literal = blank_engine(limit, feedback), Literal(limit, feedback)
    for action in script:
        match action:
            case "decide", some:
                for number in some:
                    prediction = literal.decide(number)
                    assert real.decide(*row_for(number))[:6] == (literal.rows, *prediction)
            case "preview", some:
                assert predictions_in(real.preview(rows_for(some))) == list(
                    map(prediction_for, some)
                )
            case "deliver", some:
                for age, label in some:
                    row = literal.rows - age
                    assert real.deliver(row, label) == literal.deliver(row, label)
            case "replay", some, delay:
                codes = [NO_LABEL if label is None else label for _, label in some]
                lasting = [label is None for _, label in some]
                plan = plan_of(len(some), label=codes, delay=delay, lasting=lasting)
                batch = batch_of(rows_for([number for number, _ in some]), plan)
                with mock.patch.object(engine, "_SPARE_CELLS", 200):
                    real.run(batch)
                assert predictions_in(batch.predictions) == [
                    literal.decide(*row, delay) for row in some
                ]
            case ("release",):
                real.admit([real.release()])
            case ("pickle",):
                real = pickle.loads(pickle.dumps(real))
        assert real.state.events == literal.events
        cursor = real.pending.cursor[0]
        assert (cursor["awaited"], cursor["expired"]) == (len(literal.awaited()), literal.expired)


def test_one_label_that_never_comes_does_not_make_the_log_grow():
    real = blank_engine()
    real.decide(*row_for(4))
    for number in range(3000):
        row, *_ = real.decide(*row_for(number))
        real.deliver(row, 0)
    assert len(real.pending.entries) < 300
    assert real.deliver(1, 1)
    assert real.state.events[-1] == ("update", prediction_for(4), 4, 3000, row_for(4), 1)


def test_a_pending_row_gains_missing_values_when_rows_grow_wider():
    narrow = blank_engine()
    narrow.decide(*row_for(7))
    held = narrow.release()
    wide = Engine(narrow.state, narrow.pending, WIDTH + 1, 1)
    wide.admit([held])
    wide.deliver(1, 0)
    _, _, memo, _, (row, tokens, _), _ = wide.state.events[-1]
    np.testing.assert_equal((memo, row, tokens), (7, [7, -7, np.nan], [7000, 7001]))


def test_rows_of_the_wrong_shape_never_reach_the_learner():
    real, wide = blank_engine(), numeric_rows(np.zeros((3, WIDTH + 1)))
    for misuse in (
        lambda: real.decide([1.0], [], []),
        lambda: real.decide([1.0, 2.0], [5], []),
        lambda: real.preview(wide),
        lambda: real.replay(wide, np.zeros(3, np.int16), 0),
        lambda: real.replay(rows_for([1, 2]), np.zeros(3, np.int16), 0),
    ):
        with pytest.raises(ValueError, match="fit"):
            misuse()
    assert real.state.events == []
