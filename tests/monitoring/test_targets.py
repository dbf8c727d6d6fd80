import pytest

from demur import Classifier
from demur.monitoring import advice, wording
from demur.monitoring.summaries import Unasked, Unchecked
from demur.report import write
from tests.monitoring.made_up import FRAUD, NONE, OK, labels, rows, summary


def status(*parts, **options):
    found = summary(*parts, **options).targets[0]
    return found.status, found.reason


def test_a_target_is_met_only_with_enough_checked_answers():
    assert status(rows(7), max_error=0.001) == ("unknown", "too-few")
    assert status(rows(59)) == ("unknown", "too-few")
    assert status(rows(60)) == ("met", None)
    (target,) = summary(rows(7), max_error=0.001).targets
    assert "needs 3,000 checked answers, and has 7" in wording.target_detail(target)


def test_few_answers_miss_a_target_only_beyond_chance():
    assert status(rows(6), rows(1, truth=FRAUD)) == ("unknown", "too-few")
    assert status(rows(3), rows(4, truth=FRAUD)) == ("missed", None)
    assert status(rows(94), rows(6, truth=FRAUD)) == ("missed", None)


def test_a_target_is_met_only_if_most_answers_are_checked():
    assert status(rows(5000), rows(40_000, truth=NONE)) == ("unknown", "mostly-unchecked")
    assert status(rows(5000), rows(4000, truth=NONE)) == ("unknown", "mostly-unchecked")
    assert status(rows(5000), rows(2000, truth=NONE)) == ("met", None)
    assert status(rows(100, truth=NONE)) == ("unknown", "no-labels")
    assert status(rows(100, answered=False)) == ("unknown", "no-answers")


def test_audits_stand_for_the_answers_only_if_most_have_come():
    unaudited, audits = rows(4000, truth=NONE), rows(100, audit=True)
    assert status(unaudited, audits, feedback="reviewed") == ("met", None)
    awaited = rows(150, truth=NONE, audit=True)
    assert status(unaudited, audits, awaited, feedback="reviewed")[1] == "mostly-unchecked"


def test_labels_that_nobody_asked_for_are_reported_and_bias_nothing():
    usual = rows(4000, truth=NONE), rows(198, audit=True), rows(2, truth=FRAUD, audit=True)
    found = summary(*usual, rows(300, truth=FRAUD), feedback="reviewed")
    assert found.unasked == Unasked(labels=300, mistakes=300)
    assert (found.targets[0].measured.rate, found.error) == (0.01, None)


def test_rows_without_a_guess_are_not_wrong_guesses():
    found = summary(rows(800, NONE, answered=False), rows(994), rows(6, truth=FRAUD))
    assert (found.guess_error.rate, found.no_guess) == (0.006, 800)


def test_unchecked_answers_are_expected_to_be_as_wrong_as_stated_or_as_the_checked_proved():
    unchecked = rows(500, truth=NONE, risk=0.02)
    assert summary(rows(100), unchecked).unchecked == Unchecked(500, pytest.approx(0.02))
    overconfident = summary(rows(90), rows(10, truth=FRAUD), unchecked)
    assert overconfident.unchecked.expected_error == pytest.approx(0.02 + 0.1 - 0.01)


def test_the_headline_names_the_worst_label_and_a_target_that_one_label_would_meet():
    found = summary(rows(980), rows(18, truth=FRAUD), rows(2, FRAUD, FRAUD))
    first, worst, trivial = wording.headline(found)
    assert "answered 100.0% of 1,000 rows" in first and "fraud: 90.0% of its rows" in worst
    assert trivial.startswith("Always answering ok would also have met") and "2.00%" in trivial
    assert len(wording.headline(summary(rows(500), rows(500, FRAUD, FRAUD)))) == 1


def test_many_labels_take_one_line_for_each_status():
    names = [f"kind{code}" for code in range(10)]
    parts = [rows(50, code, code) for code in range(9)]
    found = summary(*parts, rows(20, 0, 9), names=names, max_miss="auto")
    lines = wording.status_lines(found.targets)
    assert len(found.targets) == 11
    assert [kind for kind, _ in lines] == ["met", "missed", "met"] and "kind9" in lines[1][1]


@pytest.mark.parametrize(
    ("right", "frauds", "options", "said"),
    [
        (500, 500, {}, "the columns say little"),
        (800, 500, {}, "A higher --max-error"),
        (980, 500, {"max_miss": "auto"}, "A higher --max-miss"),
    ],
)
def test_when_little_is_answered_it_says_why(right, frauds, options, said):
    truth = [FRAUD, OK] * frauds
    guess = truth[:right] + [1 - label for label in truth[right:]]
    found = summary(rows(1000, guess, truth, answered=False), **options)
    (sentence,) = advice.on_summary(found, labels())
    assert sentence.startswith("Few rows were answered, because") and said in sentence


def test_labels_of_one_class_point_to_assume():
    found = summary(rows(30, answered=False), rows(900, truth=NONE, answered=False), names=["1"])
    (sentence,) = advice.on_summary(found, labels(["1"]))
    assert "--assume" in sentence and "--after" in sentence


def test_the_default_limit_on_misses_is_still_listed_after_an_eleventh_label(tmp_path):
    model, names = Classifier(), [f"kind{at % 10}" for at in range(1500)]
    model.replay([{"x": name} for name in names], names, ids=range(1500))
    model.replay([{"x": "kind1"}], ["knid1"], ids=[1500])
    found = write(model, tmp_path / "page.html")
    for targets in found["targets"], found["state"]["targets"]:
        assert sum(target["kind"] == "miss" for target in targets) == 11
