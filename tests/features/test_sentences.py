import json
import shutil
import sys

import numpy as np
import pytest

from demur.errors import InputError
from demur.features import sentences
from demur.features.table_encoder import Features
from tests.features.paths import by_row, by_table

TEXTS = ["My card has not arrived", "where is the card I ordered?", "What is the exchange rate?"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(
        sentences._folder(sentences.DEFAULT_MODEL),
        tmp_path / "model",
        ignore=lambda *_: ["model.onnx"],
    )


def test_like_meanings_lie_close():
    encoder = Features(embed="Text")
    card, same, other = (np.array(encoder.encode_row({"text": text})[0]) for text in TEXTS)
    assert encoder.kinds == ["embedding"] * 384
    assert card @ card == pytest.approx(1)
    assert card @ same > card @ other + 0.3


def test_an_embedding_does_not_depend_on_its_batch():
    cells = [None, *TEXTS, "", "word " * 400, 42, "👍"]
    rows = [{"text": cells[row % len(cells)], "x": row / 3} for row in range(56)]
    assert by_table(Features(embed=["text"]), rows) == by_row(Features(embed=["text"]), rows)


def test_a_state_takes_its_model_from_anywhere_and_refuses_another(folder, tmp_path):
    first = Features(embed="text")
    expected = by_row(first, [{"text": TEXTS[0]}])
    moved = Features(embed="text", embed_model=folder)
    moved.restore(json.loads(json.dumps(first.snapshot())))
    assert by_row(moved, [{"text": TEXTS[0]}]) == expected

    other = shutil.copytree(folder, tmp_path / "other")
    (other / "1_Pooling").mkdir()
    (other / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    changed = Features(embed="text", embed_model=other)
    changed.restore(first.snapshot())
    with pytest.raises(InputError, match="differs from the one that this state learned with"):
        changed.encode_row({"text": TEXTS[0]})
    assert changed.snapshot() == first.snapshot()


def test_a_model_that_cannot_be_loaded_is_named(folder, tmp_path):
    (folder / "onnx/model_quantized.onnx").write_bytes(b"not a model")
    causes = {
        tmp_path / "absent": "no such folder",
        tmp_path: "needs tokenizer.json",
        folder: "(?i)protobuf",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match="cannot load the embedding model") as raised:
            Features(embed="text", embed_model=path).encode_row({"text": "hello"})
        raised.match(cause)


def test_without_the_extra_the_error_names_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="the embed extra is missing"):
        Features(embed="text", embed_model=tmp_path).encode_row({"text": "hello"})


def test_options_that_contradict_are_refused():
    with pytest.raises(InputError, match="needs a column to embed"):
        Features(embed_model="some/model")
    with pytest.raises(InputError, match="'zip' cannot be embedded"):
        Features({"zip": "number"}, embed="zip")
