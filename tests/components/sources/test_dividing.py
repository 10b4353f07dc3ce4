"""One file on many workers. The oracle is one reader of the whole file."""

import random

import pandas as pd
import pytest

from sparsefx.components.io import spans
from sparsefx.components.sources.dividing import divided, joined, survey
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import PartReader, plan_source
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError
from tests.support import read_all

pytestmark = pytest.mark.filterwarnings("ignore")

CELLS = ["fig", "", "a,b", 'say "hi"', "two\nlines", "école 東京", '"', "\n\n", "x;y", "1,5", "a\\"]


@pytest.fixture(autouse=True)
def small_spans(monkeypatch):
    monkeypatch.setattr(spans, "SPAN_BYTES", 97)


def frame(seed, cells=CELLS, rows=120):
    draw = random.Random(seed)
    return pd.DataFrame({"the\ntext": draw.choices(cells, k=rows), "n": [i / 4 for i in range(rows)]})


def read(parts):
    readers = [PartReader(part) for part in parts]
    rows = [
        (name, cell, int(position), name == "n" and column.decimal)
        for reader in readers
        for batch in reader.batches()
        for name, column in batch.items()
        for cell, position in zip(column.values.to_pylist(), column.positions, strict=True)
    ]
    return sorted(rows, key=lambda row: row[0]), joined([reader.reading for reader in readers])


def count_parts(path, columns=("the\ntext", "n"), **options):
    """Checks that they give what the whole file does: cells, their places, and how it was read."""
    whole = plan_source([str(path)], ReadOptions(**options), columns)
    (parts,) = divided(whole, lambda ranges: list(map(survey, ranges)))
    assert read(parts) == read(whole)
    return len(parts)


@pytest.mark.parametrize("seed", range(6))
def test_tables_with_quotes_and_line_breaks_in_their_cells(seed, tmp_path):
    options = [
        {},
        {"quoting": 1, "encoding": "utf-8-sig"},
        {"lineterminator": "\r\n"},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "quoting": 1},
        {"sep": "|"},
    ][seed]
    frame(seed).to_csv(tmp_path / "a.csv", index=False, **options)
    assert count_parts(tmp_path / "a.csv") > 10


def test_json_lines_parquet_and_skipped_rows(tmp_path):
    frame(0).to_json(tmp_path / "a.jsonl", orient="records", lines=True, force_ascii=False)
    frame(0).to_parquet(tmp_path / "a.parquet", row_group_size=7)
    (tmp_path / "a.tsv").write_text(
        "a\tb\n" + "".join(f"{i}\tx\n" if i % 50 else "alone\n" for i in range(1, 200))
    )
    assert count_parts(tmp_path / "a.jsonl") > 10 and count_parts(tmp_path / "a.parquet") > 10
    assert count_parts(tmp_path / "a.tsv", ["a", "b"], bad_rows="skip") > 10


@pytest.mark.parametrize(
    "name, late",
    [
        ("a.csv", b'5" disk,1\n'),
        ("a.csv", b'"a \\"b\\"",1\n'),
        ("a.csv", b"caf\xe9,1\n"),
        ("a.csv", b"old mac,1\r"),
        ("a.tsv", b'"a ""b"""\t1\n'),
    ],
)
def test_a_file_that_only_one_reader_can_judge_stays_whole(name, late, tmp_path):
    mark = b"\t" if name == "a.tsv" else b","
    (tmp_path / name).write_bytes(b"a%bb\n" % mark + b"fig%b1\n" % mark * 90 + late + b"fig%b2\n" % mark * 90)
    assert count_parts(tmp_path / name, ["a", "b"]) == 1


def test_late_quotes_that_would_merge_rows_are_refused_in_a_divided_file_too(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n" + "fig,1\n" * 90 + '"Al,1\n5",2\n' + "fig,2\n" * 90)
    whole = plan_source([str(tmp_path / "a.csv")], ReadOptions(), ["a"])
    (parts,) = divided(whole, lambda ranges: list(map(survey, ranges)))
    assert len(parts) > 5
    with pytest.raises(SparsefxError, match="line 92: .*\n.*read.quote"):
        read(parts)


def test_a_compressed_file_stays_whole(tmp_path):
    frame(0, rows=900).to_csv(tmp_path / "a.csv.gz", index=False)
    assert count_parts(tmp_path / "a.csv.gz") == 1


def test_a_run_keeps_the_order_and_names_the_line(tmp_path):
    frame(0).to_csv(path := tmp_path / "a.csv", index=False)
    config = {"input": path, "features": {"n": {"kind": "dense"}}}
    result = run(config, tmp_path / "out")
    assert read_all(result.out)["n"].tolist() == [i / 4 for i in range(120)]
    assert len(result.manifest["splits"]["train"]["shards"]["raw"]) > 10
    assert [file["rows"] for file in result.manifest["reading"]["files"]] == [120]
    path.write_text(text := path.read_text() + "last,many\n")
    with pytest.raises(SparsefxError, match=f'line {text.count(chr(10))}: column "n" holds "many"'):
        run(config, tmp_path / "out")
