"""Uploading files of labels, in Chromium. The tests share a server, and label different rows."""

import io

import pytest
from openpyxl import Workbook

from demur import Scored
from tests.runtime.streams import SWAP, day
from tests.service.browsing import assert_accessible, click

ROWS, LABELS, IDS = day(2000)


@pytest.fixture(scope="module")
def server(shared_server):
    model = Scored("a")
    model.replay(ROWS[:1500], LABELS[:1500], ids=IDS[:1500])
    model.replay(ROWS[1500:], ids=IDS[1500:])
    return shared_server(model=model)


def upload(page, server, name, content):
    page.goto(f"{server.url}/upload")
    page.set_input_files("[name=file]", {"name": name, "mimeType": "text/csv", "buffer": content})
    click(page, "Preview")


def lines(*rows, encoding="utf-8"):
    return "\r\n".join(";".join(row) for row in rows).encode(encoding)


def labels_of(server, ids):
    return [server.get(f"/decisions/{id}").json()["label"] for id in ids]


@pytest.mark.slow
def test_a_file_is_previewed_learned_and_undone(server, visit):
    page, ids, labels = visit(server.link), IDS[1500:1600], LABELS[1500:1600]
    upload(
        page, server, "a.csv", lines(("id", "label"), *zip(ids, map(SWAP.get, labels), strict=True))
    )
    assert "probably swapped" in page.inner_text(".warning")
    ticket = page.get_attribute("[name=ticket]", "value")
    assert server.post("/learn", data={"ticket": ticket}).status_code == 409

    rows = ("Réf", "Résultat"), *zip(ids, labels, strict=True), ("nobody", "ham")
    upload(page, server, "new labels.csv", lines(*rows, encoding="cp1252"))
    assert "“Encoding”" in page.inner_text("#trouble") and "--" not in page.inner_text("main")
    page.get_by_label("Encoding").select_option("cp1252")
    click(page, "Preview again")
    page.select_option("select[name=id]", "Réf")
    page.select_option("select[name=label]", "Résultat")
    click(page, "Preview again")
    assert "100 of 101 rows would be recorded" in page.inner_text("h1")
    assert f"spam\t{labels.count('spam')}" in page.inner_text("#counts")
    assert "Résultat" in page.inner_text("#used") and ids[0] in page.inner_text("#sample")
    assert "nobody" in page.inner_text("#outcomes") and not page.locator(".warning").count()
    assert labels_of(server, ids[:3]) == [None] * 3
    assert_accessible(page)
    click(page, "Learn these labels")
    assert "100 of the 101 labels in new labels.csv" in page.inner_text("#notice")
    assert labels_of(server, ids[:3]) == labels[:3]
    assert_accessible(page)

    page.locator("tr", has_text="new labels.csv").get_by_text("Undo").click()
    page.wait_for_url("**/unbatch*")
    assert_accessible(page)
    click(page, "Undo it")
    assert labels_of(server, ids[:3]) == [None] * 3
    assert server.post("/upload", content=b"id,label").status_code == 400


@pytest.mark.slow
def test_a_workbook_is_learned_sheet_by_sheet_and_an_odd_one_needs_confirming(server, visit):
    spam, ham = (
        [id for id, x in zip(IDS[1600:], LABELS[1600:], strict=True) if x == label][:20]
        for label in ("spam", "ham")
    )
    book, content = Workbook(), io.BytesIO()
    book.active.append(["These are the reports of March"])
    for title, rows in (
        ("Week 1", [("id", "label"), *((id, "spam") for id in spam)]),
        ("Week 2", zip(ham)),
    ):
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    upload(page := visit(server.link), server, "march.xlsx", content.getvalue())
    assert "only Week 1 is read" in page.inner_text("#sheets")
    click(page, "Learn these labels")
    assert "a label for all" in page.inner_text("#trouble")
    page.get_by_label("Or label them all").select_option("ham")
    click(page, "Preview again")
    assert "100% of its labels are “ham”, against 0% of theirs" in page.inner_text(".warning")
    page.get_by_label("I have checked").check()
    click(page, "Learn these labels")
    assert labels_of(server, spam + ham) == ["spam"] * 20 + ["ham"] * 20


def test_a_file_of_only_the_assumed_label_is_not_learned_unasked(serve):
    server = serve("--score a --labels ok,fraud --time at --assume ok --after 14d")
    server.decide([{"a": 1, "at": "2026-03-01 10:00"}], ["r1"])
    sent = server.post("/upload", files={"file": ("chargebacks.csv", b"id,label\nr1,OK\n")})
    refusal = server.post("/learn", data={"ticket": sent.headers["location"].partition("=")[2]})
    assert refusal.status_code == 409 and "silence already stands for" in refusal.text
