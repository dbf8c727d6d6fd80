import pyarrow as pa

from demur.features.frames import as_table
from demur.features.table_encoder import TableEncoder
from demur.features.tokens import token
from demur.features.vocabulary import named_tokens


def test_words_and_categories_are_named_but_nothing_private():
    rows = [{"Shop": "Red Car", "note": "call 5550100 or ann@example", "x": 1.5}]
    rows += [{f"rare{row}": "blue"} for row in range(40)]
    named = named_tokens(TableEncoder(), as_table(rows))
    assert named["Shop"] == {token("shop", term): term for term in ("red", "car", "red car")}
    assert [*named["note"].values()] == ["call", "or", "ann", "example"]
    assert [*named["rare7"].values()] == ["blue"]
    assert "x" not in named


def test_long_texts_give_their_common_words_and_no_cut_ones():
    texts = [f"No. {row} " + "wonderful refund " * 300 for row in range(999)]
    terms = named_tokens(TableEncoder(), pa.table({"note": texts}))["note"].values()
    assert {term for term in terms if not term.isdigit()} == {"no", "wonderful", "refund"}
