import collections
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import tensorflow as tf
from tensorflow.python.data.experimental.ops.global_shuffle_op import _global_shuffle as global_shuffle

from sparsefx.components import from_tensor_slices, to_scipy, to_sparse_tensor
from sparsefx.schemas import SparsefxError, TensorSpecStruct
from tests.components.datasets.matrices import DTYPES, FORMATS, dense, listed, random_matrix

A = tf.SparseTensor([[0, 0], [1, 2]], [1, 2], [3, 4])
B = tf.SparseTensor([[0, 0], [1, 1]], [3, 4], [2, 2])
Pair = collections.namedtuple("Pair", "x y")


def rows_of(*args, **options):
    return [listed(element) for element in from_tensor_slices(*args, **options)]


def test_each_sparse_tensor_of_a_list_keeps_its_shape():
    assert rows_of([A, B]) == [[[1, 0, 0, 0], [0, 0, 2, 0], [0, 0, 0, 0]], [[3, 0], [0, 4]]]


def test_sparse_dense_and_label_stay_aligned_and_batch():
    data = ({"s": [A, B], "d": [[1.0], [2.0]]}, [0, 1])
    padded = [dense(A).tolist(), [[3, 0, 0, 0], [0, 4, 0, 0], [0, 0, 0, 0]]]
    expected = [({"s": padded, "d": [[1.0], [2.0]]}, [0, 1])]
    assert [listed(batch) for batch in from_tensor_slices(data).batch(2)] == expected
    assert rows_of(data, batch_size=2) == expected


def test_duplicates_are_summed_and_the_matrix_is_unchanged():
    matrix = scipy.sparse.coo_matrix(([2, 3], ([0, 0], [1, 1])), shape=(1, 2))
    assert rows_of(matrix) == [[0, 5]] == listed(to_sparse_tensor(matrix))
    assert matrix.data.tolist() == [2, 3]
    assert rows_of(tf.SparseTensor([[0, 1], [0, 0], [0, 1]], [2, 1, 3], [1, 2])) == [[1, 5]]


