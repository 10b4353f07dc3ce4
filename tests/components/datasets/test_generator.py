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


def batched_items(seed):
    random = np.random.default_rng(seed)
    rows = scipy.sparse.random(23, 9, 0.3, "csr", random_state=seed)
    buffer = np.zeros(2)
    for number, row in enumerate(rows):
        buffer[:] = number
        # Out of order, and with a duplicate.
        messy = scipy.sparse.csr_array(([1, 2, 3], [4, 1, 4], [0, 3]), (1, 9))
        other = row.asformat(random.choice(FORMATS)) if seed % 2 else row
        yield {
            "row": other,
            "messy": messy,
            "reused": buffer,
            "n": number,
            "s": f"{number}\0",
            "f": number / 2,
        }


@pytest.mark.parametrize(("seed", "size"), [(0, 1), (1, 5), (2, 5), (3, 100), (4, 23)])
def test_batch_size_gives_the_batches_of_batch(seed, size):
    ours = from_generator(batched_items, args=(seed,), batch_size=size)
    theirs = from_generator(batched_items, args=(seed,)).batch(size)
    assert ours.element_spec == theirs.element_spec
    for one, other in zip(ours, theirs, strict=True):
        for key, tensor in one.items():
            parts = (tf.nest.flatten(own, expand_composites=True) for own in (tensor, other[key]))
            assert all(np.array_equal(a, b) for a, b in zip(*parts, strict=True)), key


def test_a_batch_holds_sparse_rows_of_any_width_and_ragged_ones():
    def generate():
        yield scipy.sparse.csr_matrix([[1, 0]]), [[1]]
        yield scipy.sparse.csr_matrix([[0, 0, 2]]), [[2, 3]]

    sparse = tf.SparseTensorSpec([None], tf.int64)
    for other in (tf.RaggedTensorSpec([None, None], tf.int32), tf.SparseTensorSpec([1, None], tf.int64)):
        ((rows, _),) = from_generator(generate, output_signature=(sparse, other), batch_size=2)
        assert listed(rows) == [[1, 0, 0], [0, 0, 2]]


@pytest.mark.parametrize(
    ("items", "spec", "message"),
    [
        ([1, 2, 300], tf.TensorSpec([], tf.int8), "item 2 holds 300"),
        (
            [[1], [2], [3], [4, 5]],
            tf.TensorSpec([None], tf.int32),
            r"item 3 has the shape \[2\], and the first",
        ),
        ([COUNTS[0], COUNTS[0], COUNTS[0, :2]], tf.SparseTensorSpec([4], tf.int64), "item 2 has the shape"),
    ],
)
def test_an_item_that_does_not_fit_its_batch_is_named(items, spec, message):
    with pytest.raises(tf.errors.OpError, match=message):
        list(from_generator(items, output_signature=spec, batch_size=2))


def outcome(make, *arguments, **options):
    try:
        dataset = make(*arguments, **options)
        return dataset.element_spec, [
            tf.nest.map_structure(lambda t: np.asarray(t).tolist(), e) for e in dataset
        ]
    except (TypeError, ValueError) as error:
        return TypeError if isinstance(error, TypeError) else ValueError
    except tf.errors.OpError as error:
        return type(error)


@pytest.mark.parametrize(
    ("generator", "arguments", "options"),
    [
        (lambda: [[1], [2, 3]], (tf.int64,), {}),
        (lambda: [[1], [2, 3]], (tf.int64, [None]), {"name": "lists"}),
        (lambda: [[1], [2, 3]], (tf.int64, [1]), {}),
        (lambda: [1.5, "two"], (tf.int64,), {}),
        (lambda: [(1, {"a": "x"})], ((tf.int8, {"a": tf.string}), ([], {"a": tf.TensorShape([])})), {}),
        (lambda: [(1, 2, 3)], ((tf.int8, tf.int8),), {}),
        (lambda n, word: [word] * n, (tf.string, (), (2, "fig")), {}),
        (lambda n: range(n), (), {"output_types": tf.int32, "output_shapes": (), "args": [3]}),
        (lambda n: range(n), (None, None, (3,), tf.TensorSpec([], tf.int32), "numbers"), {}),
        (lambda: [1], (tf.int32,), {"output_signature": tf.TensorSpec([], tf.int32)}),
        (lambda: [1], (), {"output_shapes": [], "output_signature": tf.TensorSpec([], tf.int32)}),
        (lambda: [1], (), {"output_shapes": []}),
        (lambda: [1], (), {"output_signature": tf.TensorSpec([], tf.int32), "name": "no name!"}),
        (3, (tf.int32,), {}),
    ],
)
def test_tensorflows_arguments_give_its_elements_and_errors(generator, arguments, options):
    theirs = outcome(tf.data.Dataset.from_generator, generator, *arguments, **options)
    assert outcome(from_generator, generator, *arguments, **options) == theirs


def test_a_sparse_spec_may_be_among_the_types():
    expected = [(COUNTS.toarray().tolist(), [0, 1, 2])]
    assert items_of(labelled, (tf.SparseTensorSpec([4], tf.int64), tf.int32), batch_size=3) == expected
    dataset = from_generator(labelled, (tf.SparseTensorSpec(None, tf.int64), tf.int8), ([4], []))
    assert dataset.element_spec == (tf.SparseTensorSpec([4], tf.int64), tf.TensorSpec([], tf.int8))
    assert [listed(batch) for batch in dataset.batch(3)] == expected
