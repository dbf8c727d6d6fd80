"""A follower of a record gives exactly what a fresh pass over that record gives."""

from contextlib import closing, suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import UNSET

from demur import InputError, Keyed, Scored
from demur.monitoring.follower import Follower
from demur.monitoring.histograms import Histograms
from demur.runtime.monitoring_view import MonitoringView
from tests.runtime.streams import retract_latest_label

MODELS = {
    "plain": lambda: Scored("score", time="at", weight="amount"),
    "keyed": lambda: Keyed(Scored("score", time="at", feedback="reviewed", audit=0.3), "shop"),
    "blocking": lambda: Scored("score", time="at", weight="amount", blocking="fraud", audit=0.3),
    "assuming": lambda: Scored("score", time="at", assume="ok", after="2h", weight="amount"),
}


class Story:
    """A model, and the things that can happen to it."""

    def __init__(self, model, seed):
        self.model, self.random, self.truth = model, np.random.default_rng(seed), []
        self.now = 1.7e9

    def decide(self, labelled=False):
        first, scores, rows = len(self.truth), self.random.beta(0.2, 0.4, 120), []
        for score in scores.tolist():
            self.now += 60
            shop, amount = str(self.random.integers(3)), 100 * self.random.random()
            rows.append({"score": score, "at": self.now, "shop": shop, "amount": amount})
            self.truth.append("fraud" if self.random.random() < score else "ok")
        labels = self.truth[first:] if labelled else None
        self.model.replay(rows, labels, ids=range(first, len(self.truth)))

    def replay(self):
        self.decide(labelled=True)

    def label(self):
        for id in self._some(60):
            self.model.label(id, self.truth[id], reviewer="night")

    def correct(self):
        for id in self._some(3):
            self.model.label(
                id, str(self.random.choice(["ok", "fraud"])), correct=True, reviewer="day"
            )

    def act(self):
        for id in self._some(20):
            self.model.record_action(id, str(self.random.choice(["ok", "fraud", "review"])))

    def retract(self):
        retract_latest_label(self.model)

    def undo(self):
        with suppress(InputError):  # There may be no batch of labels.
            self.model.undo()

    def forget(self):
        self.model.forget(self._some(2))

    def set_target(self):
        self.model.set(max_error=float(self.random.choice([0.1, 0.2])))

    def set_clock_back(self):
        self.now -= 1e6
        self.decide()

    def _some(self, count):
        return self.random.integers(len(self.truth), size=count).tolist()


STEPS = [name for name in vars(Story) if not name.startswith("_")]


def followed(follower, model):
    follower.follow(reader := MonitoringView(model._runtime.reader()))
    return reader


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.integers(0, 99),
    st.lists(st.tuples(st.sampled_from(STEPS), st.booleans()), min_size=4, max_size=10),
)
def test_it_equals_a_fresh_pass_whatever_happens(name, seed, steps):
    story = Story(MODELS[name](), seed)
    with closing(Follower()) as follower:
        for step, looks in [("replay", True), *steps, ("label", True)]:
            getattr(story, step)()
            if not looks:
                continue
            reader = followed(follower, story.model)
            state = reader.state()
            for after in reader.event_before("1h"), 0:
                pages = reader.pages(state.labels, after, state.event)
                fresh = state.summarise(pages, reader.models, histograms := Histograms())
                assert follower.state.summarise(follower.pages(after), reader.models) == fresh

            # These three come only from a pass over the rows, such as the one above.
            fresh.worst_window, fresh.keys = None, UNSET
            if fresh.triage:
                fresh.triage.hindsight = []
            assert follower.aggregate.summary(reader.models) == fresh
            for counts in Histograms.by_risk, lambda each: each.over_time()[1]:
                assert np.array_equal(counts(follower.histograms).sums, counts(histograms).sums)


def test_it_reads_each_row_once_while_the_past_is_not_edited(monkeypatch):
    read, pages = [], MonitoringView.pages

    def counted_pages(*arguments):
        for page in pages(*arguments):
            read.append(len(page.rows))
            yield page

    monkeypatch.setattr(MonitoringView, "pages", counted_pages)
    story = Story(MODELS["assuming"](), 0)
    with closing(Follower()) as follower:
        for step in (
            "replay",
            "decide",
            "label",
            "correct",
            "act",
            "retract",
            "set_target",
            "decide",
        ):
            getattr(story, step)()
            followed(follower, story.model)
    assert read == [120, 120, 120]


def test_after_a_failure_it_starts_again(monkeypatch):
    story = Story(MODELS["plain"](), 0)
    with closing(Follower()) as follower:
        story.replay()
        followed(follower, story.model)
        story.decide()
        with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
            patch.setattr(MonitoringView, "pages", lambda *_: 1 / 0)
            followed(follower, story.model)
        followed(follower, story.model)
        assert follower.aggregate.summary().rows == 240


def test_the_count_of_decisions_does_not_fall_when_rows_are_forgotten():
    story = Story(MODELS["plain"](), 0)
    story.replay()
    before = MonitoringView(story.model._runtime.reader()).decision_counts()
    story.forget()
    after = MonitoringView(story.model._runtime.reader()).decision_counts()
    assert after == before and sum(before.values()) == 120
