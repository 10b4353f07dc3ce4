"""What a user's function does to vocabularies and to rows, from one run with a feature for each case."""

import warnings

import numpy as np
import pytest
import tensorflow as tf

from sparsefx.components import load_vocabulary
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.steps.catalog import ExampleGen
from sparsefx.pipeline import apply, create_components, run
from sparsefx.pipeline.summary import summarize
from sparsefx.schemas import SparsefxError
from tests.support import read_all, run_step, shard_per_file, write_csv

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
        "by_analyzer": x["n"] / tft.max(x["n"]),
        "product": tf.reshape(dense(x["text_passed"]), [-1, 3]) @ tf.constant([[0.1], [0.7], [-0.8]]),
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


def run_function(folder, change, values, kind="dense", **more):
    config = {"input": {"n": values}, "features": {"n": {"kind": kind}}}
    return run(config | {"preprocessing_fn": lambda x: {"m": change(x["n"])}} | more, folder / "out")


def by_maximum(n):
    return n / tf.reduce_max(n)


BY_BATCH = '"m" depends on the other rows of its batch.*\n.*`tft.max` for `tf.reduce_max`'


@pytest.mark.parametrize(
    "change, values, kind, message",
    [
        (by_maximum, [1.0, 2.0], "dense", BY_BATCH),
        (by_maximum, [2.0], "dense", BY_BATCH),
        (by_maximum, [1.0] * 501 + [2.0] + [1.0] * 500, "dense", BY_BATCH),
        (lambda n: n - tf.reduce_min(n), [0, 0], "dense", BY_BATCH),
        (lambda n: n / by_maximum(n.values)[-1], ["fig"], "text", BY_BATCH),
        (lambda n: tf.cast(n == n[-1], tf.int64), ["fig"], "raw", BY_BATCH),
        (lambda n: n + tf.cast(tf.range(tf.size(n)), tf.float32), [1.0], "dense", BY_BATCH),
        (lambda n: n / tf.cast(tf.size(n), tf.float32), [1.0], "dense", BY_BATCH),
        (lambda n: n + tf.random.uniform(tf.shape(n)), [1.0], "dense", '"m" differs from call to call'),
        (
            lambda n: tf.gather(n[:1], tf.range(tf.size(n))),
            [1.0],
            "dense",
            "fails on rows of `train`",
        ),
    ],
)
def test_a_result_that_depends_on_more_than_its_row_is_refused(tmp_path, change, values, kind, message):
    with pytest.raises(SparsefxError, match=message):
        run_function(tmp_path, change, values, kind)
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize(
    "value, other",
    [(0, {"kind": "target", "column": "y", "folds": 2}), (0.5, {"kind": "sparse", "weighting": "bm25"})],
)
def test_a_feature_that_refuses_made_up_values_hides_no_dependence_on_the_batch(value, other, tmp_path):
    rows = {"n": [value] * 8, "other": np.eye(8), "y": list("abababab")}
    config = {"input": rows, "features": {"n": {"kind": "raw"}, "other": other}, "label": "y"}
    with pytest.raises(SparsefxError, match=BY_BATCH):
        run(
            config | {"preprocessing_fn": lambda x: x | {"m": x["n"] - tf.reduce_min(x["n"])}},
            tmp_path / "out",
        )


def test_rounding_and_a_check_of_the_values_are_no_dependence_on_the_batch(tmp_path):
    weights = np.random.default_rng(0).normal(size=(300, 4)).astype(np.float32)

    def honest(n):
        with tf.control_dependencies([tf.debugging.assert_positive(n)]):
            digits = tf.floor(tf.math.log(n) / np.log(np.float32(10)))
        waves = tf.sin(n[:, None] * tf.range(300.0))
        # The last bits of each result, which differ between a kernel's two ways.
        last_bits = [tf.cast(tf.bitcast(op(1 / n), tf.int32) % 4, tf.float32) for op in (tf.exp, tf.tanh)]
        return tf.concat([tf.stack([n, digits, *last_bits], 1), waves @ weights], 1)

    values = [10.0**power for power in range(8)] + [1.1 * i for i in range(1, 30)]
    np.testing.assert_allclose(read_all(run_function(tmp_path, honest, values).out)["m"][:, 0], values, 1e-6)


