import pytest

from tests.cli.harness import orders, without, write

RUN = "run in.csv --label label"


def relabelled(*names):
    return [row | {"label": names[i % len(names)]} for i, row in enumerate(orders(60))]


def test_versions_are_separate_labels_and_the_summary_lists_what_it_merged(demur):
    write("in.csv", relabelled("2.1", "2.10", "1", "1.0", "NA"))
    summary = demur(RUN)
    assert [row["label"] for row in summary["labels"]] == ["2.1", "2.10", "1"]
    assert "Spellings read as one label: '1' = '1.0'." in summary["notes"]
    assert "Labels read as blank: 'NA'." in summary["notes"]


@pytest.mark.parametrize("extra", ["", "--key kind", "--feedback reviewed"])
def test_na_among_regions_stops_the_run_until_it_is_settled(demur, extra):
    write("in.csv", relabelled("NA", "EU", "APAC"))
    assert "--na label or --na blank" in demur.refusal(f"{RUN} {extra}")
    for meaning, names in [("label", {"NA", "EU", "APAC"}), ("blank", {"EU", "APAC"})]:
        assert {row["label"] for row in demur(f"{RUN} {extra} --na {meaning}")["labels"]} == names


def test_late_labels_settle_na_once(demur):
    rows = relabelled("EU", "NA")
    write("in.csv", without(rows, "label"))
    write("first.csv", rows[:30])
    write("second.csv", rows[30:])
    demur("run in.csv --id id --state m.demur")
    assert "--na label" in demur.refusal("label first.csv --state m.demur")
    assert demur("label first.csv --state m.demur --na label")["outcomes"]["learned"] == 30
    assert demur("label second.csv --state m.demur")["outcomes"]["learned"] == 30
