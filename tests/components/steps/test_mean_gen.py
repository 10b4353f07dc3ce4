import json
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from sparsefx.components import load_means
from sparsefx.components.aggregation import build_encoded_mean_process, uniform_quantization
from sparsefx.components.records.means import sort_groups
from sparsefx.components.steps.artifacts import MEANS, TRANSFORMED_EXAMPLES
from sparsefx.components.steps.catalog import MeanGen
from sparsefx.components.steps.execution import execute
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError
from tests.support import assert_close, shard_per_file, write_csv

TEXT = {"kind": "text", "column": "text", "weighting": "tfidf"}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """Three files, and so three shards, each with rows of every group."""
    folder, random = tmp_path_factory.mktemp("means"), np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "text": [
                " ".join(f"w{i}" for i in random.integers(0, 200, n)) for n in random.integers(0, 9, 90)
            ],
            "size": random.integers(1, 50, 90) / 4,
            "team": [10, 9, -1] * 30,
            "uneven": [1, 1, 0] * 30,
        }
    )
    sources = []
    for i in range(3):
        part = table[i * 30 :][:30]
        wide = scipy.sparse.csr_array((part["size"], np.full(30, 2**33 - 1), np.arange(31)), (30, 2**33))
        scipy.sparse.save_npz(folder / f"{i}.npz", wide)
        sources.append(write_csv(folder / f"{i}.csv", part.to_dict("list")))
    config = {
        "input": {"train": {"table": sources, "wide": str(folder / "*.npz")}},
        "features": {
            "words": TEXT,
            "size": {"kind": "dense"},
            "wide": {"kind": "sparse"},
            "uneven": {"kind": "category"},
        },
        "means": {"by": "team", "features": ["words", "size", "wide"], "weight": "size"},
    }
    with shard_per_file():
        run(config, folder / "out")
    assert len(list(folder.glob("out/examples/Split-train/*.gz"))) == 3
    return table, folder / "out", config


def averaged(matrix, groups, wanted, weights):
    shares = np.array([weights * (groups == group) for group in wanted], float)
    return shares / shares.sum(axis=1, keepdims=True) @ matrix


def rerun(out, folder, **settings):
    """MeanGen alone, on the transformed examples in the cache."""
    (source,) = (
        p.parent for p in out.glob(".sparsefx/**/contents.json") if "forms" in json.loads(p.read_text())
    )
    settings = {"by": "team", "features": ["words"]} | settings
    execute(
        MeanGen.parse({"means": settings}),
        {TRANSFORMED_EXAMPLES: str(source)},
        {MEANS: str(folder / "means")},
    )
    contents = json.loads((folder / "means/contents.json").read_text())
    return scipy.sparse.load_npz(folder / "means/words.npz"), contents


def test_weighted_means_equal_numpys(fitted):
    table, out, _ = fitted
    groups, words = load_means(out, "words")
    assert groups == [-1, 9, 10] and words.format == "csr" and words.has_canonical_format
    assert_close(
        words, averaged(TfidfVectorizer().fit_transform(table.text), table.team, groups, table["size"])
    )
    sizes = averaged(table["size"].to_numpy(), table.team, groups, table["size"])
    assert_close(load_means(out, "size")[1], sizes, 1e-12)
    wide = load_means(out, "wide")[1]
    assert wide.shape == (3, 2**33) and set(wide.indices) == {2**33 - 1} and np.allclose(wide.data, sizes)


@pytest.mark.parametrize("name", ["uniform_quantization", "hadamard_quantization"])
def test_a_quantizer_really_applies_and_repeats(fitted, tmp_path, name):
    exact, plain = rerun(fitted[1], tmp_path)
    rounded, measured = rerun(fitted[1], tmp_path, encoder={name: 8})
    assert 1e-6 < abs(rounded - exact).max() < 1e-3
    assert plain["bytes_after"] == plain["bytes_before"] == measured["bytes_before"]
    assert measured["value_bytes_after"] < measured["value_bytes_before"] / 4
    assert_close(rerun(fitted[1], tmp_path, encoder={name: 8})[0], rounded, 0)


def test_top_k_keeps_so_many_a_group(fitted, tmp_path):
    assert np.diff(rerun(fitted[1], tmp_path, encoder={"top_k": 5})[0].indptr).tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"weight": "uneven"}, 'group "-1" sum to 0'),
        ({"weight": "team"}, r'\.csv, line 4: column "team" holds -1'),
        ({"features": ["word"]}, 'Did you mean "words"'),
    ],
)
def test_mistakes_are_named(fitted, tmp_path, settings, message):
    with pytest.raises(SparsefxError, match=message):
        rerun(fitted[1], tmp_path, **settings)


def test_loading_checks_the_name_and_the_files(fitted, tmp_path):
    out = shutil.copytree(fitted[1], tmp_path / "copy")
    with pytest.raises(SparsefxError, match='Did you mean "words"'):
        load_means(out, "word")
    (out / "means/groups.json").write_text("[1, 2, 3]")
    with pytest.raises(SparsefxError, match="groups.json has"):
        load_means(out, "words")


def test_groups_are_numbers_only_if_all_are():
    assert sort_groups(["10", "-2", "9"]) == [-2, 9, 10]
    assert sort_groups(["7", "007", "10"]) == ["007", "10", "7"]


@pytest.mark.slow
@shard_per_file()
def test_both_orchestrators_give_the_same_means(fitted, tmp_path):
    pytest.importorskip("tfx")
    _, out, config = fitted
    run(config, tmp_path, orchestrator="tfx")
    for path in (out / "means").iterdir():
        assert (tmp_path / "means" / path.name).read_bytes() == path.read_bytes()


def test_banking77_intents(real_data, tmp_path):
    path = real_data / "banking77"
    train, test = pd.read_csv(path / "train.csv"), pd.read_csv(path / "test.csv")
    means = {"by": "category", "features": ["words"]}
    run({"input": str(path / "train.csv"), "features": {"words": TEXT}, "means": means}, tmp_path / "out")
    intents, exact = load_means(tmp_path / "out", "words")
    vectorizer = TfidfVectorizer()
    assert_close(exact, averaged(vectorizer.fit_transform(train.text), train.category, intents, 1))

    def accuracy(matrix):
        nearest = (vectorizer.transform(test.text) @ normalize(matrix).T).toarray().argmax(axis=1)
        return np.mean(np.array(intents)[nearest] == test.category)

    rounded, measured = rerun(tmp_path / "out", tmp_path, by="category", encoder={"uniform_quantization": 8})
    assert accuracy(exact) > 0.75 and abs(accuracy(rounded) - accuracy(exact)) < 0.005
    assert measured["value_bytes_after"] / (4 * exact.nnz) == pytest.approx(0.25, abs=0.03)
    process = build_encoded_mean_process(single := exact.astype(np.float32), uniform_quantization(8))
    sent = process.next(process.initialize(), [single], [1]).measurements
    assert sent["value_bytes_after"] / sent["value_bytes_before"] == pytest.approx(0.25, abs=0.01)
