import hashlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import load_svmlight_files
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.components import limits
from sparsefx.components.io import spans
from sparsefx.components.records.vocabulary import read_terms
from sparsefx.components.runtime import progress
from sparsefx.components.steps.catalog import ExampleGen
from sparsefx.components.steps.example_gen import pieces
from sparsefx.schemas import SparsefxError
from tests.support import png_header, read_examples, run_step, shard_per_file, write_csv

TEXT, DENSE, SPARSE = {"kind": "text"}, {"kind": "dense"}, {"kind": "sparse"}


def generate(tmp_path, source, features, workers=None, **more):
    outputs, entry = run_step(
        ExampleGen, {"input": source, "features": features, **more}, tmp_path, workers=workers
    )
    contents = json.loads(Path(outputs["examples"], "contents.json").read_text())
    return outputs, contents | entry


def matrix_of(rows, name, width):
    dense = np.zeros((len(rows), width))
    for i, row in enumerate(rows):
        dense[i, row[f"{name}$sparse_indices_0"]] = row[f"{name}$sparse_values"]
    return dense


def files_of(tmp_path, **texts):
    for name, text in texts.items():
        (tmp_path / name.replace("_", ".")).write_text(text)
    return {name.split("_")[0]: str(tmp_path / name.replace("_", ".")) for name in texts}


@shard_per_file()
def test_several_files_are_counted_in_order_on_the_vocabulary_of_train(tmp_path):
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in random.zipf(1.5, random.integers(0, 9))) for _ in range(400)]
    for i in range(4):
        write_csv(tmp_path / f"part-{i}.csv", {"n": range(100), "t": texts[100 * i : 100 * i + 100]})
    options = {"ngram_range": (1, 2), "min_df": 2, "max_df": 0.5, "stop_words": ["w3"]}
    source = {"train": str(tmp_path / "part-[012].csv"), "eval": str(tmp_path / "part-3.csv")}

    outputs, _ = generate(tmp_path, source, {"t": TEXT | options})

    oracle = CountVectorizer(**options).fit(texts[:300])
    terms = read_terms(f"{outputs['vocabulary']}/t.txt")
    assert terms == list(oracle.get_feature_names_out())
    rows = read_examples(outputs["examples"]) + read_examples(outputs["examples"], "eval")
    np.testing.assert_array_equal(matrix_of(rows, "t", len(terms)), oracle.transform(texts).toarray())


def test_svmlight_files_get_one_base_and_one_width(tmp_path):
    for train, width in (("+1 0:1 9:2\n-1 3:1\n", 10), ("+1 1:1 9:2\n-1 3:1\n", 9)):
        source = files_of(tmp_path, train_svm=train, eval_svm="+1 1:4 5:1\n")
        outputs, _ = generate(tmp_path, source, {"matrix": SPARSE}, label="label")
        loaded = load_svmlight_files(list(source.values()))
        for split, matrix, labels in zip(source, loaded[::2], loaded[1::2], strict=True):
            rows = read_examples(outputs["examples"], split)
            np.testing.assert_array_equal(matrix_of(rows, "matrix", width), matrix.toarray())
            assert [row["label"][0] for row in rows] == labels.tolist()


def test_lists_of_labels_become_multi_hot_rows(tmp_path):
    source = files_of(tmp_path, train_svm="0,2 1:1\n0, 1 2:1\n 3:1\n", eval_svm="2 1:1\n")
    outputs, _ = generate(tmp_path, source, {"matrix": SPARSE}, label="label")
    assert matrix_of(read_examples(outputs["examples"]), "label", 3).tolist() == [
        [1, 0, 1],
        [1, 1, 0],
        [0, 0, 0],
    ]
    assert matrix_of(read_examples(outputs["examples"], "eval"), "label", 3).tolist() == [[0, 0, 1]]


@shard_per_file()
def test_a_file_of_empty_labels_is_judged_by_the_other_files(tmp_path):
    def labels(first, **more):
        source = list(files_of(tmp_path, a_csv=f"x,y\n1,{first}\n", b_csv="x,y\n2,\n").values())
        outputs, _ = generate(
            tmp_path / first, source, {"x": DENSE, "y": {"kind": "category"}}, label="y", **more
        )
        return [row.get("y", row.get("y$sparse_indices_0")) for row in read_examples(outputs["examples"])]

    assert labels("[7]") == [[0], []]
    assert labels("fig", read={"bad_rows": "skip"}) == [[0]]
    with pytest.raises(SparsefxError, match=r"b\.csv, line 2: .* is empty, and it is the label"):
        labels("kiwi")


