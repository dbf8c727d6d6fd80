"""Finding rows in the record."""

import pytest

import demur
from demur.runtime import search
from demur.storage.search import RowFilter


@pytest.mark.parametrize(
    ("blocking", "silent"),
    [("auto", {"approved", "released"}), (None, {"approved", "declined", "released"})],
)
def test_silence_labels_no_blocked_row(blocking, silent):
    options = {"time": "at", "assume": "ok", "after": "1d", "labels": ["ok", "fraud"]}
    with demur.open("m.demur", demur.Scored("p", blocking=blocking, **options)) as model:
        for id, action in ("approved", "ok"), ("declined", "fraud"), ("released", "fraud"):
            model.decide({"p": 0.5, "at": "2026-03-01 10:00"}, id=id, action=action)
        model.record_action("released", "ok")
        model.decide({"p": 0.5, "at": "2026-03-03 10:00"}, id="young")
        with model.reading() as reader:
            every, honest = (
                search.find(reader, wanted, reader.header.event, 10).rows
                for wanted in (RowFilter(), RowFilter(label="ok"))
            )
        similar = model.explain("young")["similar"]
    assert len(every) == 4
    assert {each.row.id for each in every if each.label} == silent
    assert {each.row.id for each in honest} == {each["id"] for each in similar} == silent
