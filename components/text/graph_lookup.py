"""Strings to columns in a graph without lookup tables: by a vocabulary, or by MurmurHash3."""

import itertools

import numpy as np

from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.runtime.graphs import count_below, graph_table, traced_once, vector

_LOW_BITS = 0xFFFFFFFF


def lookup(strings: Tensor, terms: np.ndarray) -> Tensor:
    """Each string's position in an object array of terms, or -1. It searches their sorted hashes."""
    if not len(terms):
        return -tf.ones_like(strings, tf.int64)
    salt, hashes, order = _hash_index(terms)
    positions = _search(salt, strings, graph_table(hashes[:-1]), graph_table(order), graph_table(terms))
    positions.set_shape(strings.shape)
    return positions


@traced_once(vector("string"), vector("int64"), vector("int64"), vector("string"))
def _search(salt: int, strings: Tensor, hashes: Tensor, order: Tensor, terms: Tensor) -> Tensor:
    distinct, places = tf.unique(strings)
    nearest = tf.gather(order, count_below(hashes, _hash(distinct, salt)))
    return tf.gather(tf.where(tf.equal(tf.gather(terms, nearest), distinct), nearest, np.int64(-1)), places)


def _hash_index(terms: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    """A salt under which no two terms collide, their sorted hashes, and the position of each one's term."""
    with tf.init_scope():
        for salt in itertools.count():
            hashes = _hash(tf.constant(terms, tf.string), salt).numpy()
            order = np.argsort(hashes, kind="stable")
            hashes = hashes[order]
            same = np.flatnonzero(hashes[1:] == hashes[:-1])
            if (terms[order[same]] == terms[order[same + 1]]).all():
                break
    return salt, hashes, order


def _hash(strings: Tensor, salt: int) -> Tensor:
    return tf.strings.to_hash_bucket_strong(strings, 2**63 - 1, [salt, 0])


def signed_hashes(strings: Tensor) -> Tensor:
    """The hash that gives a string its column, and with `alternate_sign` its sign, as int64."""
    distinct, ids = tf.unique(strings)
    unsigned = _murmur3(distinct)
    return tf.gather(unsigned - unsigned // 2**31 * 2**32, ids)


def _murmur3(strings: Tensor) -> Tensor:
    """MurmurHash3's 32 bits with seed 0, as int64."""
    lengths = tf.strings.length(strings)
    blocks = lengths // 4
    # Zeros fill each string's last, partial block, and add a block to a string that has none.
    padding = tf.gather([b"\0" * count for count in (4, 3, 2, 1)], lengths % 4)
    data = tf.strings.reduce_join(tf.strings.join([strings, padding]))
    words = _low(tf.cast(tf.io.decode_raw(data, tf.int32), tf.int64))
    keys = _low(_rotate(_low(words * 0xCC9E2D51), 15) * 0x1B873593)
    firsts = tf.cumsum(blocks + 1, exclusive=True)
    state = tf.bitwise.bitwise_xor(_absorb(keys, firsts, blocks), tf.gather(keys, firsts + blocks))
    state = tf.bitwise.bitwise_xor(state, tf.cast(lengths, tf.int64))
    for shift, factor in [(16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)]:
        state = _low(tf.bitwise.bitwise_xor(state, tf.bitwise.right_shift(state, shift)) * factor)
    return state


def _absorb(keys: Tensor, firsts: Tensor, blocks: Tensor) -> Tensor:
    """Each string's state after its whole blocks.

    A string leaves the loop when it ends, so that one long string does not multiply the cost of the others.
    """

    def step(block: Tensor, state: Tensor, at: Tensor) -> tuple[Tensor, ...]:
        mixed = tf.bitwise.bitwise_xor(state, tf.gather(keys, at + block))
        return block + 1, _low(_rotate(mixed, 13) * 5 + 0xE6546B64), at

    def until_one_ends(block: Tensor, states: Tensor) -> tuple[Tensor, ...]:
        active = tf.where(blocks > block)
        rows = tf.reshape(active, [-1])
        stop = tf.reduce_min(tf.gather(blocks, rows))
        start = (block, tf.gather(states, rows), tf.gather(firsts, rows))
        _, state, _ = tf.while_loop(lambda block, *_: block < stop, step, start, shapes + shapes[1:])
        return stop, tf.tensor_scatter_nd_update(states, active, state)

    shapes = (tf.TensorShape([]), tf.TensorShape([None]))
    most = tf.reduce_max(blocks)
    start = (tf.constant(0), tf.zeros_like(blocks, tf.int64))
    return tf.while_loop(lambda block, _: block < most, until_one_ends, start, shapes)[1]


def _low(values: Tensor) -> Tensor:
    return tf.bitwise.bitwise_and(values, _LOW_BITS)


def _rotate(values: Tensor, bits: int) -> Tensor:
    left, right = tf.bitwise.left_shift(values, bits), tf.bitwise.right_shift(values, 32 - bits)
    return _low(tf.bitwise.bitwise_or(left, right))