def test_a_late_word_makes_every_label_a_string(tmp_path):
    path = write_csv(tmp_path / "a.csv", {"x": [0] * 100_001, "y": [2, 1] * 50_000 + ["other"]})
    outputs, contents = generate(tmp_path, path, {"x": DENSE}, label="y")
    assert read_terms(f"{outputs['vocabulary']}/y.txt") == ["1", "2", "other"]
    assert contents["profile"]["y"]["train"]["values"] == [["1", 50_000], ["2", 50_000], ["other", 1]]


def test_labels_that_train_lacks_come_last_with_a_warning(tmp_path):
    source = files_of(tmp_path, train_csv="x,y\n1,m\n2,c\n", eval_csv="y,x\na,2\nm,4\n")
    outputs, contents = generate(tmp_path, source, {"x": DENSE}, label="y")
    assert read_terms(f"{outputs['vocabulary']}/y.txt") == ["c", "m", "a"]
    assert read_examples(outputs["examples"], "eval") == [{"x": [2], "y": [2]}, {"x": [4], "y": [1]}]
    assert 'no row of "a"' in contents["warnings"][0]
    assert contents["splits"]["eval"]["rows_also_in_train"] == 1


def test_a_width_of_2_to_the_33_costs_nothing(tmp_path):
    matrix = scipy.sparse.csr_array(([5.0], [2**33 - 1], [0, 1, 1]), shape=(2, 2**33))
    outputs, contents = generate(tmp_path, {"m": matrix}, {"m": SPARSE})
    assert contents["layouts"]["m"]["shape"] == [2**33]
    assert [row["m$sparse_indices_0"] for row in read_examples(outputs["examples"])] == [[2**33 - 1], []]


def documented_split(key, seed):
    def mix(x):
        x = (x + 0x9E3779B97F4A7C15) % 2**64
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    assert mix(0) == 0xE220A8397B1DCDAF  # SplitMix64's first output.
    fraction = (mix((key + mix(seed)) % 2**64) >> 11) / 2**53
    return "train" if fraction < 0.6 else "a" if fraction < 0.7 else "b"


@pytest.mark.parametrize("by, workers, piece_bytes", [(None, 1, 1000), (None, 3, 37), ("g", 2, 91)])
def test_splits_follow_the_documented_hash_whatever_the_pieces(
    tmp_path, monkeypatch, by, workers, piece_bytes
):
    monkeypatch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    groups = [f"user {i % 61}" for i in range(500)]
    path = write_csv(tmp_path / "a.csv", {"x": range(500), "g": groups})
    more = {"split": {"b": 0.3, "a": 0.1, "train": 0.6}, "seed": 7, "split_by": by}

    outputs, _ = generate(tmp_path, path, {"x": DENSE}, workers, **more)

    for split in more["split"]:
        expected = [i for i in range(500) if documented_split(digest(groups[i]) if by else i, 7) == split]
        assert [row["x"][0] for row in read_examples(outputs["examples"], split)] == expected


def digest(text):
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


SHARES = {"split": {"b": 0.3, "a": 0.1, "train": 0.6}, "seed": 7}


def splits_of(folder, source, feature=DENSE, **more):
    """The split of each value of the column `x`."""
    outputs, _ = generate(folder, source, {"x": feature}, **SHARES, **more)
    return {
        row["x"][0]: split for split in SHARES["split"] for row in read_examples(outputs["examples"], split)
    }


@pytest.mark.parametrize("named", ["glob", "list", "folder", "mapping"])
def test_a_row_keeps_its_split_when_other_files_come_or_go(tmp_path, named):
    for project, days in {"here": [9], "moved [1]": [10, 9, 8], "later": [10]}.items():
        (data := tmp_path / project).mkdir()
        paths = [write_csv(data / f"day{day}.csv", {"x": range(100 * day, 100 * day + 50)}) for day in days]
        mapping = {"table": data / "day*.csv", "y": np.zeros(50 * len(days))}
        source = {"glob": data / "day*.csv", "list": paths, "folder": data, "mapping": mapping}[named]
        assert splits_of(tmp_path, source, label="y" if named == "mapping" else None) == {
            100 * day + row: documented_split(digest(f"day{day}.csv") + row, 7)
            for day in days
            for row in range(50)
        }


