"""What holds for every public learner. A new subclass of `demur.Model` is tested unasked."""

import copy
import inspect
import pickle
import pkgutil
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river.naive_bayes import GaussianNB

import demur
from demur import models
from demur.core.driver import is_labelled
from demur.features.table_encoder import TableEncoder
from demur.learners.catalog import learner_named

ROWS = 600
DELAY = 7
EXACT = ("abstain-boost", "vote")  # These need labels that a threshold fits.

# For whichever learner has a parameter of this name: the required ones, and short epochs.
ARGUMENTS = {"score": "x", "model": GaussianNB(), "drift_rate": 0.02}
VARIANTS = {
    "reviewed": {"feedback": "reviewed", "audit": 0.3, "seed": 0},
    "answered": {"feedback": "answered", "labels": ["1", "0"]},
    "misses": {"max_miss": {"1": 0.2}},
}


def subclasses(base):
    for subclass in base.__subclasses__():
        yield subclass
        yield from subclasses(subclass)


def find_learners():
    for module in pkgutil.iter_modules(models.__path__, "demur.models."):
        import_module(module.name)
    for name in demur.__all__:
        getattr(demur, name)
    found = (kind for kind in subclasses(demur.Model) if kind.__module__.startswith("demur."))
    return sorted((kind for kind in found if "name" in vars(kind)), key=lambda k: k.name)


def takes(learner, *names):
    return inspect.signature(learner).parameters.keys() >= set(names)


def takes_delay(learner):
    return learner_named(learner.name).takes_delay


@dataclass(frozen=True)
class Case:
    learner: type
    variant: str | None
    delay: int

    def __str__(self):
        return "-".join(filter(None, [self.learner.name, self.variant, self.delay and "late"]))

    def new(self, **more):
        arguments = {name: value for name, value in ARGUMENTS.items() if takes(self.learner, name)}
        return self.learner(**copy.deepcopy(arguments | VARIANTS.get(self.variant, {})) | more)

    def takes_new_labels(self):
        """A declared list is closed."""
        return self.new().learner.max_labels > 2 and "labels" not in VARIANTS.get(self.variant, {})

    @cache  # noqa: B019
    def stream(self):
        """The hardest rows that the learner takes, and their labels, some of them empty."""
        model, random = self.new(), np.random.default_rng(0)
        x = random.random(ROWS)
        clean, takes_new_labels = model.name in EXACT, self.takes_new_labels()
        labels = np.where(x + random.normal(0, 0 if clean else 0.05, ROWS) > 0.5, "1", "0").tolist()
        rows = [{"x": value} for value in x.tolist()]
        for index, row in enumerate(rows):
            if takes_new_labels and index > 250 and row["x"] > 0.85:
                labels[index] = "late class"
            if index % 13 == 12:
                labels[index] = None
            if isinstance(model.learner.encoder, TableEncoder):
                row["colour"] = str(random.choice(["red", "green", "blue"]))
                row["note"] = f"word{index % 5} and word{int(4 * row['x'])} again today"
                row["gappy"] = random.normal() if index % 3 else None
                if index > 150:
                    row["late column"] = row["x"] + random.normal()
        return rows, labels

    def replay(self, model, start=0, stop=ROWS):
        rows, labels = self.stream()
        return list(model.replay(rows[start:stop], labels[start:stop], self.delay))

    @cache  # noqa: B019
    def unbroken(self):
        return self.replay(self.new())


LEARNERS = find_learners()
CASES = [
    Case(learner, variant, delay)
    for learner in LEARNERS
    for variant in (None, *VARIANTS)
    if takes(learner, *VARIANTS.get(variant, ()))
    for delay in {DELAY * takes_delay(learner), *([] if variant else [0])}
]


def marked(case):
    """A wrapped model that learns has kernels of its own, which take a minute to compile."""
    return pytest.param(case, marks=pytest.mark.slow if case.learner is demur.Wrapped else ())


@pytest.fixture(params=list(map(marked, CASES)), ids=str)
def case(request):
    return request.param


def without_ids(decisions):
    return [decision[1:] for decision in decisions]


def label_if_asked(model, decision, label):
    """A replay withholds the labels that the feedback mode does not ask for."""
    if is_labelled(model.learner.feedback.value, decision.reason is None, decision.audit):
        model.label(decision.id, label)


def test_every_learner_is_found_and_exported():
    names = {learner.name for learner in LEARNERS}
    assert names >= {"default", "score", "abstain-boost", "drift", "drift-epochs", "drift-erm"}
    assert len(names) == len(LEARNERS)
    assert all(getattr(demur, learner.__name__) is learner for learner in LEARNERS)


def test_it_learns_the_stream(case):
    """Or the tests below would compare nothing but abstentions."""
    pairs = zip(case.unbroken(), case.stream()[1], strict=True)
    right = [d.answer == label for d, label in pairs if d.answer is not None and label]
    assert len(right) > ROWS / 10 and np.mean(right) > 0.7


def test_decisions_are_well_formed(case):
    for number, decision in enumerate(case.unbroken(), 1):
        assert decision.id == number
        assert decision.answer == (None if decision.reason else decision.guess)
        assert decision.reason or decision.guess is not None
        assert decision.risk is None or 0 <= decision.risk <= 1
        assert not (decision.audit and decision.reason)


