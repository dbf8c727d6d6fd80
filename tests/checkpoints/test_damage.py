import numpy as np
import pytest

from demur import Classifier, InputError, checkpoint, load
from demur.store import archive
from tests.cli.harness import orders, without


@pytest.fixture
def model():
    model, rows = Classifier(), orders(100)
    labels, ids = ([row[name] for row in rows] for name in ("label", "id"))
    model.replay(without(rows, "id", "label"), labels, delay=10, ids=ids)
    return model


@pytest.fixture
def path(model, tmp_path):
    model.save(tmp_path / "m.demur")
    return tmp_path / "m.demur"


def test_any_flipped_bit_and_any_truncation_is_caught(path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    ends = [*range(0, 80, 3), *range(len(whole) - 200, len(whole), 3)]
    for place in [*ends, *random.integers(len(whole), size=100)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        for spoiled in (flipped, whole[:place]):
            path.write_bytes(spoiled)
            with pytest.raises(InputError, match=r"damaged|not a demur checkpoint|limit"):
                load(path)


@pytest.mark.parametrize(
    ("array", "field"),
    [
        ("history", "guess"),
        ("history", "label"),
        ("pending.entries", "guess"),
        ("pending.entries", "label"),
        ("pending.entries", "token_count"),
        ("pending.cursor", "used"),
    ],
)
def test_an_index_out_of_range_never_reaches_a_kernel(path, array, field):
    manifest, arrays = archive.read(path)
    arrays[array][field][0] = 999
    archive.write(path, manifest, arrays)
    with pytest.raises(InputError, match="a mismatch in"):
        load(path)


def test_every_array_must_have_its_full_length(path):
    manifest, arrays = archive.read(path)
    for name, array in arrays.items():
        with pytest.raises((ValueError, IndexError)):
            checkpoint.restored(manifest, arrays | {name: array[:-1]})


def test_a_pickle_is_never_opened(path, monkeypatch):
    manifest, arrays = archive.read(path)
    monkeypatch.setattr(np, "save", lambda file, array, **_: np.lib.format.write_array(file, array))
    archive.write(path, manifest, arrays | {"history": np.array([{}])})
    with pytest.raises(InputError, match="allow_pickle"):
        load(path)


def test_the_size_limit_holds_both_ways(model, path, monkeypatch):
    before = path.read_bytes()
    monkeypatch.setattr(archive, "MAX_BYTES", len(before) + 1)  # Less than it inflates to.
    for attempt in (load, model.save):
        with pytest.raises(InputError, match="past the limit"):
            attempt(path)
    assert path.read_bytes() == before


def test_a_parcel_holds_what_a_file_does(model, path, tmp_path):
    checkpoint.unpacked(checkpoint.packed(model)).save(tmp_path / "again.demur")
    assert (tmp_path / "again.demur").read_bytes() == path.read_bytes()
