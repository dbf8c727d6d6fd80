"""Finding rows in the record."""

import pytest

import demur
import demur.report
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


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_backtests_declines_blocked_nothing_unlike_live_ones(place, has_ids):
    def rows(first, count):
        return [
            {"p": at % 2, "amount": 1, "at": 1.7e9 + 600 * at} for at in range(first, first + count)
        ]

    def ids(first, count):
        return range(first, first + count) if has_ids else None

    options = {"time": "at", "assume": "ok", "after": "1h", "labels": ["ok", "fraud"]}
    reports = ["fraud" if at % 2 and at % 50 != 49 else None for at in range(1000)]
    with demur.open(place, demur.Scored("p", max_error=0.2, weight="amount", **options)) as model:
        past = model.replay(rows(0, 1000), reports, ids=ids(0, 1000))
        model.replay(rows(1000, 40), ids=ids(1000, 40))
        with model.reading() as reader:
            found = search.find(reader, RowFilter(answer="fraud"), reader.header.event, 2000).rows
        outcome = demur.report.write(model, "page.html")["triage"]["outcome"]
    false_declines = sum(x == "fraud" and not y for x, y in zip(past.answer, reports, strict=True))
    assert false_declines > 10
    assert sum(each.label == "ok" for each in found) == false_declines
    assert {each.label for each in found if each.row.number > 1000} == {None}
    assert outcome["false_declines"]["bounds"]["rows"][0] == false_declines
