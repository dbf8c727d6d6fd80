"""The flags for misses, costs and the review budget."""

import pytest

from tests.cli.harness import orders, read, write

RUN = "run in.csv --label label --id id"


@pytest.fixture(autouse=True)
def rows(demur):
    write("in.csv", orders())


def misses(summary):
    return sorted(each["target"] for each in summary["targets"] if each["kind"] == "miss")


def test_every_label_has_a_limit_on_misses_until_it_is_lifted(demur):
    assert misses(demur(RUN)) == [0.25, 0.25]
    assert misses(demur(f"{RUN} --max-miss 10% --max-miss spam=0.2")) == [0.1, 0.2]
    assert misses(demur(f"{RUN} --max-miss none --state m.demur")) == []
    assert "contradicts" in demur.refusal(f"{RUN} --max-miss 0.1 --state m.demur")
    assert demur("set m.demur --max-miss 0.25")["changes"] == {"max_miss": [None, 0.25]}


def test_a_budget_caps_the_reviews_and_can_be_lifted(demur):
    found = demur(f"{RUN} --review-budget 5% --cost spam=3 --out out.csv --state m.demur")
    decisions = read("out.csv")
    assert found["targets"] == []
    assert 20 <= sum(not row["answer"] for row in decisions if row["guess"]) <= 30
    assert all(float(row["priority"]) > 0 for row in decisions)
    assert demur("set m.demur --review-budget none")["changes"]["max_error"] == [None, 0.05]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--review-budget 0/day", "--review-budget must allow at least one review"),
        ("--review-budget 150", "as in 150/day"),
        ("--review-budget 9/day", "--time"),
        ("--cost 5", "LABEL=NUMBER"),
        ("--cost spam=much", "LABEL=NUMBER"),
        ("--cost spam=-1", "the cost of 'spam'"),
        ("--max-miss none --max-miss spam=0.1", "--max-miss takes a rate"),
    ],
)
def test_bad_flags(demur, flags, message):
    assert message in demur.refusal(f"{RUN} {flags}")
