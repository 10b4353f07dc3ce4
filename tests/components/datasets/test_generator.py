import numpy as np
import pytest
import scipy.sparse
import tensorflow as tf
from sklearn.feature_extraction.text import CountVectorizer

from sparsefx.components import from_generator
from sparsefx.schemas import ExtendedTensorSpec, SparsefxError, SparsefxWarning
from tests.components.datasets.matrices import DTYPES, FORMATS, dense, listed, random_matrix

COUNTS = CountVectorizer().fit_transform(["pear fig fig", "", "kiwi apple pear"])


def labelled():
    yield from zip(COUNTS, range(3), strict=True)


def items_of(*args, **options):
    return [listed(element) for element in from_generator(*args, **options)]


@pytest.mark.parametrize("signature", [None, tf.int32, tf.SparseTensorSpec([4, 4], tf.int64)])
def test_a_scipy_argument_arrives_as_it_is(signature):
    matrix = scipy.sparse.coo_matrix(([4, 5, 7, 9], ([0, 3, 1, 0], [0, 3, 1, 2])), shape=(4, 4))

    def generate(given, other, tensor):
        assert given is matrix and other == {"any": "object"} and isinstance(tensor, np.ndarray)
        yield given

    args = (matrix, {"any": "object"}, tf.ones(2))
    (item,) = from_generator(generate, output_signature=signature, args=args)
    assert listed(tf.sparse.to_dense(item)) == [[4, 0, 9, 0], [0, 7, 0, 0], [0, 0, 0, 0], [0, 0, 0, 5]]


def test_rows_and_labels_batch_without_a_signature():
    dataset = from_generator(labelled).batch(3)
    assert dataset.element_spec[0] == tf.SparseTensorSpec([None, 4], tf.int64)
    for _ in range(2):
        assert [listed(batch) for batch in dataset] == [(COUNTS.toarray().tolist(), [0, 1, 2])]


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: lambda: items])
def test_a_one_shot_generator_loses_no_row_and_says_when_it_is_spent(wrap):
    dataset = from_generator(wrap(labelled()))
    assert [int(label) for _, label in dataset] == [0, 1, 2]
    with pytest.warns(SparsefxWarning, match="cannot start again"):
        assert list(dataset) == []


def test_values_are_cast_only_where_they_fit():
    def items(value, dtype=tf.int32):
        matrix = scipy.sparse.csr_array([[0, value]])
        return list(from_generator([matrix], output_signature=tf.SparseTensorSpec(dtype=dtype)))

    (item,) = items(2**31 - 1)
    assert item.dtype == tf.int32 and listed(item) == [0, 2**31 - 1]
    for unfit in [(2**31,), (0.5,), (np.nan,), (-1, tf.uint64), (1e40, tf.float32)]:
        with pytest.raises(tf.errors.OpError, match="does not fit"):
            items(*unfit)
    with pytest.warns(SparsefxWarning, match=r"2\^24"):
        items(2**24 + 1, tf.float32)


def test_another_height_shows_the_signature_that_works():
    chunks = [COUNTS[:1], COUNTS[1:]]
    with pytest.raises(tf.errors.OpError, match=r"tf.SparseTensorSpec\(\[None, 4\], tf.int64\)"):
        items_of(chunks)
    found = items_of(chunks, output_signature=tf.SparseTensorSpec([None, 4], tf.int64))
    assert found == [chunk.toarray().tolist() for chunk in chunks]


def test_chunks_and_their_labels_may_differ_in_height():
    found = items_of([(COUNTS[:2], [0, 1]), (COUNTS[2:], [2**40])])
    assert found[1] == (COUNTS[2:].toarray().tolist(), [2**40])


def test_random_matrices_come_through():
    random = np.random.default_rng(0)
    for form, dtype in zip(FORMATS * 2, DTYPES, strict=False):
        matrix = random_matrix(random, form, dtype)
        (item,) = from_generator([matrix])
        np.testing.assert_array_equal(dense(item), matrix.toarray(), strict=True)


def test_what_tensorflow_takes_gives_the_same():
    def generate(count):
        for i in range(count):
            yield {
                "dense": [i, 0.1],
                "pair": ("é", (b"a\0", b"b")),
                "ragged": tf.ragged.constant([[i], []]),
                "sparse": tf.sparse.eye(i + 1),
            }

    signature = {
        "dense": tf.TensorSpec([2]),
        "pair": (tf.TensorSpec([], tf.string), tf.TensorSpec([2], tf.string)),
        "ragged": tf.RaggedTensorSpec([2, None], tf.int32),
        "sparse": tf.SparseTensorSpec([None, None]),
    }
    theirs = tf.data.Dataset.from_generator(generate, output_signature=signature, args=(3,))
    ours = from_generator(generate, output_signature=signature, args=(3,))
    assert ours.element_spec == theirs.element_spec
    assert [listed(x) for x in ours] == [listed(x) for x in theirs]


def test_ragged_lists_our_specs_and_traced_arguments():
    assert items_of([[[1], [2, 3]], [[4]]]) == [[[1], [2, 3]], [[4]]]
    signature = (ExtendedTensorSpec([4], is_sparse=True), np.int8)
    assert items_of(labelled, output_signature=signature)[2] == ([1, 0, 1, 1], 2)
    nested = tf.data.Dataset.range(3).flat_map(
        lambda n: from_generator(range, output_signature=tf.TensorSpec([], tf.int64), args=(n,))
    )
    assert list(nested.as_numpy_iterator()) == [0, 0, 1]


def test_a_reused_buffer_is_copied():
    def generate():
        buffer = np.zeros(64)
        for i in range(3):
            buffer[:] = i
            yield buffer

    assert from_generator(generate).batch(3).get_single_element()[:, 0].numpy().tolist() == [0, 1, 2]


def test_mistakes_are_named():
    for call, message in [
        (lambda: from_generator(3), "Pass a function"),
        (lambda: from_generator(list), "yields nothing"),
        (lambda: from_generator(labelled, args=COUNTS), "Pass a tuple"),
        (lambda: from_generator(labelled, output_signature="sparse"), "no type"),
    ]:
        with pytest.raises(SparsefxError, match=message):
            call()
    with pytest.raises(tf.errors.OpError, match="item 1 is a dict"):
        items_of([{"a": 1}, {"a": 1, "b": 2}])
    with pytest.raises(tf.errors.OpError, match="is sparse, and its spec is not"):
        items_of([COUNTS], output_signature=tf.TensorSpec([3, 4]))


def test_ignore_errors_goes_on_after_an_item_that_does_not_fit():
    def items():
        yield from ([1, 2], [3], [4, 5])

    dataset = from_generator(items, output_signature=tf.TensorSpec([2], tf.int64)).ignore_errors()
    assert [item.numpy().tolist() for item in dataset] == [[1, 2], [4, 5]]


@pytest.mark.parametrize("signature", [None, tf.TensorSpec([], tf.int64)])
@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: map(abs, items)])
def test_a_generator_that_is_left_early_is_closed(signature, wrap):
    closed = []

    def items():
        try:
            yield from range(100)
        finally:
            closed.append(True)

    dataset = from_generator(lambda: wrap(items()), output_signature=signature).take(2)
    assert len(list(dataset)) == 2
    assert closed == [True]
