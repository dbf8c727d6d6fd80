"""Declared labels: a closed list, descriptions, and guesses from their names."""

from pathlib import Path

import pytest

import demur as library
from demur import Classifier, InputError
from demur.commands.label_lists import read_labels
from tests.cascade.harness import model, tickets, truth

DESCRIBED = {"card_arrival": None, "7": "the exchange rate, for a café", "lost_phone": None}


def test_a_misspelt_label_is_refused_until_it_is_added():
    (own := model()).decide(row := tickets(1)[0], "a")
    with pytest.raises(InputError, match=r"'shiping' is not a declared label.*'shipping'"):
        own.label("a", "shiping")
    with pytest.raises(InputError, match="nearest is 'login'"):
        own.replay([row], ["log in"])
    own.set(labels=[*own.labels.names, "returns"])
    assert own.label("a", "Returns") == "learned"


def test_a_label_taken_off_the_list_is_refused_but_for_rows_that_have_it(tmp_path):
    (own := model()).replay(tickets(2), ids=["a", "b"])
    own.label("a", "login")
    own.set(labels=["billing", "shipping"])
    own.save(tmp_path / "s.demur")
    own = library.load(tmp_path / "s.demur")
    assert own.label("a", "login") == "repeated"
    with pytest.raises(InputError, match="not a declared label"):
        own.label("b", "login")


def test_a_removed_label_is_never_answered():
    rows = tickets(400)
    (own := model()).replay(rows, list(map(truth, rows)))
    assert "login" in set(own.preview(rows).answer)
    own.set(labels=["billing", "shipping"])
    assert set(own.replay(rows[:60]).answer) == {"billing", "shipping", None}


@pytest.mark.slow
def test_the_review_page_adds_a_label_on_purpose(serve):
    server = serve(model=model())
    server.decide(tickets(2), ["a", "b"])
    assert server.post("/label", json={"id": "a", "label": "returns"}).status_code == 422
    with library.load(server.folder / "s.demur").reading() as reader:
        event = reader.find("a").event
    assert server.post("/review", data={"row": event, "new_label": "returns"}).status_code == 303
    assert server.label(["b"], ["returns"]) == ["learned"]


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("a.txt", "card_arrival\r\n7: {}\r\n\r\nlost_phone", "utf-8-sig"),
        ("a.txt", "card_arrival\n7: {}\nlost_phone\n", "utf-16"),
        ("a.csv", 'Label,Description\ncard_arrival,\n7,"{}"\nlost_phone,\n', "utf-8"),
        ("a.csv", "card_arrival;\n7;{}\nlost_phone;\n", "utf-8-sig"),
        ("a.json", '{{"card_arrival": null, "7": "{}", "lost_phone": ""}}', "utf-8"),
    ],
)
def test_a_file_of_labels(name, text, encoding):
    Path(name).write_bytes(text.format(DESCRIBED["7"]).encode(encoding))
    assert read_labels(name) == DESCRIBED


def test_the_flag_takes_a_file(demur):
    Path("t.csv").write_text("x,y\n1,a\n2,b\n")
    assert "cannot read the labels in l.txt" in demur.refusal("run t.csv --label y --labels l.txt")
    Path("l.txt").write_text("a: the first\nb\n")
    options = demur("run t.csv --label y --labels l.txt")["options"]
    assert (options["labels"], options["label_descriptions"]) == (["a", "b"], [["a", "the first"]])


def test_names_give_guesses_but_no_answers_by_every_route(tmp_path):
    def new():
        return Classifier(labels=DESCRIBED, embed="text", feedback="reviewed", seed=0)

    texts = ["my new card has not come", "how many euros for a dollar?", "I mislaid my mobile"]
    rows, single = [{"text": text} for text in texts] * 7, new()
    made = list(new().replay(rows, ids=range(1, 22)))
    assert [x.guess for x in made[:3]] == list(DESCRIBED)
    assert {x.reason for x in made} == {"warming-up"}
    assert [single.decide(row) for row in rows[:2]] == made[:2]
    single.save(tmp_path / "s.demur")
    assert list(map(library.load(tmp_path / "s.demur").decide, rows[2:])) == made[2:]
