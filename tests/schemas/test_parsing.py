import io
import random

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from sparsefx import schemas
from sparsefx.schemas import ExtendedTensorSpec as Spec


def feature(values):
    values = np.asarray(
        values, object if isinstance(values, list) and bytes in map(type, values) else None
    ).ravel()
    kind = {"O": "bytes_list", "S": "bytes_list", "f": "float_list"}.get(values.dtype.kind, "int64_list")
    return tf.train.Feature(
        **{kind: {"value": (values.astype(int) if kind == "int64_list" else values).tolist()}}
    )


def example(lists):
    features = {name: feature(values) for name, values in lists.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def encode(pixels, form):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, form)
    return file.getvalue()


def plain(tensor):
    if isinstance(tensor, tf.RaggedTensor):
        return tensor.to_list()
    return np.asarray(tf.sparse.to_dense(tensor) if isinstance(tensor, tf.SparseTensor) else tensor).tolist()


def random_spec(rng, name):
    shape = [rng.randint(1, 4) for _ in range(rng.randint(0, 3))]
    dtype = rng.choice([tf.float32, tf.float64, tf.int32, tf.int64, tf.uint8, tf.bool, tf.string])
    forms = [
        {"shape": shape},
        {"shape": shape, "is_optional": True},
        {"shape": shape, "is_sequence": True},
        {"shape": [None, *shape]},
        {"shape": [None, *shape], "is_ragged": True},
        {"shape": [2, *shape], "is_sparse": True},
        {"shape": [2, *shape], "varlen_default_value": b"\xff" if dtype == tf.string else 1},
    ]
    return Spec(dtype=dtype, name=rng.choice([None, name]), **rng.choice(forms))


def random_specs(seed):
    rng = random.Random(seed)
    return schemas.TensorSpecStruct({key: random_spec(rng, key[-1]) for key in ("z/q", "a", "z/b", "m/n/o")})


@pytest.mark.parametrize("seed", range(25))
def test_random_tensors_come_back_from_examples(seed):
    specs = random_specs(seed)
    rows = [schemas.make_random_tensors(specs, None, seed=n) for n in range(2)]
    records = []
    for row in rows:
        lists = {}
        for key, tensor in row.items():
            name = specs[key].name or key
            if specs[key].is_sparse:
                lists |= {
                    f"{name}$sparse_indices_{n}": axis for n, axis in enumerate(tensor.indices.numpy().T)
                }
                lists[f"{name}$sparse_values"] = tensor.values.numpy()
            else:
                lists[name] = tensor.flat_values if isinstance(tensor, tf.RaggedTensor) else tensor.numpy()
        records.append(example({k: np.asarray(v) for k, v in lists.items()}))
    one, batch = schemas.parse_examples(records[0], specs), schemas.parse_examples(records, specs)
    schemas.assert_equal(specs, one)
    schemas.assert_equal(specs, batch, ignore_batch=True)
    for key in specs:
        assert plain(one[key]) == plain(rows[0][key])
        assert plain(batch[key]) == [plain(row[key]) for row in rows]


@pytest.mark.parametrize("seed", range(60))
def test_a_schema_loses_nothing(seed):
    specs = random_specs(seed)
    specs.image = Spec([2, 4, 4, 3], tf.uint8, "z/q/image", data_format="png", dataset_key="other")
    specs.open = Spec([None, 1 << 33], is_sparse=True, is_extracted=True)
    specs.twin = Spec.from_spec(specs.image, is_optional=True)
    assert list(schemas.from_schema(schemas.to_schema(specs)).items()) == list(specs.items())


def test_sparse_leaves_have_static_shapes_in_a_graph():
    specs = {"f": Spec([2, 1 << 33], is_sparse=True)}
    record = example(
        {"f$sparse_indices_0": [1], "f$sparse_indices_1": [(1 << 33) - 1], "f$sparse_values": [2.0]}
    )
    data = tf.data.Dataset.from_tensor_slices([record, example({})]).batch(2)
    data = data.map(lambda records: schemas.parse_examples(records, specs))
    assert data.element_spec["f"].shape.as_list() == [None, 2, 1 << 33]
    ours = next(iter(data)).f
    stock = tf.io.parse_example([record, example({})], schemas.to_feature_spec(specs))["f"]
    assert plain(ours.indices) == plain(stock.indices) == [[0, 1, (1 << 33) - 1]]
    assert plain(ours.dense_shape) == plain(stock.dense_shape)


def test_absent_short_and_long_leaves():
    specs = {
        "optional": Spec([2], is_optional=True),
        "padded": Spec([2], tf.int64, varlen_default_value=-1),
        "open": Spec([None], tf.int64, "padded2"),
    }
    records = [
        example({"padded": [1], "padded2": [1]}),
        example({"optional": [1.0, 2.0], "padded": [1, 2, 3]}),
    ]
    parsed = {key: plain(value) for key, value in schemas.parse_examples(records, specs).items()}
    assert parsed == {"optional": [[0, 0], [1, 2]], "padded": [[1, -1], [1, 2]], "open": [[1], [0]]}
    with pytest.raises(tf.errors.InvalidArgumentError, match="needed"):
        schemas.parse_examples(records, {"needed": Spec([])})