@pytest.mark.parametrize(
    "name, pattern",
    [
        ("day={}/part-0.csv", "."),
        ("day={}/part-0.csv", None),
        ("shop{}/a.csv", "*/a.csv"),
        ("fig/{}.txt", "."),
    ],
)
def test_files_of_one_row_get_the_shares(tmp_path, name, pattern):
    paths, is_text = [tmp_path / "data" / name.format(i) for i in range(200)], name.endswith(".txt")
    for i, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{i}" if is_text else f"text\n{i}\n")
    found = splits_of(tmp_path, tmp_path / "data" / pattern if pattern else paths, DENSE | {"column": "text"})
    assert found == {i: documented_split(digest(name.format(i)), 7) for i in range(200)}
    assert 100 < list(found.values()).count("train") < 140


def test_a_list_of_short_files_of_one_name_is_refused_with_the_glob_to_use(tmp_path):
    for i in range(50):
        (tmp_path / f"shop{i}").mkdir()
        write_csv(tmp_path / f"shop{i}/a.csv", {"x": [i]})
    with pytest.raises(SparsefxError, match='50 short files are named "a.csv"') as caught:
        splits_of(tmp_path, sorted(tmp_path.glob("*/a.csv")))
    assert len(splits_of(tmp_path, str(caught.value).rpartition("such as ")[2][:-1])) == 50


@pytest.mark.parametrize("source", ["a.csv", "a*.csv", "memory"])
def test_neither_a_skipped_row_nor_a_file_read_in_spans_moves_a_row(tmp_path, monkeypatch, source):
    monkeypatch.setattr(spans, "SPAN_BYTES", 97)
    cells = ["n/a" if i % 7 == 0 else "1,2" if i % 11 == 0 else str(i) for i in range(200)]
    (tmp_path / "a.csv").write_text("\n".join(["x,y", *(f"{cell},0" for cell in cells)]))
    given = {"x": [cell.replace(",", "?") for cell in cells]} if source == "memory" else tmp_path / source
    start = digest("a.csv") if "*" in source else 0
    assert splits_of(tmp_path, given, read={"bad_rows": "skip"}) == {
        i: documented_split(start + i, 7) for i in range(200) if i % 7 and i % 11
    }


def test_a_rare_split_keeps_its_rows_when_most_spans_have_none_of_it(tmp_path, monkeypatch):
    monkeypatch.setattr(spans, "SPAN_BYTES", 31)
    source = write_csv(tmp_path / "a.csv", {"x": range(200), "y": [0] * 200})
    outputs, _ = generate(tmp_path, source, {"x": DENSE}, split={"b": 0.3, "a": 0.1, "train": 0.6}, seed=7)
    expected = [i for i in range(200) if documented_split(i, 7) == "a"]
    assert [row["x"][0] for row in read_examples(outputs["examples"], "a")] == expected


def test_vocabularies_and_quantiles_are_fitted_in_one_pass(tmp_path):
    class Phases(progress.Listener, list):
        __hash__ = object.__hash__

        def phase_started(self, phase, rows):
            self.append(phase)

    columns = {"t": ["fig", "kiwi", "fig"], "c": ["a", "b", "a"], "x": [1, None, 4], "b": [1, 2, 3]}
    features = {"t": TEXT, "c": {"kind": "category"}, "x": DENSE | {"missing": "median"}}
    with progress.listening(phases := Phases()):
        generate(tmp_path, columns, features | {"b": {"kind": "bucket", "bins": 2}})
    assert phases == ["reading", "counting", "encoding"]


def one_entry(value, width=3):
    return scipy.sparse.csr_array(([1, value], [0, 2], [0, 1, 2]), shape=(2, width))


HUGE_PNG = png_header(limits.IMAGE_PIXELS, 2)
IMAGE = {"kind": "image", "shape": [2, 2, 3]}