@pytest.mark.parametrize("batch_size", [None, 2])
@pytest.mark.parametrize("rows", [[[1, 0], [0, 0], [0, 0]], [[0, 0]] * 3, np.zeros((0, 2))])
def test_empty_rows_are_kept(rows, batch_size):
    dataset = from_tensor_slices(scipy.sparse.csr_array(rows), batch_size=batch_size)
    assert [listed(row) for row in (dataset.unbatch() if batch_size else dataset)] == list(rows)
    assert len(dataset) == -(-len(rows) // (batch_size or 1))


def test_different_lengths_are_named():
    with pytest.raises(ValueError, match=r'\["words"\] has 3 rows, and tensors\[1\] has 2'):
        from_tensor_slices(({"words": scipy.sparse.eye(3)}, [0, 1]))


def test_a_width_of_2_to_the_33_round_trips():
    matrix = scipy.sparse.coo_array(([7.0], ([1], [2**33 - 1])), shape=(2, 2**33))
    for dataset in (from_tensor_slices(matrix, batch_size=2), from_tensor_slices(matrix).batch(2)):
        assert dataset.element_spec.shape.as_list() == [None, 2**33]
        back = to_scipy(dataset.get_single_element())
        assert (back.shape, back.indptr.tolist(), back.indices[0]) == (matrix.shape, [0, 0, 1], 2**33 - 1)
    huge = tf.SparseTensor([[2**40, 1], [5, 2**40], [5, 2**40]], [1, 2, 3], [2**41, 2**41])
    assert to_sparse_tensor(huge).values.numpy().tolist() == [5, 1]


@pytest.mark.parametrize("form", FORMATS)
def test_random_matrices_round_trip(form):
    random = np.random.default_rng(FORMATS.index(form))
    for turn, dtype in enumerate([*DTYPES, "complex64"]):
        matrix = random_matrix(random, form, dtype)
        expected, before = matrix.copy().toarray(), pickle.dumps(matrix)
        batch_size = [None, 3][(turn + FORMATS.index(form)) % 2]
        parts = [dense(part) for part in from_tensor_slices(matrix, batch_size=batch_size)]
        for found in (np.vstack(parts), to_scipy(to_sparse_tensor(matrix)).toarray()):
            np.testing.assert_array_equal(found, expected, strict=True)
        assert pickle.dumps(matrix) == before


@pytest.mark.parametrize("shape", [(5,), (3, 2, 4)])
def test_arrays_of_other_ranks(shape):
    array = np.random.default_rng(0).integers(0, 2, shape)
    matrix = scipy.sparse.coo_array(array)
    assert rows_of(matrix) == array.tolist() == rows_of(matrix, batch_size=9)[0]
    assert to_scipy(to_sparse_tensor(matrix)).toarray().tolist() == array.tolist()


def test_lists_of_scipy_matrices():
    eye = scipy.sparse.eye(3, format="csr")
    assert from_tensor_slices(list(eye)).element_spec == tf.SparseTensorSpec([3], tf.float64)
    assert rows_of(pd.Series(list(eye))) == np.eye(3).tolist()
    assert rows_of([eye[:1], eye[1:]]) == [[[1, 0, 0]], [[0, 1, 0], [0, 0, 1]]]
    assert rows_of([(eye[0], "a"), (eye[2], "b")]) == [([1, 0, 0], b"a"), ([0, 0, 1], b"b")]
    assert rows_of([[eye[0], eye[2]]]) == [[[1, 0, 0], [0, 0, 1]]]


@pytest.mark.parametrize(
    "data",
    [
        [1, 2],
        [[1.5], [np.nan]],
        [(1, 2), (3, 4)],
        Pair(["a", "é"], {"b": np.arange(4, dtype=np.float16).reshape(2, 2)}),
        [np.ones(2), np.zeros(2)],
        [tf.constant([1]), tf.constant([2])],
        np.array([b"a\0", b"b"], object),
        tf.ragged.constant([[1], [], [2, 3]]),
        tf.ragged.constant([[[1], []], [[2, 3]]]),
        (A, [0, 1, 2], None),
        pd.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}),
        pd.DataFrame({"a": ["x", "y"], "b": ["z", "w"]}),
        dict(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]})),
        tf.Variable([1.0, 2.0]),
    ],
    ids=lambda data: type(data).__name__,
)
def test_what_tensorflow_takes_gives_the_same(data):
    ours, theirs = from_tensor_slices(data), tf.data.Dataset.from_tensor_slices(data)
    assert ours.element_spec == theirs.element_spec and len(ours) == len(theirs)
    assert repr([listed(x) for x in ours]) == repr([listed(x) for x in theirs])


def test_datasets_and_traced_tensors_are_sliced_too():
    nested = from_tensor_slices([tf.data.Dataset.range(2), tf.data.Dataset.range(1)])
    assert list(nested.flat_map(lambda x: x).as_numpy_iterator()) == [0, 1, 0]
    traced = tf.data.Dataset.from_tensors([7, 8]).flat_map(
        lambda x: from_tensor_slices((x, scipy.sparse.eye(2)))
    )
    assert [listed(x) for x in traced] == [(7, [1, 0]), (8, [0, 1])]


def test_ragged_lists_and_tables():
    assert rows_of([[1], [], [2, 3]], batch_size=3) == [[[1], [], [2, 3]]]
    assert rows_of([np.ones(1), np.ones(2)]) == [[1], [1, 1]]
    columns = {"a": [1, 2], "b": ["x", "y"]}
    for table in (pd.DataFrame(columns), pa.table(columns), TensorSpecStruct(columns)):
        assert rows_of(table) == [{"a": 1, "b": b"x"}, {"a": 2, "b": b"y"}]
        assert type(from_tensor_slices(table).element_spec) is dict


def test_ragged_rows_batch_beside_sparse_rows_of_different_shapes():
    (batch,) = from_tensor_slices(([A, B], tf.ragged.constant([[1], [2, 3]]))).batch(2)
    assert listed(batch)[1] == [[1], [2, 3]]


def test_sparse_pandas_columns_keep_their_fill_value():
    frame = pd.DataFrame(
        {
            "zero": pd.arrays.SparseArray([0, 2.0, 0], fill_value=0),
            "nan": pd.arrays.SparseArray([np.nan, 0, 1]),
            "plain": [0, 0, 4],
        }
    )
    (batch,) = from_tensor_slices(frame, batch_size=3)
    np.testing.assert_array_equal(dense(batch), [[0, np.nan, 0], [2, 0, 0], [0, 1, 4]])


