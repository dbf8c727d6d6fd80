import json
import shutil
import sys

import numpy as np
import pytest

from demur.errors import InputError
from demur.features import sentences
from demur.features.embedded import Embedded
from demur.features.table_encoder import TableEncoder
from tests.features.paths import by_row, by_table

TEXTS = ["My card has not arrived", "where is the card I ordered?", "What is the exchange rate?"]
QUERY = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(
        sentences._located(sentences.DEFAULT_MODEL, None)[0],
        tmp_path / "model",
        ignore=lambda *_: ["model.onnx"],
    )


def test_like_meanings_lie_close():
    encoder = TableEncoder(embed="Text")
    card, same, other = (np.array(encoder.encode_row({"text": x})[0][:-1]) for x in TEXTS)
    assert encoder.kinds == ["embedding"] * 384 + ["text"]
    assert card @ card == pytest.approx(1)
    assert card @ same > card @ other + 0.3


def test_an_embedding_does_not_depend_on_its_batch():
    cells = [None, *TEXTS, "", "word " * 400, 42, "👍"]
    rows = [{"text": cells[row % len(cells)], "x": row / 3} for row in range(56)]
    assert by_table(TableEncoder(embed=["text"]), rows) == by_row(
        TableEncoder(embed=["text"]), rows
    )


def test_a_state_takes_its_model_from_anywhere_and_refuses_another(folder, tmp_path):
    first = TableEncoder(embed="text")
    expected = by_row(first, [{"text": TEXTS[0]}])
    moved = TableEncoder(embed="text", embed_model=folder)
    moved.restore(json.loads(json.dumps(first.snapshot())))
    assert by_row(moved, [{"text": TEXTS[0]}]) == expected

    other = shutil.copytree(folder, tmp_path / "other")
    (other / "1_Pooling").mkdir()
    (other / "1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    changed = TableEncoder(embed="text", embed_model=other)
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
            TableEncoder(embed="text", embed_model=path).encode_row({"text": "hello"})
        raised.match(cause)


def test_without_the_extra_the_error_names_it(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match="the embed extra is missing"):
        TableEncoder(embed="text", embed_model=tmp_path).encode_row({"text": "hello"})


def test_options_that_contradict_are_refused():
    with pytest.raises(InputError, match="needs a column to embed"):
        TableEncoder(embed_model="some/model")
    with pytest.raises(InputError, match="'zip' cannot be embedded"):
        TableEncoder({"zip": "number"}, embed="zip")


def configured(folder, **files):
    """The model in `folder`, given Sentence Transformers' files."""
    (folder / "1_Pooling").mkdir(exist_ok=True)
    paths = {
        "pooling": "1_Pooling/config.json",
        "prompts": "config_sentence_transformers.json",
        "modules": "modules.json",
    }
    for name, content in files.items():
        (folder / paths[name]).write_text(json.dumps(content))
    return TableEncoder(embed="text", embed_model=folder)


def embedding(encoder, text=TEXTS[0]):
    return np.array(encoder.encode_row({"text": text})[0])


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode": "cls"}, lambda tokens: tokens[0]),
        ({"pooling_mode": ["lasttoken"]}, lambda tokens: tokens[-1]),
        ({"pooling_mode_lasttoken": True, "pooling_mode_cls_token": False}, lambda t: t[-1]),
        ({"pooling_mode_max_tokens": True}, lambda tokens: tokens.max(axis=0)),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, lambda tokens: tokens.sum(axis=0)),
    ],
)
def test_pooling_is_as_the_model_asks(folder, pooling, pool):
    expected = pool(sentences.load(sentences.DEFAULT_MODEL)._output(TEXTS[0]))
    found = embedding(configured(folder, pooling=pooling))
    np.testing.assert_allclose(found[:-1], expected / np.linalg.norm(expected))


def test_the_default_prompt_comes_before_the_text(folder):
    found = embedding(configured(folder, prompts=QUERY))
    np.testing.assert_equal(found, embedding(TableEncoder(embed="text"), f"query: {TEXTS[0]}"))


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"pooling": {"pooling_mode": "weightedmean"}}, "its pooling is weightedmean"),
        ({"pooling": {"pooling_mode": ["cls", "max"]}}, "its pooling is cls and max"),
        ({"pooling": {"include_prompt": False}, "prompts": QUERY}, "leaves its prompt out"),
        ({"prompts": {"default_prompt_name": "query"}}, "lacks its default prompt"),
        ({"modules": [{"type": "sentence_transformers.models.Dense"}]}, "a Dense module"),
    ],
)
def test_steps_that_are_not_implemented_are_refused(folder, files, cause):
    with pytest.raises(InputError, match=cause):
        embedding(configured(folder, **files))


def test_a_state_of_0_2_0_keeps_the_vectors_that_it_learned(folder):
    plain = TableEncoder(embed="text")
    expected, saved = embedding(plain), plain.snapshot()
    saved["embedding"] = [str(folder), saved["embedding"]["digest"]]
    for _ in range(2):  # Also once this release has saved it.
        encoder = configured(folder, pooling={"pooling_mode": "max"}, prompts=QUERY)
        encoder.restore(saved)
        np.testing.assert_equal(embedding(encoder), expected)
        saved = encoder.snapshot()


def test_a_state_keeps_its_revision_after_another_is_published(folder, tmp_path, monkeypatch):
    repository = tmp_path / "cache/models--acme--model"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    (repository / "refs").mkdir(parents=True)

    def publish(commit, pooling):
        files = shutil.copytree(folder, repository / "snapshots" / commit)
        configured(files, pooling={"pooling_mode": pooling}, prompts={}, modules=[])
        (repository / "refs/main").write_text(commit)
        sentences.load.cache_clear()

    publish("a" * 40, "mean")
    first, moved, new = (TableEncoder(embed="text", embed_model="acme/model") for _ in range(3))
    expected = embedding(first)
    publish("b" * 40, "cls")
    moved.restore(json.loads(json.dumps(first.snapshot())))
    np.testing.assert_equal(embedding(moved), expected)
    assert not np.allclose(embedding(new), expected)


@pytest.mark.parametrize(
    ("text", "is_noted"),
    [("Où est ma carte ? 👍", False), ("Где моя карта Visa?", True), ("カードが届かない", True)],
)
def test_a_script_that_the_default_model_cannot_read_is_noted(text, is_noted):
    embedded = Embedded("text", None, {})
    for each in (text, TEXTS[0]):
        embedded.vector(each)
    assert bool(embedded.notes()) == is_noted
