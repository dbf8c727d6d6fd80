"""Lists of labels with titles, other orders of columns and pasted spaces."""

import pytest

from demur.commands.label_lists import read_labels

DESCRIBED = {"ok": "an honest payment", "fraud": "a stolen card"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "Our labels,\n,\nlabel,description\nok,an honest payment\nfraud,a stolen card\n"),
        ("a.csv", "Description,Label\nan honest payment,ok\na stolen card,fraud\n"),
        ("a.csv", "id,name,description\n1,ok,an honest payment\n2,fraud,a stolen card\n"),
        ("a.txt", "ok:\tan honest payment\r\nfraud:\xa0a stolen card\r\n"),
    ],
    ids=["title", "reversed", "numbered", "spaces"],
)
def test_the_labels_are_found_beside_their_descriptions(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_labels(str(tmp_path / name)) == DESCRIBED


def test_a_label_that_could_be_a_heading_is_kept_below_the_first_line(tmp_path):
    (tmp_path / "a.csv").write_text("price,what it costs\nname,what it is called\ndescription,\n")
    assert list(read_labels(str(tmp_path / "a.csv"))) == ["price", "name", "description"]
