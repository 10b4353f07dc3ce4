"""Tables that are saved as folders of parts."""

import os

import pandas as pd
import pyarrow as pa
import pytest

from sparsefx.components.config.loading import write_source
from sparsefx.components.io.paths import expand, source_files
from sparsefx.schemas.errors import SparsefxError
from tests.components.sources.reading import values

FRAME = pd.DataFrame({"t": ["fig", "kiwi", "lime", "plum"], "y": ["a", "a", "b/c", None]})
SAVERS = {
    "parquet": lambda frame: frame.to_parquet(index=False),
    "csv": lambda frame: frame.to_csv(index=False),
    "json": lambda frame: frame.to_json(orient="records", lines=True),
}


@pytest.mark.parametrize("pattern", ["d", "d/*/*", "d/**", "d/*", "d/y=*/part-*"])
@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize("kind", SAVERS)
def test_partitions_with_what_spark_leaves_beside_them(tmp_path, write, kind, named, pattern):
    suffix = f".{kind}" * named
    for folder, part in {
        "a": FRAME[:2],
        "b%2Fc": FRAME[2:3],
        "__HIVE_DEFAULT_PARTITION__": FRAME[3:],
    }.items():
        write(f"d/y={folder}/part-0{suffix}", SAVERS[kind](part[["t"]]))
    for name in (
        "_SUCCESS",
        "_committed_1",
        "y=a/_started_1",
        "y=a/.part-0.crc",
        "y=a/part-0.crc",
        "_temporary/0/x",
    ):
        write(f"d/{name}", "{}")
    write(f"d/y=a/part-1{suffix}", "")
    source = {"table": expand(str(tmp_path / pattern))}
    assert values(source) == FRAME.iloc[[3, 0, 1, 2]].to_dict("list")
    assert values(source, ["Y"]) == {"Y": [None, "a", "a", "b/c"]}


def test_partitions_as_arrow_writes_them(tmp_path):
    frame = FRAME[:3].assign(year=["2023", "2024", "2024"])
    frame.to_parquet(tmp_path / "d", partition_cols=["year", "y"])
    assert values(tmp_path / "d") == frame.to_dict("list")


def test_a_folder_of_the_datasets_library(tmp_path, write):
    write("d/dataset_info.json", '{"features": {}}')
    write("d/state.json", '{"_data_files": []}')
    table = pa.table(FRAME)
    with pa.ipc.new_stream(tmp_path / "d/data-00000-of-00001.arrow", table.schema) as writer:
        writer.write_table(table)
    assert values(tmp_path / "d") == FRAME.to_dict("list")


def test_what_would_give_other_rows_is_refused(tmp_path, write):
    write("delta/_delta_log/00000.json", "{}")
    write("delta/part-00000.parquet", SAVERS["parquet"](FRAME))
    with pytest.raises(SparsefxError, match="Delta table"):
        values(tmp_path / "delta")
    with pytest.raises(SparsefxError, match="20240102.csv is empty"):
        values({"table": [write("a.csv", "t\nfig\n"), write("20240102.csv", "")]})


def test_a_pipe_is_refused_before_it_is_opened(tmp_path):
    os.mkfifo(path := str(tmp_path / "pipe.csv"))
    for attempt in (expand, values, lambda _: source_files([str(tmp_path)])):
        with pytest.raises(SparsefxError, match="pipe.csv is a pipe"):
            attempt(path)


@pytest.mark.parametrize("suffix", [".feather", ".pq", ".ndjson", ".csv.xz", ".xlsx"])
def test_a_list_of_data_files_is_no_column_of_texts(suffix):
    source = {"x": [f"a{suffix}", f"b{suffix}"]}
    assert write_source(source, None) == source