@pytest.mark.parametrize(
    "source, feature, more, message",
    [
        ("x\n1\nn/a\n", DENSE, {}, r'a.csv, line 3: column "x" holds "n/a".*\n.*missing: mean.*feature "x"'),
        ("x\n1\n1e40\n", DENSE, {}, "line 3: .* too large for float32"),
        ("x\n1\ninf\n", DENSE, {}, 'line 3: column "x"'),
        ("x\n1\n2.5\n", DENSE | {"dtype": "int64"}, {}, "line 3: .* stored as int64"),
        ("x\n1\n", DENSE | {"shape": [2]}, {}, "does not fit `shape"),
        ("x,y\n,1\n", DENSE | {"missing": "mean"}, {}, "no number to take the mean of"),
        ("x\na\nb\n", TEXT, {}, 'feature "x": the vocabulary is empty'),
        ("x\n", TEXT, {}, 'split "train" is empty'),
        ("x\nab\n", TEXT, {"split": {"train": 0.5, "eval": 0.5}}, "split .* is empty"),
        ("x,y\nab,1\ncd,\n", TEXT, {"label": "y"}, 'line 3: column "y" is empty'),
        ("x,y\n,1\n", {"kind": "category"}, {}, "empty in every row"),
        ("xs\nab\n", TEXT, {}, 'no column "x".\n  Did you mean "xs"'),
        ("x\nnone.png\n", IMAGE, {}, "line 2: .* no file"),
        ("x\na.csv\n", IMAGE, {}, "cannot be read as JPEG or PNG"),
        ({"x": [HUGE_PNG]}, IMAGE, {}, "pixels, over"),
        ({"x": one_entry(np.nan)}, SPARSE, {}, 'row 2: column "x" holds nan'),
        ({"x": one_entry(1e40)}, SPARSE, {}, "row 2: .* too large"),
        ({"x": one_entry(1)}, SPARSE | {"width": 2}, {}, "row 2: .* index 2, outside 0 to 1"),
        ({"x": one_entry(1), "y": [1, 2, 3]}, SPARSE, {"label": "y"}, '"x" has 2, "y" has 3'),
        (
            {"train": {"x": one_entry(1)}, "eval": {"x": one_entry(1, 4)}},
            SPARSE,
            {},
            "3 columns and .* has 4",
        ),
        (
            {"train": {"x": np.ones((1, 2))}, "eval": {"x": np.ones((1, 3))}},
            DENSE,
            {},
            r"shape \[[23]\], but",
        ),
    ],
)
def test_bad_input_is_refused_with_its_place(tmp_path, source, feature, more, message):
    source = files_of(tmp_path, a_csv=source)["a"] if isinstance(source, str) else source
    with pytest.raises(SparsefxError, match=message) as caught:
        generate(tmp_path, source, {"x": feature}, **more)
    assert "while running" not in str(caught.value)


@pytest.mark.parametrize(
    "column, feature, message",
    [
        (one_entry(2**24 + 1), SPARSE, "lose digits in float32"),
        ([0.1, 0.1], DENSE, None),
        (["five", "six", "7"], DENSE | {"missing": "mean"}, "most cells"),
        (["ab cd"], TEXT | {"token_pattern": r"\w(?=\w)\w"}, "slower exact path"),
    ],
)
def test_what_may_surprise_is_warned_of(tmp_path, column, feature, message):
    _, contents = generate(tmp_path, {"x": column}, {"x": feature})
    assert [('feature "x"' in w and message in w) for w in contents["warnings"]] == [True] * bool(message)


@pytest.mark.parametrize(
    "index, ids, more, message",
    [
        ('{"the": 1, "cat": 2}', [4, 6], {}, "row 1: .* id 6, and the index has no entry 3"),
        ('{"the": 1, "cat": 1}', [4], {}, '"the" and "cat" both have the id 1'),
        ('{"the": "1"}', [4], {}, "as its id"),
        ('{"dog": 1}', [4], {"kind": "embedding"}, "none of its 1 terms"),
        ('{"The": 1}', [4], {"kind": "embedding"}, "letter case is the likely cause"),
    ],
)
def test_ids_that_cannot_be_right_are_refused(tmp_path, index, ids, more, message):
    paths = files_of(tmp_path, index_json=index, vectors_txt="the 1 2\ncat 3 4\n")
    feature = (
        TEXT | {"index": paths["index"], "offset": 3} | more | ({"vectors": paths["vectors"]} if more else {})
    )
    with pytest.raises(SparsefxError, match=message):
        generate(tmp_path, {"table": pd.DataFrame({"x": [ids]})}, {"x": feature})


def test_low_coverage_is_a_warning_with_its_cause(tmp_path):
    vectors = files_of(tmp_path, vectors_txt="the 1 2\ncat 3 4\n")["vectors"]
    feature = {"kind": "embedding", "vectors": vectors, "lowercase": False}
    _, contents = generate(tmp_path, {"x": ["The cat", "The Cat"]}, {"x": feature})
    coverage = contents["profile"]["x"]["train"]["coverage"]
    assert coverage == {"terms": pytest.approx(1 / 3), "tokens": 0.25, "commonest_missing": ["The", "Cat"]}
    assert "letter case" in contents["warnings"][0]