def test_predicting_before_learning_works(case):
    rows, _ = case.stream()
    decisions = [*case.new().preview(rows[:3]), case.new().decide(rows[0])]
    assert len(decisions) == 4
    if case.variant != "answered":
        assert all(decision.answer is None for decision in decisions)


def test_predicting_changes_nothing_learned(case):
    model, (rows, _), decisions = case.new(), case.stream(), []
    for start, stop in pairwise([0, 1, 20, 140, 400, ROWS]):
        model.preview(rows[::-7])
        decisions += case.replay(model, start, stop)
    assert decisions == case.unbroken()


@pytest.mark.slow
@pytest.mark.parametrize("learned", [20, 400])
def test_a_preview_is_what_each_row_would_get_next(case, learned):
    model, (rows, _) = case.new(), case.stream()
    case.replay(model, 0, learned)
    coming = rows[learned:]
    previews = without_ids(model.preview(coming))
    assert previews == without_ids(model.preview(coming[::-1]))[::-1]
    assert previews[0] == case.unbroken()[learned][1:]


def test_row_by_row_equals_replay(case):
    model, (rows, labels), decisions = case.new(), case.stream(), []
    for index, row in enumerate(rows):
        decisions.append(model.decide(row))
        if index >= case.delay:
            due = index - case.delay
            label_if_asked(model, decisions[due], labels[due])
    # In `replay` an empty label says that none will come, while here the row goes on waiting.
    assert decisions == [
        decision._replace(id=decision.id + 1)
        for decision in case.new().replay(rows, labels, case.delay, ids=range(ROWS))
    ]


@pytest.mark.slow
def test_row_by_row_equals_replay_without_ids(case):
    model, (rows, labels), decisions = case.new(), case.stream(), []
    rows, labels = zip(*(pair for pair in zip(rows, labels, strict=True) if pair[1]), strict=True)
    for index, row in enumerate(rows):
        decisions.append(model.decide(row))
        if index >= case.delay:
            label_if_asked(model, decisions[index - case.delay], labels[index - case.delay])
    assert decisions == list(case.new().replay(rows, labels, case.delay))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=str)
@settings(derandomize=True, deadline=None, max_examples=4)
@given(cuts=st.lists(st.integers(0, 40) | st.integers(0, ROWS), min_size=2, max_size=8))
def test_any_chunking_agrees(case, cuts):
    model, decisions = case.new(), []
    for start, stop in pairwise([0, *sorted(cuts), ROWS]):
        decisions += case.replay(model, start, stop)
    assert decisions == case.unbroken()


@pytest.mark.slow
def test_a_seed_repeats(case):
    seeded = {"seed": 5} if takes(case.learner, "seed") else {}
    first = case.replay(case.new(**seeded))
    np.random.seed(1)  # No learner may draw on the global generator.
    assert case.replay(case.new(**seeded)) == first
    if case.variant == "reviewed":
        assert first != case.unbroken()


@pytest.mark.parametrize("row", [0, 1, 30, 320])
def test_no_decision_depends_on_a_label_not_yet_due(case, row):
    rows, labels = case.stream()
    stop = row + case.delay + 1  # The label of `row` comes just after the last of these.
    flipped = ["0" if label == "1" else "1" for label in labels[row:stop]]
    unheard_of = ["other"] * len(flipped) if case.takes_new_labels() else flipped
    # A label that contradicts its class stops a learner, so that one's is only withheld.
    for future in [
        [None] * len(flipped),
        *[flipped, unheard_of] * (case.learner.name not in EXACT),
    ]:
        decisions = case.new().replay(rows[:stop], labels[:row] + future, case.delay)
        assert list(decisions) == case.unbroken()[:stop]


@pytest.mark.slow
@pytest.mark.parametrize("row", [0, 3, 300])
@pytest.mark.parametrize("way", ["checkpoint", "pickle"])
def test_resuming_equals_an_unbroken_run(case, row, way, tmp_path):
    model = case.new()
    before = case.replay(model, 0, row)
    if way == "checkpoint" and takes(case.learner, "model"):
        with pytest.raises(demur.InputError, match="use pickle"):
            model.save(tmp_path / "model.demur")
        return
    if way == "checkpoint":
        model.save(tmp_path / "model.demur")
        resumed = demur.load(tmp_path / "model.demur")
    else:
        resumed = pickle.loads(pickle.dumps(model))
    assert before + case.replay(resumed, row) == case.unbroken()
    assert before + case.replay(model, row) == case.unbroken()


@pytest.mark.slow
def test_inputs_are_neither_changed_nor_kept(case):
    def run(scribble):
        model, (rows, labels) = case.new(), case.stream()
        x, y = np.array([[row["x"]] for row in rows[:200]]), np.array(labels[:200], object)
        original, row = x.copy(), dict(rows[200])
        early = model.replay({"x": x[:, 0]}, y, case.delay)
        waiting = model.decide(row, id="waiting")
        assert (x == original).all() and y.tolist() == labels[:200] and row == rows[200]
        if scribble:
            x[:], y[:], row["x"], early.predictions["guess"], early.truth[:] = 9.0, "0", 9.0, 0, 0
        assert model.decide(rows[200], id="waiting") == waiting
        model.label("waiting", labels[200])
        return case.replay(model, 201)

    assert run(scribble=True) == run(scribble=False)
