import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sparsefx.components.columns import cells
from sparsefx.components.columns.column import BadRow
from sparsefx.components.columns.memory import write_columns
from sparsefx.schemas.errors import SparsefxError, SparsefxWarning
from sparsefx.schemas.reading import Reading
from sparsefx.schemas.record import from_json, to_json
from tests.components.sources.reading import numbers, reading, values

BAD = {3, 4, 17, 29}
FILES = {
    "ragged.csv": ("label,t\n", "{},x\n", "1,2,3\n"),
    "unclosed.csv": ("label,t\n", "{},x\n", '1,"x\n'),
    "a.jsonl": ("\n", '{{"label": "{}"}}\n', '{"label": \n'),
    "surrogate.jsonl": ("\n", '{{"label": "{}"}}\n', '{"label": "\\ud800"}\n'),
    "a.svm": ("# c\n", "{} 1:1\n", "1 2:x\n"),
    "bytes.tsv": ("label\té\n", "{}\tx\n", "\udcff\tx\n"),
}


def broken(write, name):
    head, good, bad = FILES[name]
    text = head + "".join(bad if n in BAD else good.format(n) for n in range(30))
    return write(name, text.encode(errors="surrogateescape"))


@pytest.mark.parametrize("name", FILES)
def test_a_broken_line_is_an_error_or_is_skipped_and_told(write, name):
    path = broken(write, name)
    with pytest.raises(SparsefxError, match="line 5: "):
        values(path, ["label"])
    with pytest.warns(SparsefxWarning, match="skipped 4 bad row.*line 5: "):
        assert values(path, ["label"], bad_rows="skip") == {
            "label": [str(n) for n in range(30) if n not in BAD]
        }


@pytest.mark.parametrize("name", FILES)
def test_rows_that_match_by_position_are_skipped_together(tmp_path, write, small_blocks, name):
    np.save(tmp_path / "y.npy", np.where(np.arange(30) == 9, np.nan, np.arange(30)))
    source = {"label": [broken(write, name)], "y": [str(tmp_path / "y.npy")]}
    found, read = reading(
        source, check=lambda b: cells.as_numbers(b["y"], lenient=False, fix=""), bad_rows="skip"
    )
    assert list(map(float, found["label"])) == found["y"] == [n for n in range(30) if n not in {9, *BAD}]
    places = [row.place.rpartition(", ")[2] for row in read.first_skipped]
    assert places == ["line 5", "line 6", "row 10", "line 19", "line 31"]
    assert [file.rows for file in read.files] == [30, 30]
    assert from_json(Reading, json.loads(json.dumps(to_json(read)))) == read


def test_all_are_counted_and_a_hundred_listed(write):
    path = write("a.csv", "n,t\n" + "1,a\nn/a,b\n2\n" * 150)
    found, read = reading(
        path, check=lambda b: cells.as_numbers(b["n"], lenient=False, fix=""), bad_rows="skip"
    )
    assert (found["n"], read.skipped) == (["1"] * 150, 300)
    assert [row.place for row in read.first_skipped] == [
        f"{path}, line {n}" for n in range(3, 152) if n % 3 != 2
    ]
    assert read.first_skipped[0].cause == 'column "n" holds "n/a", which is not a number.'
    twice = Reading.of([read, read])
    assert (twice.skipped, len(twice.first_skipped)) == (600, 100)


def test_what_is_wrong_with_a_whole_column_is_never_skipped(write):
    path = write("a.csv", 'n,t\n1,a\n"1,234",b\n')
    with pytest.raises(SparsefxError, match="read.thousands"):
        reading(
            path, check=lambda batch: cells.as_numbers(batch["n"], lenient=False, fix=""), bad_rows="skip"
        )
    with pytest.raises(SparsefxError, match="line 1"):
        values(write("a.jsonl", "fig\nkiwi\n"), ["t"], bad_rows="skip")


def test_rows_of_binary_formats_and_arrays(tmp_path, write):
    vectors = [{"indices": [0], "values": [1.0]}, {"indices": [0, 1], "values": [1.0]}]
    pq.write_table(pa.table({"v": vectors}), tmp_path / "a.parquet")
    assert reading(tmp_path / "a.parquet", bad_rows="skip")[0] == {"v": vectors[:1]}
    found, read = reading(write("a.json", '[{"a": 1}, null, {"a": 2}]'), bad_rows="skip")
    assert found == {"a": [1, 2]} and read.first_skipped[0].place.endswith("item 2")


def test_data_in_memory_is_not_named_by_its_copy(tmp_path):
    source = write_columns({"n": ["1", "x"]}, str(tmp_path))
    with pytest.raises(BadRow, match='^data in memory, row 2: column "n"') as caught:
        numbers(source, "n")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert reading(source)[1].files[0].path is None
    np.save(tmp_path / "y.npy", np.arange(3))
    with pytest.raises(SparsefxError, match='but data in memory \\("n"\\) has 2'):
        values(source | {"y": [str(tmp_path / "y.npy")]})
