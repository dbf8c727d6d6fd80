"""Counts agree with their nouns and verbs."""

import pytest

from demur.errors import number_of
from tests.cli.harness import orders, write


@pytest.mark.parametrize(
    ("count", "expected"),
    [(0, "0 rows"), (1, "1 row"), (1001, "1,001 rows"), ("1", "1 row"), ("0 to 1", "0 to 1 rows")],
)
def test_only_one_is_singular(count, expected):
    assert number_of(count, "row") == expected


def test_commands_on_a_single_row_use_the_singular(demur):
    write("one.csv", [orders(1)[0] | {"label": ""}])
    lines = "run one.csv --label label --id id --key kind --state s", "inspect s", "log s"
    printed = " ".join(map(demur.text, [*lines, "export s --out out.csv"]))
    assert "1 key, 1 row decided, 1 awaits a label" in " ".join(printed.split())
    assert "1 rows" not in printed and "1 keys" not in printed