def test_sequence_examples_and_dataset_keys():
    steps = {"feature_list": {"s": {"feature": [feature([1, 2]), feature([3, 4])]}}}
    record = tf.train.SequenceExample(context={"feature": {"c": feature([5])}}, feature_lists=steps)
    specs = {"s": Spec([2], tf.int64, is_sequence=True), "c": Spec([], tf.int64)}
    specs["d"] = Spec([], tf.int64, "c", dataset_key="other")
    parsed = schemas.parse_examples({"": record.SerializeToString(), "other": example({"c": [6]})}, specs)
    assert [plain(value) for value in parsed.values()] == [[[1, 2], [3, 4]], 5, 6]
    with pytest.raises(tf.errors.InvalidArgumentError, match="a step of the sequence"):
        schemas.parse_examples(record.SerializeToString(), {"s": Spec([4], tf.int64, is_sequence=True)})


def test_images_are_decoded_resized_and_scaled():
    pixels = np.random.default_rng(0).integers(256, size=(4, 6, 3), dtype=np.uint8)
    record = example({"i": [encode(pixels, "png")]})

    def parse(shape, dtype):
        return schemas.parse_examples([record], {"i": Spec(shape, dtype, data_format="png")}).i[0]

    np.testing.assert_array_equal(parse([4, 6, 3], tf.uint8), pixels)
    np.testing.assert_allclose(parse([4, 6, 3], tf.float32), pixels / 255, atol=1e-6)
    means = pixels.reshape(2, 2, 3, 2, 3).mean((1, 3))
    np.testing.assert_allclose(parse([2, 3, 3], tf.float32), means / 255, atol=1e-6)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError)):
        parse([2, 3, 3], tf.uint8)


def test_an_episode_of_40_jpeg_steps_from_specs_alone(tmp_path):
    step = {
        "image": Spec([100, 100, 3], tf.float32, "image0", data_format="jpeg"),
        "original_image": Spec([220, 300, 3], tf.uint8, "original_image"),
        "pose": Spec([14], tf.float32, "pose"),
    }
    features = schemas.copy_tensorspec(step, batch_size=40)
    labels = schemas.copy_tensorspec({"action": Spec([7], name="action")}, batch_size=40)
    assert (features["image"].shape, features["pose"].shape) == ((40, 100, 100, 3), (40, 14))
    preprocessor = schemas.ImagePreprocessor(features, labels, source_resolution=(220, 300))
    stored = schemas.TensorSpecStruct(
        features=preprocessor.get_in_feature_specification("train"),
        labels=preprocessor.get_in_label_specification("train"),
    )
    assert stored.features.image.to_type_spec() == tf.TensorSpec([40, 220, 300, 3], tf.uint8, "image0")
    assert "original_image" not in stored.features
    assert "original_image" in preprocessor.get_in_feature_specification("predict")

    episode = schemas.make_random_numpy(stored, None, seed=0)
    episode.features.image[:] = 6 * np.arange(40).reshape(40, 1, 1, 1)
    lists = {
        spec.name: [encode(frame, "jpeg") for frame in episode[key]] if spec.is_image else episode[key]
        for key, spec in stored.items()
    }
    with tf.io.TFRecordWriter(str(tmp_path / "episodes")) as writer:
        writer.write(example(lists))

    def prepare(records):
        parsed = schemas.parse_examples(records, stored)
        return preprocessor.preprocess(parsed.features, parsed.labels, "train")

    got, got_labels = next(iter(tf.data.TFRecordDataset(str(tmp_path / "episodes")).batch(1).map(prepare)))
    schemas.assert_equal(features, got, ignore_batch=True)
    np.testing.assert_allclose(got.image[0, :, 50, 50, 0], 6 * np.arange(40) / 255, atol=0.01)
    np.testing.assert_allclose(got.original_image[0, :, 0, 0, 0], 6 * np.arange(40), atol=2)
    np.testing.assert_array_equal(got.pose[0], episode.features.pose)
    np.testing.assert_array_equal(got_labels.action[0], episode.labels.action)


def test_a_preprocessor_is_checked_on_both_sides():
    class Widen(schemas.Preprocessor):
        def _preprocess_fn(self, features, labels, mode):
            return {"x": tf.tile(features.x, [1, 2 if mode == "train" else 1])}, labels

    widen, x, y = Widen({"x": Spec([1])}, {"y": Spec([])}), {"x": tf.zeros([3, 1])}, {"y": tf.zeros(3)}
    assert widen.preprocess(x, None, "predict")[1] is None
    for arguments, message in [
        ((x, y, "train"), "output features"),
        ((y, y, "eval"), "input features"),
        ((x, None, "eval"), "input labels"),
        ((x, y, "evl"), 'Did you mean "eval"'),
    ]:
        with pytest.raises(ValueError, match=message):
            widen.preprocess(*arguments)
