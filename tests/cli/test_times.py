"""Time formats, zones and weights from the command line."""

from tests.cli.harness import write


def test_each_label_file_has_its_own_date_order(demur):
    write("rows.csv", [{"id": id, "at": "2026-01-03 10:00", "x": 1} for id in "ab"])
    write("eu.csv", [{"id": "a", "label": "ok", "reported": "14/01/2026 09:00"}])
    write("us.csv", [{"id": "b", "label": "fraud", "reported": "02/09/2026 09:00"}])
    demur("run rows.csv --id id --time at --state m.demur")
    options = "--state m.demur --id id --label label --label-time reported"
    demur(f"label eu.csv {options}")
    assert "--time-format" in demur.refusal(f"label us.csv {options}")
    demur(f"label us.csv {options} --time-format mdy")
    write("more.csv", [{"id": "c", "at": "02/03/2026", "x": 1}])
    assert "--time-format" in demur.refusal("run more.csv --state m.demur")
