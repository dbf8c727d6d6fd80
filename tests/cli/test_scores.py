import numpy as np

from tests.cli.harness import read, without, write


def tickets(count, first=0):
    random = np.random.default_rng(first)
    rows = []
    for number, chances in enumerate(random.dirichlet([0.1] * 3, count).round(4), first):
        scores = dict(zip(["p_billing", "p_login", "p_other"], chances.tolist(), strict=True))
        label = max(scores, key=scores.get)[2:]
        rows.append({"id": number, "p_id": "x", "note": "hello", **scores, "label": label})
    return rows


def test_a_column_for_each_label_over_two_days(demur):
    write("monday.csv", tickets(600))
    write("tuesday.csv", without(tickets(50, 600), "note", "label"))
    demur("run monday.csv --label label --id id --ignore p_id --scores p_* --state s.demur")
    demur("run tuesday.csv --state s.demur --probabilities --out out.csv")
    decisions = read("out.csv")
    assert [row["guess"] for row in decisions] == [row["label"] for row in tickets(50, 600)]
    assert sum(row["answer"] != "" for row in decisions) > 25
    assert {name for name in decisions[0] if name[:2] == "p_"} == {
        "p_billing",
        "p_login",
        "p_other",
    }
    assert "named after them" in demur.refusal("set s.demur --rename-label login=access")


def test_a_pattern_must_match_several_columns_of_numbers(demur):
    write("a.csv", tickets(20))
    assert "matches 0 of the columns" in demur.refusal("run a.csv --label label --scores q_*")
    assert "column 'p_id'" in demur.refusal("run a.csv --label label --scores p_*")