def test_a_category_is_the_same_however_a_file_spells_it(tmp_path):
    days = pd.to_datetime(["2020-01-01", "2020-01-02"])
    zoned = pd.to_datetime(["2020-01-01T02:00+02:00", "2020-01-02T02:00+02:00"])
    train = pd.DataFrame({"n": [1, 10], "day": days, "zoned": zoned, "flag": [True, False]})
    held_out = files_of(tmp_path, eval_csv="n,day,zoned,flag\n10.0,2020-01-01,2020-01-02,yes\n")
    features = {name: {"kind": "category"} for name in train}
    _, contents = generate(tmp_path, {"train": {"table": train}} | held_out, features)
    assert [contents["profile"][name]["eval"]["unseen"] for name in train] == [0, 0, 0, 1]
    assert ['feature "flag": most values' in warning for warning in contents["warnings"]] == [True]


def test_small_files_share_a_shard_and_an_error_still_names_its_own_file_and_line(tmp_path):
    paths = [
        write_csv(tmp_path / f"{i:02}.csv", {"x": range(3 * i, 3 * i + 3), "c": ["a", "b", "a"]})
        for i in range(30)
    ]
    (tmp_path / "10.csv").write_text("x;c\n30,0;a\n31;b\n32;a\n")
    features = {"x": DENSE, "c": {"kind": "category", "vocabulary": ["a", "b"], "unseen": "error"}}
    outputs, contents = generate(tmp_path, paths, features)
    assert [row["x"] for row in read_examples(outputs["examples"])] == [[x] for x in range(90)]
    # The file with decimal commas is not like its neighbours.
    assert [shard["rows"] for shard in contents["splits"]["train"]["shards"]] == [30, 3, 57]
    assert [(file["path"], file["rows"]) for file in contents["reading"]["files"]] == [(p, 3) for p in paths]
    for number, line, row in ((11, 2, "n/a,a"), (12, 4, "1,z"), (29, 2, "1,z"), (20, 3, "n/a,a")):
        good = Path(paths[number]).read_text()
        lines = good.splitlines()
        Path(paths[number]).write_text("\n".join([*lines[: line - 1], row, *lines[line:]]))
        with pytest.raises(SparsefxError, match=f"{number}.csv, line {line}: column"):
            generate(tmp_path, paths, features)
        Path(paths[number]).write_text(good)


def test_small_files_keep_their_own_separators_of_thousands(tmp_path):
    given = files_of(tmp_path, a_csv='x,y\n"1,234.5",0\n', b_csv="x,y\n2'345.5,0\n")
    outputs, _ = generate(tmp_path, list(given.values()), {"x": DENSE})
    assert [row["x"] for row in read_examples(outputs["examples"])] == [[1234.5], [2345.5]]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_a_gap_rounds_no_integer(tmp_path, format):
    parts, paths = [[2**53 + 1, 5], [-(2**62) - 1, None], [7, None]], []
    for number, part in enumerate(parts):
        paths.append(f"{tmp_path}/{number}.{format}")
        getattr(pd.DataFrame({"x": pd.array(part, "Int64"), "y": 0}), f"to_{format}")(paths[-1], index=False)
    outputs, contents = generate(tmp_path, paths, {"x": DENSE | {"missing": 0, "dtype": "int64"}})
    assert [row["x"][0] for row in read_examples(outputs["examples"])] == [*parts[0], parts[1][0], 0, 7, 0]
    assert [shard["rows"] for shard in contents["splits"]["train"]["shards"]] == [6]


def test_a_shard_is_bounded_by_the_terms_that_its_rows_make(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100_000)
    texts = ["short"] * 40 + ["long text " * 100] * 3 + ["short"] * 40
    shards = {}
    for analyzer in ("word", "char"):
        feature = TEXT | {"analyzer": analyzer, "ngram_range": [1, 4]}
        outputs, contents = generate(tmp_path, {"t": texts}, {"t": feature})
        expected = CountVectorizer(analyzer=analyzer, ngram_range=(1, 4)).fit_transform(texts).toarray()
        assert (matrix_of(read_examples(outputs["examples"]), "t", expected.shape[1]) == expected).all()
        shards[analyzer] = [shard["rows"] for shard in contents["splits"]["train"]["shards"]]
    assert shards == {"word": [83], "char": [40, 1, 1, 1, 40]}
