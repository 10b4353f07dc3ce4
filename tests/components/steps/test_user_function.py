"""What a user's function does to vocabularies and to rows, from one run with a feature for each case."""

import warnings

import pytest
import tensorflow as tf

from sparsefx.components import load_vocabulary
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError
from tests.support import shard_per_file, write_csv

with keeping_keras():
    import tensorflow_transform as tft

dense = tf.sparse.to_dense
COLORS, TERMS = ["blue", "green", "red"], ["fig", "kiwi", "plum"]
KEPT = {
    "color_passed": lambda x: x,
    "color_reshaped": lambda x: tf.cast(x[:, None], tf.float32),
    "color_one_hot": lambda x: tf.one_hot(x, 3),
    "text_passed": lambda x: x,
    "text_rescaled": lambda x: x.with_values(tf.math.log1p(x.values)),
    "text_reshaped": lambda x: tf.reshape(dense(x), [-1, 3, 1]),
    "text_standardized": lambda x: tft.scale_to_z_score(tf.reshape(dense(x), [-1, 3]), elementwise=True),
    "pooled_negated": lambda x: -x,
    "ids_cut": lambda x: x[:, :1],
}
OUTDATED = {
    "color_reversed": lambda x: 2 - x,
    "color_merged_in_the_last_shard": lambda x: tf.minimum(x, 1),
    "color_hot_reversed": lambda x: tf.one_hot(2 - x, 3),
    "text_reversed": lambda x: tf.reverse(tf.reshape(dense(x), [-1, 3]), [1]),
    "text_cut": lambda x: tf.reshape(dense(x), [-1, 3])[:, 1:],
    "ids_shifted": lambda x: x + 1,
}


def function(x):
    words = tf.gather(["7 up", "ale", "ale"], x["color_passed"])
    tft.vocabulary(words, vocab_filename="plain")
    tft.vocabulary(words, vocab_filename="counted", store_frequency=True)
    tft.vocabulary(words, vocab_filename="packed", store_frequency=True, file_format="tfrecord_gzip")
    return {name: change(x[name]) for name, change in (KEPT | OUTDATED).items()} | {
        "by_batch": x["n"] / tf.reduce_max(x["n"]),
        "sparse_by_batch": x["text_passed"] / tf.reduce_sum(x["text_passed"].values),
        "by_analyzer": x["n"] / tft.max(x["n"]),
        "product": tf.reshape(dense(x["text_passed"]), [-1, 3]) @ tf.constant([[0.1], [0.7], [-0.8]]),
        "noisy": x["n"] + tf.random.uniform(tf.shape(x["n"])),
        "words": words,
    }


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("function")
    texts = ["fig fig kiwi", "plum"] * 10
    write_csv(folder / "a.csv", {"color": ["blue", "green"] * 10, "text": texts, "n": [1] * 20})
    write_csv(folder / "b.csv", {"color": ["red"], "text": ["kiwi"], "n": [4]})
    (folder / "vectors.txt").write_text("fig 1 2\nkiwi 3 4\nplum 5 6\n")
    pooled = {"kind": "embedding", "column": "text", "vectors": folder / "vectors.txt"}
    kinds = {
        "color": {"kind": "category", "column": "color"},
        "text": {"kind": "text", "column": "text"},
        "pooled": pooled,
        "ids": pooled | {"combiner": "none", "max_length": 3},
    }
    features = {name: kinds[name.partition("_")[0]] for name in KEPT | OUTDATED} | {"n": {"kind": "dense"}}
    config = {"input": folder / "*.csv", "features": features, "preprocessing_fn": function}
    with warnings.catch_warnings(action="ignore"), shard_per_file():
        return run(config, folder / "out")


def expected(name):
    return COLORS if name.startswith("color") else TERMS


@pytest.mark.parametrize("name", KEPT)
def test_a_vocabulary_that_still_fits_is_handed_out(result, name):
    assert load_vocabulary(result.out, name)[-3:] == expected(name)
    assert "vocabulary_outdated" not in result.manifest["features"][name]


@pytest.mark.parametrize("name", OUTDATED)
def test_an_outdated_vocabulary_is_only_the_raw_stages(result, name):
    with pytest.raises(SparsefxError, match='other ids or columns.*\n.*stage="raw"'):
        load_vocabulary(result.out, name)
    assert load_vocabulary(result.out, name, stage="raw")[-3:] == expected(name)


def test_a_trainer_gets_only_the_vocabularies_that_fit(result):
    paths = result.out.glob(".sparsefx/direct/Transform/transform_graph/*/vocabulary/*")
    assert {path.stem for path in paths} == KEPT.keys()


@pytest.mark.parametrize("name", ["plain", "counted", "packed"])
def test_tf_transforms_vocabularies_load_by_name(result, name):
    assert load_vocabulary(result.out, name) == ["ale", "7 up"]


def test_a_result_that_depends_on_more_than_its_row_is_warned_of(result):
    found = {w.split('"')[1]: w for w in result.manifest["warnings"] if w.startswith("preprocessing_fn")}
    assert found.keys() == {"by_batch", "sparse_by_batch", "noisy"}
    assert "other rows of its batch" in found["by_batch"] and "call to call" in found["noisy"]