@pytest.mark.parametrize("batch_size", [None, 64])
def test_a_shuffle_is_whole_seeded_aligned_and_new_each_epoch(batch_size):
    data = scipy.sparse.eye(1000, format="csr"), np.arange(1000)

    def epochs(seed, repeated=False):
        dataset = from_tensor_slices(data, batch_size=batch_size, shuffle=True, seed=seed)
        dataset = dataset if batch_size else dataset.batch(100)
        batches = list(dataset.repeat(2)) if repeated else [*dataset, *dataset]
        order = np.concatenate([ids for _, ids in batches])
        np.testing.assert_array_equal(np.concatenate([x.indices[:, 1] for x, _ in batches]), order)
        return order.reshape(2, 1000).tolist()

    for first, second in (epochs(0), epochs(None), epochs(0, repeated=True)):
        assert sorted(first) == sorted(second) == list(range(1000)) and first != second
        assert max(first[:200]) > 800
    assert epochs(0) == epochs(0) != epochs(1)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (3, "scalar"),
        ({}, "no data"),
        ([A, np.ones((3, 4))], r"row 2 \(index 1\), is a ndarray"),
        ([A, tf.SparseTensor([[0]], [1], [3])], "one rank"),
        ([A, tf.SparseTensor([[0, 2]], [1], [2, 2])], r"row 2 \(index 1\): the index 2 is outside"),
        ({"a": ["x", None]}, r'\["a"\] cannot become a tensor'),
        ([{"a": 1}, {"b": 1}], "other parts"),
        (tf.SparseTensor([[0, 0], [0, 0]], ["a", "b"], [1, 1]), "two strings"),
    ],
)
def test_bad_data_is_refused(data, message):
    with pytest.raises(SparsefxError, match=message):
        from_tensor_slices(data)


def test_conversions_refuse_what_they_cannot_hold():
    with pytest.raises(TypeError, match="not sparse"):
        to_sparse_tensor("matrix")
    with pytest.raises(TypeError, match="strings"):
        to_scipy(tf.SparseTensor([[0, 0]], ["a"], [1, 1]))
    assert to_scipy(tf.cast(A, tf.float16)).dtype == np.float32


SLICED = {
    "dense": lambda: (np.arange(7), {"x": np.eye(7, 2), "none": None}),
    "ragged": lambda: tf.ragged.constant([[1] * n for n in range(7)]),
    "sparse": lambda: tf.sparse.from_dense(np.eye(7, 3)),
    "mixed": lambda: {"s": tf.sparse.from_dense(np.eye(7, 3)), "t": (list("abcdefg"), np.arange(7))},
}


def plainly(element):
    return [
        np.asarray(part).tolist()
        for part in tf.nest.flatten(element, expand_composites=True)
        if part is not None
    ]


@pytest.mark.parametrize("kind", SLICED)
@pytest.mark.parametrize("batch_size", [None, 3])
def test_rows_are_reached_by_their_numbers_as_in_tensorflow(kind, batch_size):
    ours = from_tensor_slices(SLICED[kind](), "rows", batch_size=batch_size)
    theirs = tf.data.Dataset.from_tensor_slices(SLICED[kind](), "rows")
    theirs = theirs.batch(batch_size) if batch_size else theirs
    assert len(ours) == len(theirs) and (batch_size or ours.element_spec == theirs.element_spec)
    elements = list(map(plainly, theirs))
    assert [plainly(tf.data.experimental.at(ours, i)) for i in range(len(ours))] == elements
    for dataset in (ours, theirs):
        with pytest.raises(tf.errors.OutOfRangeError):
            tf.data.experimental.at(dataset, len(elements))
    order = global_shuffle(tf.data.Dataset.range(len(elements)), 5)
    shuffled = [elements[i] for i in order.as_numpy_iterator()]
    assert list(map(plainly, global_shuffle(ours, 5))) == shuffled
    assert batch_size or list(map(plainly, global_shuffle(theirs, 5))) == shuffled


@pytest.mark.parametrize("kind", SLICED)
def test_a_name_that_tensorflow_refuses_is_refused(kind):
    for make in (from_tensor_slices, tf.data.Dataset.from_tensor_slices):
        with pytest.raises(ValueError, match="valid identifier"):
            make(SLICED[kind](), name="no name!")
