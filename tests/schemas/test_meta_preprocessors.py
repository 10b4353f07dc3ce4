import numpy as np
import pytest
import tensorflow as tf

from sparsefx.schemas import ExtendedTensorSpec as Spec
from sparsefx.schemas import (
    ImagePreprocessor,
    MAMLPreprocessor,
    MetaPreprocessor,
    Preprocessor,
    SparsefxError,
    add_sequence_length_specs,
    assert_equal,
    create_maml_feature_spec,
    create_meta_spec,
    expand_batch_dims,
    flatten_batch_examples,
    make_random_tensors,
    merge_first_n_dims,
    multi_batch_apply,
    parse_examples,
    unflatten_batch_examples,
)

FEATURES = {
    "image": Spec([4, 6, 3], tf.float32, "image", data_format="jpeg"),
    "pose": Spec([7], tf.float32, "pose"),
    "words": Spec([50], tf.float32, "words", is_sparse=True),
    "steps": Spec([2], tf.float32, "steps", is_sequence=True),
}
LABELS = {"action": Spec([2], tf.float32, "action")}


class Rows(ImagePreprocessor):
    def _preprocess_fn(self, features, labels, mode):
        features, labels = super()._preprocess_fn(features, labels, mode)
        features.words = features.words.with_values(features.words.values * 2)
        features.pose += tf.reduce_sum(tf.sparse.to_dense(features.words), 1, keepdims=True)
        return features, labels and {"action": labels.action + features.pose[:, :2]}


BASE = Rows(FEATURES, LABELS, source_resolution=(8, 12))
HALVES = {
    "meta": (MetaPreprocessor(BASE, 3, 2), [("train/", "labels/train/"), ("val/", "labels/val/")]),
    "maml": (
        MAMLPreprocessor(BASE),
        [("condition/features/", "condition/labels/"), ("inference/features/", "labels/")],
    ),
}


def dense(tensor):
    return tf.sparse.to_dense(tensor) if isinstance(tensor, tf.SparseTensor) else tensor


def episodes(preprocessor, mode):
    specs = {
        "features": preprocessor.get_in_feature_specification(mode),
        "labels": preprocessor.get_in_label_specification(mode),
    }
    made = make_random_tensors(specs, batch_size=4, seed=0)
    return made["features"], made["labels"]


@pytest.mark.parametrize("way", ["eager", "dataset", "one episode"])
@pytest.mark.parametrize("layout", HALVES)
def test_each_episode_gets_what_its_rows_get_from_the_base(layout, way):
    preprocessor, halves = HALVES[layout]
    given = episodes(preprocessor, "train")
    single = tf.data.Dataset.from_tensor_slices(tuple(part.to_dict() for part in given))
    if way == "eager":
        found = preprocessor.preprocess(*given, "train")
    elif way == "dataset":
        (found,) = single.batch(9).map(lambda *parts: preprocessor.preprocess(*parts, "train"))
    else:
        (found,) = single.map(
            lambda *parts: preprocessor.preprocess(*parts, "train", ignore_batch=False)
        ).batch(9)
    assert_equal(preprocessor.get_out_feature_specification("train"), found[0], ignore_batch=True)
    assert_equal(preprocessor.get_out_label_specification("train"), found[1], ignore_batch=True)

    def rows(parts, prefix, task):
        flat = parts[0].to_dict() | {f"labels/{key}": value for key, value in parts[1].items()}
        return {
            key.removeprefix(prefix): dense(own)[task] for key, own in flat.items() if key.startswith(prefix)
        }

    for task in range(4):
        for prefixes in halves:
            features, labels = (rows(given, prefix, task) for prefix in prefixes)
            expected = BASE.preprocess(
                features | {"words": tf.sparse.from_dense(features["words"])}, labels, "train"
            )
            for prefix, part in zip(prefixes, expected, strict=True):
                ours = rows(found, prefix, task)
                assert ours.keys() == part.keys()
                for key, tensor in part.items():
                    np.testing.assert_allclose(ours[key], dense(tensor), rtol=1e-5, err_msg=key)


def test_the_specs_are_the_meta_specs_and_a_mismatch_names_its_leaf():
    features = {key: FEATURES[key] for key in ("pose", "words")}
    meta, maml = MetaPreprocessor(base := Preprocessor(features, LABELS), 3, 2), MAMLPreprocessor(base)
    assert meta.get_in_feature_specification("eval") == create_meta_spec(features, "features", 3, 2)
    assert meta.get_out_label_specification("eval") == create_meta_spec(LABELS, "labels", 3, 2)
    assert maml.get_out_feature_specification("eval") == create_maml_feature_spec(features, LABELS)
    with pytest.raises(SparsefxError, match="MetaPreprocessor, input features: .*\n  val/pose"):
        MetaPreprocessor(base, 3, 5).preprocess(*episodes(meta, "train"), "train")


