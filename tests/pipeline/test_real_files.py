"""Files as the field ships them, from `init` to the manifest."""

import json

import pandas as pd
import pytest
from ruamel import yaml

from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import first_table
from sparsefx.components.steps.example_gen.step import ExampleGen
from sparsefx.pipeline import apply, run
from sparsefx.pipeline.cli.inspect import inspect_folder
from sparsefx.pipeline.init import write_config
from sparsefx.pipeline.init.header import has_header
from sparsefx.schemas.errors import SparsefxError
from tests.support import read_all, read_examples, run_step

SMS = "ham\tsee you soon\nspam\twin a prize\nham\ton my way\nham\tcall me\n"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


def init(tmp_path, *data, label=None, header=None):
    path = tmp_path / "pipeline.yaml"
    path.unlink(missing_ok=True)
    said = write_config(data, label, str(path), header)
    return yaml.YAML(typ="safe").load(path), said


def example_gen(tmp_path, source, features, **config):
    """The raw rows, and the warnings."""
    outputs, entry = run_step(ExampleGen, {"input": source, "features": features, **config}, tmp_path)
    return read_examples(outputs["examples"]), "\n".join(entry["warnings"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (SMS, False),
        ("kind\tmessage\n" + SMS * 5, True),
        ('"3","Wall St. falls","Shares fell today"\n"4","A new chip","It is fast"\n', False),
        ("39, State-gov, 77516, <=50K\n50, Private, ?, >50K\n", False),
        ("gj04\t1\t\tOur friends won't buy this.\ngj04\t0\t*\tThey drank the pub.\n", False),
        ("The cat sat on the mat.\nA dog ran in the park.\nIt was a fine day.\n", False),
        ("Report\n\ncolour,weight\nred,1.5\nblue,2\n", True),
        ("country,2019,2020\nPeru,5,7\nChad,6,1\n", None),
        ("fig,kiwi\nlime,plum\n", None),
    ],
)
def test_whether_a_table_has_a_header(write, content, expected):
    assert has_header(first_table([write("a.csv", content)], ReadOptions())) is expected


@pytest.mark.parametrize(
    "name",
    ["banking77/train.csv", "wordnet/glosses.csv.gz", "taxi/trips.csv.gz", "tickets/hadoop_bugs.csv.gz"],
)
def test_real_tables_with_and_without_their_header(real_data, write, name):
    frame = pd.read_csv(real_data / name, nrows=300)
    assert has_header(first_table([write("a.csv", frame.to_csv(index=False))], ReadOptions())) is True
    assert (
        has_header(first_table([write("b.csv", frame.to_csv(index=False, header=False))], ReadOptions()))
        is False
    )


def test_init_names_the_columns_of_a_table_with_no_header(tmp_path, write):
    config, said = init(tmp_path, write("sms", SMS), label="column_1")
    assert config["read"] == {"columns": ["column_1", "column_2"]} and "4 rows" in said
    with pytest.raises(SparsefxError, match='"column_1"(.|\n)*No header'):
        init(tmp_path, write("sms", SMS), label="kind")


def test_splits_whose_first_rows_differ_get_one_set_of_names(tmp_path, write):
    config, said = init(
        tmp_path, write("train.csv", "fig,red\nlime,blue\n"), write("test.csv", "kiwi,pink\nfig,red\n")
    )
    assert list(config["features"]) == config["read"]["columns"] and "4 rows" in said


def test_init_says_which_way_it_went_and_how_to_change_that(tmp_path, write):
    path = write("a.csv", "fig,kiwi\nlime,plum\npear,sloe\n")
    config, said = init(tmp_path, path)
    assert "read" not in config and "took it for one" in said and "--no-header" in said
    assert "3 rows" in init(tmp_path, path, header=False)[1]
    assert "Cannot tell" not in init(tmp_path, path, header=True)[1]


