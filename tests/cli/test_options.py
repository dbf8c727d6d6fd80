"""The flags that derive from the learners' configurations."""

import re

import pytest

from demur.commands.settings import flag
from demur.learners.config import OPTIONS
from tests.cli.harness import orders, write

DERIVED = {"--audit-seed", "--label-descriptions", "--removed-labels"}  # From other options.


def flags_of(demur, command):
    return set(re.findall(r"^\W+(--[a-z-]+)", demur.text(f"{command} --help"), re.M))


def test_each_option_has_a_flag_wherever_it_applies(demur, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    every = {flag(name) for name in OPTIONS}
    for command in ("run", "serve"):
        assert every - flags_of(demur, command) == DERIVED
    changeable = {flag(name) for name, option in OPTIONS.items() if option.changeable}
    assert every & flags_of(demur, "set") == changeable - DERIVED


@pytest.mark.parametrize("option", ["--max-error", "--labels", "--assume", "--positive"])
def test_a_flag_for_labels_does_not_take_the_next_flag_as_its_value(demur, option):
    assert f"{option} lacks its value" in demur.refusal(f"run a.csv --label y {option}=--json")


def test_set_changes_the_limit_on_pending_rows_and_lifts_it(demur):
    write("a.csv", orders(50))
    assert demur("run a.csv --label label --id id --state s")["options"]["max_pending"] is None
    assert "no limit" in demur.text("inspect s")
    assert demur("set s --max-pending 20")["changes"] == {"max_pending": [None, 20]}
    assert demur("set s --max-pending none")["changes"] == {"max_pending": [20, None]}
    assert "whole number or none" in demur.refusal("set s --max-pending many")


def test_set_changes_one_role_and_keeps_the_others(demur):
    write("a.csv", orders(50))
    write("b.csv", orders(50, first=51))
    demur("run a.csv --label label --id id --role kind=category --state s")
    assert "b" in demur.text("set s --role b=category").split("was")[0].split("roles")[1]
    demur("run b.csv --state s")
    state = demur("inspect s")
    assert state["options"]["roles"] == {"kind": "category", "b": "category"}
    assert {column["name"]: column["role"] for column in state["columns"]}["b"] == "category"
    assert "must be one of" in demur.refusal("set s --role a=colour")