class ForTensor2Robot(Preprocessor):
    def get_in_feature_specification(self, mode):
        return {"x": Spec.from_spec(self._model_feature_specification_fn(mode)["x"], dtype=tf.int64)}

    def get_in_label_specification(self, mode):
        return self._model_label_specification_fn(mode)

    def _preprocess_fn(self, features, labels, mode):
        features.x = tf.cast(features.x, tf.float32) + (100 if mode == "infer" else 0)
        return features, labels


@pytest.mark.parametrize(
    "lift", [lambda base: base, lambda base: MetaPreprocessor(base, 1, 2), MAMLPreprocessor]
)
def test_a_subclass_for_tensor2robot_runs_without_labels_in_the_mode_infer(lift):
    functions = {"model_feature_specification_fn": lambda mode: {"x": Spec([2])}}
    preprocessor = lift(ForTensor2Robot(**functions, model_label_specification_fn=lambda mode: LABELS))
    given = make_random_tensors(preprocessor.get_in_feature_specification("infer"), seed=0)
    features, labels = preprocessor.preprocess(given, None, "infer")
    keys = [key for key in given if key.endswith("x")]
    assert labels is None and keys
    for key in keys:
        np.testing.assert_array_equal(features[key], np.asarray(given[key]) + 100)


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("leading", [(5,), (2, 3), (2, 1, 3), (0, 2), (2, 0)])
def test_merging_and_expanding_are_numpys_reshapes(leading, traced):
    array = np.random.default_rng(0).integers(0, 2, (*leading, 4))

    def work(given):
        merged = merge_first_n_dims(
            {"dense": given, "sparse": tf.sparse.from_dense(given), "n": 3}, len(leading)
        )
        return merged, expand_batch_dims(merged, tf.shape(given)[:-1])

    spec = tf.TensorSpec([None] * len(leading) + [4], tf.int64)
    merged, back = (tf.function(work, input_signature=[spec]) if traced else work)(tf.constant(array))
    for key in ("dense", "sparse"):
        np.testing.assert_array_equal(dense(merged[key]), array.reshape(-1, 4))
        np.testing.assert_array_equal(dense(back[key]), array)
    assert back["n"] == 3


def test_very_wide_and_ragged_rows_keep_their_entries():
    wide = tf.SparseTensor([[1, 2, 2**62 - 1]], [7], [2, 3, 2**62])
    assert flatten_batch_examples(wide).indices.numpy().tolist() == [[5, 2**62 - 1]]
    ragged = unflatten_batch_examples(tf.ragged.constant([[1], [], [2, 3], [4]]), 2)
    assert multi_batch_apply(lambda rows, by: rows * by, 2, ragged, by=2).to_list() == [
        [[2], []],
        [[4, 6], [8]],
    ]


def test_batch_axes_that_disagree_are_refused():
    one, other = tf.zeros([2, 3]), tf.zeros([3, 2])
    with pytest.raises(SparsefxError, match="differ in the sizes"):
        multi_batch_apply(tf.add, 2, one, other)
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in the sizes"):
        specs = [tf.TensorSpec([None, None])] * 2
        tf.function(lambda a, b: multi_batch_apply(tf.add, 2, a, b), input_signature=specs)(one, other)
    with pytest.raises(SparsefxError, match="do not fill the batch axes: 1 for"):
        multi_batch_apply(lambda rows: rows[:1], 2, one)


@pytest.mark.parametrize("options", [{}, {"is_ragged": True}, {"is_sparse": True}])
def test_a_padded_sequence_has_its_length(options):
    def record(count, **more):
        lists = {"s": {"int64_list": {"value": [0] * 2 * count}}}
        lists |= {
            f"s$sparse_indices_{axis}": {"int64_list": {"value": [count - 1, 0][axis:][: min(count, 1)]}}
            for axis in (0, 1)
        }
        lists |= {"s$sparse_values": {"int64_list": {"value": [1] * min(count, 1)}}}
        return tf.train.Example(features={"feature": lists | more}).SerializeToString()

    specs = add_sequence_length_specs({"a": {"b": Spec([2], tf.int64, "s", is_sequence=True, **options)}})
    assert specs["a/b_length"] == Spec([], tf.int64, "s_length")
    records = [record(3), record(0), record(1), record(2, s_length={"int64_list": {"value": [9]}})]
    assert parse_examples(records, specs)["a/b_length"].numpy().tolist() == [3, 0, 1, 9]
    assert parse_examples(records[0], specs)["a/b_length"].numpy().tolist() == 3
