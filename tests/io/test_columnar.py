"""Parquet and Arrow IPC."""

from datetime import datetime, timedelta
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from demur.errors import InputError
from tests.io.tables import contents

ID = UUID("9e3779b9-7f4a-7c15-f39c-c0605cedc835")
MAP = pa.map_(pa.string(), pa.float64())


@pytest.fixture(params=["parquet", "file", "stream"])
def stored(request, tmp_path):
    def stored(**columns):
        table, path = pa.table(columns), tmp_path / "data"
        if request.param == "parquet":
            pq.write_table(table, path)
        else:
            with getattr(pa.ipc, f"new_{request.param}")(path, table.schema) as writer:
                writer.write(table)
        return path

    return stored


def test_types_are_kept(stored):
    path = stored(
        a=[1.5, None], y=[1, 0], v=pa.array([[0.5, 1], [2, 3]], pa.list_(pa.float32(), 2))
    )
    assert contents(path) == (["a", "y", "v"], [[1.5, 1, [0.5, 1]], [None, 0, [2, 3]]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pa.array([ID.bytes, None], pa.uuid()), [str(ID), None]),
        (pa.array([ID.bytes, None], pa.binary(16)), [ID.hex, None]),
        (pa.array(["é".encode(), b"\0\1", b"\xff"]), ["é", "0001", "ff"]),
        (pa.array([b"\xff", b"\xff"]).dictionary_encode(), ["ff", "ff"]),
        (pa.array(["a", None], pa.string_view()), ["a", None]),
        (pa.array([1_000_001_999], pa.duration("ns")), [timedelta(seconds=1, microseconds=1)]),
        (pa.array([1999], pa.timestamp("ns")), [datetime(1970, 1, 1, microsecond=1)]),
    ],
)
def test_cells_become_plain_values(stored, cells, expected):
    assert contents(stored(a=cells))[1] == [[cell] for cell in expected]


def test_the_keys_of_a_map_are_columns(stored):
    path = stored(m=pa.array([[("x", 0.5)], None, [("y", 2)]], MAP), label=list("abc"))
    rows = [["a", 0.5, None], ["b", None, None], ["c", None, 2]]
    assert contents(path) == (["label", "m.x", "m.y"], rows)
    path = stored(s=pa.array([{"m": [("x", 0.5)]}], pa.struct({"m": MAP})))
    assert contents(path) == (["s.m.x"], [[0.5]])


def test_a_list_for_a_label_names_the_file_and_the_column(stored):
    with pytest.raises(InputError, match="data: the label column 'Y' must hold single values"):
        contents(stored(a=[1], Y=[["yes"]]), label="y")


def test_deep_nesting_is_refused(stored):
    cell = 1
    for _ in range(32):
        cell = {"a": cell}
    with pytest.raises(InputError, match=r"in column 'deep', .* nested more than 32"):
        contents(stored(deep=[cell]))


def test_a_far_date_as_spark_writes_it(tmp_path):
    table = pa.table({"t": [far := datetime(9999, 12, 31, 1)]})
    pq.write_table(table, tmp_path / "data", use_deprecated_int96_timestamps=True)
    assert contents(tmp_path / "data")[1] == [[far]]


def test_a_page_that_fails_its_checksum_is_refused(tmp_path):
    table, path = pa.table({"a": ["first", "sound", "z"]}), tmp_path / "data"
    pq.write_table(table, path, write_page_checksum=True, compression="none")
    path.write_bytes(path.read_bytes().replace(b"sound", b"wound"))
    with pytest.raises(InputError, match="checksum"):
        contents(path)


def write_parts(folder, parts):
    for name, columns in parts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), folder / name)


def test_a_folder_is_one_table_in_natural_order(tmp_path):
    parts = {"part-10.parquet": {"b": [0], "a": [10]}, "part-2.parquet": {"a": [2], "b": [0]}}
    write_parts(tmp_path, parts | {"_temporary/part-0.parquet": {"c": [1]}})
    for name in ("_SUCCESS", ".part-2.parquet.crc", "README.md"):
        (tmp_path / name).touch()
    assert contents(tmp_path) == (["a", "b"], [[2, 0], [10, 0]])


def test_hive_partitions_are_columns_of_text(tmp_path):
    shops = ["007", "10", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"]
    write_parts(tmp_path, {f"shop={shop}/000000_0": {"a": [1]} for shop in shops})
    assert contents(tmp_path) == (["a", "shop"], [[1, "007"], [1, "10"], [1, None], [1, "a/b"]])


def test_folders_that_are_not_one_table(tmp_path):
    def refused(message):
        with pytest.raises(InputError, match=message):
            contents(tmp_path)

    refused("no Parquet parts")
    write_parts(tmp_path, {"1.parquet": {"a": [1]}, "2.parquet": {"a": [1], "b": [2]}})
    refused("1.parquet and 2.parquet have different columns: only one has 'b'")
    (tmp_path / "2.parquet").write_bytes(b"PAR1")
    refused("its part 2.parquet cannot be read")
    (tmp_path / "_delta_log").mkdir()
    refused("Delta table")
