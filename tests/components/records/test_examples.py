import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import tensorflow as tf

from sparsefx.components.columns.entries import Entries
from sparsefx.components.records.examples import Lists, encode_examples
from sparsefx.components.records.shards import read_shard, shard_path, write_shard
from sparsefx.components.records.tensors import to_columns
from sparsefx.schemas import ExtendedTensorSpec, SparsefxError
from tests.support import read_examples


@pytest.mark.parametrize("seed", range(20))
def test_random_columns_come_back_through_protobuf(tmp_path, seed):
    random = np.random.default_rng(seed)
    rows, bits = int(random.integers(1, 200)), int(random.integers(1, 64))
    matrix = scipy.sparse.random(
        rows, int(random.integers(1, 900)), random.random() ** 3, "csr", np.float32, seed
    )
    numbers = random.integers(-(2**bits) * (seed % 2), 2**bits - 1, (rows, seed % 4), endpoint=True)
    texts = [random.bytes(int(random.integers(0, 300))) for _ in range(rows + 1)]
    floats = random.normal(size=(rows, 2, 20)).astype(np.float32)
    columns = {"m": matrix, "n": numbers, "é" * 70: pa.array(texts)[1:], "f": floats}

    write_shard(str(tmp_path), shard_path("train", 0), encode_examples(columns))

    assert read_examples(tmp_path) == [
        {
            "m$sparse_indices_0": matrix[i].indices.tolist(),
            "m$sparse_values": matrix[i].data.tolist(),
            "n": numbers[i].tolist(),
            "é" * 70: [texts[i + 1]],
            "f": floats[i].reshape(-1).tolist(),
        }
        for i in range(rows)
    ]


def test_rows_keep_their_values_across_chunks(tmp_path):
    random = np.random.default_rng(0)
    wide, ids = random.random((1000, 900), np.float32), random.integers(0, 300, 1000)
    words = pa.array([f"w{id}" * (id % 3) for id in ids])
    columns = {"wide": wide, "ids": ids, "words": words.dictionary_encode(), "small": ids % 100}
    chunks = list(encode_examples(columns))
    assert len(chunks) > 2

    shard = write_shard(str(tmp_path), shard_path("train", 0), chunks)

    assert shard.rows == 1000 and read_examples(tmp_path) == [
        {"wide": wide[i].tolist(), "ids": [id], "words": [words[i].as_py().encode()], "small": [id % 100]}
        for i, id in enumerate(ids)
    ]


def test_bytes_are_those_that_protobuf_writes():
    extremes = [0, 127, 128, 2**32, 2**63 - 1, -1, -(2**63)]
    for lists, feature in [
        (np.array(extremes), tf.train.Feature(int64_list={"value": extremes})),
        (np.zeros(0, np.float32), tf.train.Feature(float_list={})),
        (np.array([b"", b"ab"], object), tf.train.Feature(bytes_list={"value": [b"", b"ab"]})),
    ]:
        (ours,) = next(encode_examples({"x": Lists(np.array([0, len(lists)]), lists)})).to_pylist()
        assert ours == tf.train.Example(features={"feature": {"x": feature}}).SerializeToString()


def test_sparse_rows_of_higher_rank_have_a_list_for_each_axis(tmp_path):
    rows = Entries(np.array([[0, 1, 2**33], [2, 0, 5]]).T, np.array([7, 8]), (4, 2, 2**34))
    shard = write_shard(str(tmp_path), shard_path("train", 0), encode_examples({"s": rows}))
    feature = tf.io.SparseFeature(
        ["s$sparse_indices_0", "s$sparse_indices_1"], "s$sparse_values", tf.int64, [2, 2**34]
    )
    parsed = tf.io.parse_example(read_shard(str(tmp_path), shard), {"s": feature})["s"]
    assert parsed.indices.numpy().tolist() == [[0, 1, 2**33], [2, 0, 5]]
    assert parsed.dense_shape[0] == 4


@pytest.mark.parametrize(
    "indices, values, message",
    [
        ([[0, 0], [1, 3]], [1.0, 1.0], 'row 1: feature "s" has the index 3'),
        ([[1, 2], [0, 0], [1, 2]], [1.0, 1.0, 1.0], "row 1: .* two values at one index"),
        ([[1, 2], [0, 0]], [np.nan, 1.0], "row 1: .* holds nan"),
    ],
)
def test_a_sparse_tensor_that_would_be_misread_is_refused(indices, values, message):
    specs = {"s": ExtendedTensorSpec([3], tf.float32, is_sparse=True)}
    with pytest.raises(SparsefxError, match=message):
        to_columns({"s": tf.SparseTensor(indices, values, [2, 3])}, specs, 2, "row {}".format)