@pytest.mark.parametrize("lists", [[[0, 2], [1], [2, 0]], [["x", "it's"], ["é\n"], []]])
@pytest.mark.parametrize("spell", [str, json.dumps])
def test_list_cells_are_read_as_from_json_lines(tmp_path, write, lists, spell):
    frame, features = pd.DataFrame({"c": lists, "y": lists}), {"c": {"kind": "category"}}
    table = write("a.csv", frame.apply(lambda column: column.map(spell)).to_csv(index=False))
    lines = write("a.jsonl", frame.to_json(orient="records", lines=True))
    found = example_gen(tmp_path / "csv", table, features, label="y")
    assert found == example_gen(tmp_path / "jsonl", lines, features, label="y")
    assert len(found[0][0]["y$sparse_values"]) == 2


def test_one_cell_that_is_no_list_keeps_a_column_plain(tmp_path, write):
    source = [write("a.csv", "c,y\n[1],[1]\n"), write("b.csv", "c,y\n[urgent] call,[urgent] call\n")]
    rows, _ = example_gen(tmp_path, source, {"c": {"kind": "category"}}, label="y")
    assert rows == [{"c": [b"[1]"], "y": [0]}, {"c": [b"[urgent] call"], "y": [1]}]


def test_an_odd_label_among_numbers_is_named(tmp_path, write):
    path = write("a.svm", "1 1:1\n-1 1:1\n1O 1:1\n1 1:1\n")
    assert (
        f'{path}, line 3: column "label" holds "1O"'
        in example_gen(tmp_path, path, {"matrix": {"kind": "sparse"}}, label="label")[1]
    )


def test_a_split_of_bad_rows_alone_says_so(tmp_path, write):
    with pytest.raises(SparsefxError, match="is empty(.|\n)*skipped 1 bad row.*line 2"):
        example_gen(tmp_path, write("a.csv", "n\nx\n"), {"n": {"kind": "dense"}}, read={"bad_rows": "skip"})


def test_run_and_apply_show_how_they_read_and_what_they_skipped(tmp_path, write):
    path = write("a.csv", "a;1\nb;n/a\n;3\nb;4;4\nb;1e39\nb;6\n")
    read = {"columns": ["y", "n"], "bad_rows": "skip"}
    config = {"input": path, "read": read, "features": {"n": {"kind": "dense"}}, "label": "y"}
    with pytest.warns(UserWarning, match="skipped 4 bad row"):
        manifest = run(config, tmp_path / "out").manifest
    assert {name: own.tolist() for name, own in read_all(tmp_path / "out").items()} == {
        "n": [1, 6],
        "label": [0, 1],
    }
    way = {"format": "csv", "encoding": "utf-8", "delimiter": ";", "quote": '"', "header": 0}
    assert manifest["reading"]["files"] == [{"path": path, **way, "rows": 6}]
    assert [row["place"] for row in manifest["reading"]["first_skipped"]] == [
        f"{path}, line {n}" for n in range(2, 6)
    ]
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "semicolon" in page and "is empty, and it is the label" in page
    assert "semicolon" in inspect_folder(str(tmp_path / "out"))[0]

    new = write("new.tsv", "n\n7\nx\n")
    with pytest.warns(UserWarning, match="skipped 1 bad row.*new.tsv, line 3"):
        reading = apply(tmp_path / "out", new, tmp_path / "new").manifest["reading"]
    assert [(file["path"], file["header"]) for file in reading["files"]] == [(new, 1)]
    assert read_all(tmp_path / "new", "apply")["n"].tolist() == [7]


@pytest.mark.parametrize(("space", "footer"), [(" ", 1), ("", None)])
def test_new_data_is_read_as_the_fitted_table_was(tmp_path, write, space, footer):
    text = "n, job\n30, Private\n31, State\n".replace(" ", space) + "Total, 61\n" * bool(footer)
    config = {"input": write("a.csv", text), "read": {"footer_rows": footer}}
    run(config | {"features": {"job": {"kind": "raw"}}}, tmp_path / "out")
    alone, mixed = write("b.csv", "n,job\n30, Private\n"), write("c.csv", "n,job\n30, Private\n31,State\n")
    apply(tmp_path / "out", [alone, mixed, config["input"]], tmp_path / "new")
    private = b"Private" if space else b" Private"
    expected = [private, private, b"State", b"Private", b"State"]
    assert read_all(tmp_path / "new", "apply")["job"].tolist() == expected