@pytest.mark.parametrize(
    "change, kind",
    [
        (tft.compute_and_apply_vocabulary, "category"),
        (lambda n: tf.one_hot(tft.compute_and_apply_vocabulary(n, num_oov_buckets=1), 3), "category"),
        (lambda n: tf.one_hot(tft.bucketize(tf.strings.length(n), 2), 2), "bucket"),
        (lambda n: tft.bucketize_per_key(tf.cast(tf.strings.length(n), tf.float32), n, 2), "bucket"),
    ],
)
def test_extends_refuses_a_function_that_fits_ids_and_the_earlier_result_stays(tmp_path, change, kind):
    first = read_all(run_function(tmp_path, change, ["a", "a", "b"], "raw", extends=tmp_path / "out").out)
    with pytest.raises(
        SparsefxError, match=f"^extends: preprocessing_fn fits .*\n  Make the column a `{kind}`"
    ):
        run_function(tmp_path, change, ["b", "b", "a"], "raw", extends=tmp_path / "out")
    assert read_all(tmp_path / "out")["m"].tolist() == first["m"].tolist()


def test_serving_and_apply_need_only_the_columns_that_the_function_uses(tmp_path):
    config = {
        "input": {"a": [1.5], "b": ["x"]},
        "features": {"a": {"kind": "dense"}, "b": {"kind": "category"}},
    }
    result = run(config | {"preprocessing_fn": lambda x: {"twice": 2 * x["a"]}}, tmp_path / "out")
    assert list(result.manifest["serving"]["inputs"]) == ["a"]
    serving = tf.saved_model.load(tmp_path / "out" / "serving")
    assert serving.signatures["serving_default"](a=tf.constant([4.0]))["twice"].numpy().tolist() == [8]
    assert read_all(apply(result.out, {"a": [3.0]}, tmp_path / "new").out, "apply")["twice"].tolist() == [6]


def test_the_fix_keeps_the_ids_and_a_function_may_still_fit_scales(tmp_path):
    def scales(ids):
        numbers = tf.cast(ids, tf.float32)
        scaled = tft.scale_to_z_score_per_key(numbers, tf.strings.as_string(ids), key_vocabulary_filename="k")
        return tf.stack([numbers, tf.cast(tft.apply_buckets(numbers, [[0.5]]), tf.float32), scaled], 1)

    earlier = run_function(tmp_path / "monday", scales, ["b", "b", "c"], "category").out
    with pytest.raises(SparsefxError, match="fits a vocabulary"):
        run_function(tmp_path, tft.compute_and_apply_vocabulary, ["c", "c", "b"], "category", extends=earlier)
    out = run_function(tmp_path, scales, ["c", "c", "b"], "category", extends=earlier).out
    assert read_all(out)["m"][:, :2].tolist() == [[1, 1], [1, 1], [0, 0]]
    assert "kept all earlier ids that preprocessing_fn gets" in summarize(str(out))


@pytest.mark.slow
def test_in_tfx_a_channel_for_extends_refuses_it_too(tmp_path):
    with keeping_keras():
        from tfx.dsl.components.common.importer import Importer
        from tfx.orchestration import metadata, pipeline
        from tfx.orchestration.local.local_dag_runner import LocalDagRunner

        from sparsefx.components.tfx import Vocabulary

    code = "import tensorflow_transform as tft\nf = lambda x: {'m': tft.compute_and_apply_vocabulary(x['n'])}"
    (tmp_path / "f.py").write_text(code)
    config = {"input": write_csv(tmp_path / "a.csv", {"n": "aab"}), "features": {"n": {"kind": "raw"}}}
    earlier, _ = run_step(ExampleGen, config, tmp_path)
    importer = Importer(earlier["vocabulary"], Vocabulary)
    config["preprocessing_fn"] = f"{tmp_path}/f.py:f"
    nodes = [importer, *create_components(config, extends=importer.outputs["result"])]
    database = metadata.sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite"))
    with pytest.raises(SparsefxError, match="fits a vocabulary"):
        LocalDagRunner().run(pipeline.Pipeline("days", str(tmp_path / "root"), database, components=nodes))
