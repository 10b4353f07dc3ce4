"""Strings to columns in a graph without lookup tables: by a vocabulary, or by MurmurHash3."""

import itertools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from sparsefx.components.runtime.graph_functions import traced_once, vector
from sparsefx.components.runtime.graph_tables import graph_table

from .graph_tokens import count_below

Vocabulary: TypeAlias = tf.Tensor | Sequence[str]

_LOW_BITS = 0xFFFFFFFF


def lookup(strings: tf.Tensor, vocabulary: Vocabulary) -> tf.Tensor:
    """Each string's position among the distinct terms of `vocabulary`, or -1, in the shape of `strings`.

    A vocabulary that is known when tracing is searched by sorted hashes, in logarithmic time.
    One that the graph computes is hashed anew in every call.
    """
    if isinstance(strings, tf.RaggedTensor):
        return strings.with_flat_values(lookup(strings.flat_values, vocabulary))
    strings = tf.convert_to_tensor(strings, tf.string)
    flat = strings if strings.shape.rank == 1 else tf.reshape(strings, [-1])
    terms = _static_terms(vocabulary)
    index = None if terms is None else _hash_index(terms)
    if terms is None or index is None:
        table = tf.convert_to_tensor(vocabulary if terms is None else terms, tf.string)
        size = tf.size(table, tf.int64)
        positions = tf.unique(tf.concat([table, flat], 0), tf.int64).idx[size:]
        found = tf.where(positions < size, positions, np.int64(-1))
    else:
        salt, hashes, order = index
        found = _search(
            salt, flat, graph_table(hashes[:-1]), graph_table(order), graph_table(terms, tf.string)
        )
    ids = found if strings.shape.rank == 1 else tf.reshape(found, tf.shape(strings))
    ids.set_shape(strings.shape)
    return ids


@traced_once(vector(tf.string), vector(tf.int64), vector(tf.int64), vector(tf.string))
def _search(
    salt: int, strings: tf.Tensor, hashes: tf.Tensor, order: tf.Tensor, terms: tf.Tensor
) -> tf.Tensor:
    positions = tf.gather(order, count_below(hashes, _hash(strings, salt)))
    return tf.where(tf.equal(tf.gather(terms, positions), strings), positions, np.int64(-1))


def _static_terms(vocabulary: Vocabulary) -> np.ndarray | None:
    terms = tf.get_static_value(vocabulary) if tf.is_tensor(vocabulary) else vocabulary
    return None if terms is None else np.array(terms, object)


def _hash_index(terms: np.ndarray) -> tuple[int, np.ndarray, np.ndarray] | None:
    """A salt under which no two terms collide, their sorted hashes, and the position of each one's term."""
    with tf.init_scope():
        if not tf.executing_eagerly() or not len(terms):
            return None
        for salt in itertools.count():
            hashes = _hash(tf.constant(terms, tf.string), salt).numpy()
            order = np.argsort(hashes, kind="stable")
            hashes = hashes[order]
            same = np.flatnonzero(hashes[1:] == hashes[:-1])
            if (terms[order[same]] == terms[order[same + 1]]).all():
                break
    return salt, hashes, order


def _hash(strings: tf.Tensor, salt: int) -> tf.Tensor:
    return tf.strings.to_hash_bucket_strong(strings, 2**63 - 1, [salt, 0])


def hash_columns(strings: tf.Tensor, buckets: int) -> tf.Tensor:
    """HashingVectorizer's column for each of a vector of strings."""
    return tf.abs(signed_hashes(strings)) % buckets


def signed_hashes(strings: tf.Tensor) -> tf.Tensor:
    """The hash that gives a string its column, and with `alternate_sign` its sign, as int64."""
    distinct, ids = tf.unique(strings)
    unsigned = _murmur3(distinct)
    return tf.gather(unsigned - unsigned // 2**31 * 2**32, ids)


def _murmur3(strings: tf.Tensor) -> tf.Tensor:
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


def _absorb(keys: tf.Tensor, firsts: tf.Tensor, blocks: tf.Tensor) -> tf.Tensor:
    """Each string's state after its whole blocks.

    A string leaves the loop when it ends, so that one long string does not multiply the cost of the others.
    """

    def step(block: tf.Tensor, state: tf.Tensor, at: tf.Tensor) -> tuple[tf.Tensor, ...]:
        mixed = tf.bitwise.bitwise_xor(state, tf.gather(keys, at + block))
        return block + 1, _low(_rotate(mixed, 13) * 5 + 0xE6546B64), at

    def until_one_ends(block: tf.Tensor, states: tf.Tensor) -> tuple[tf.Tensor, ...]:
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


def _low(values: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_and(values, _LOW_BITS)


def _rotate(values: tf.Tensor, bits: int) -> tf.Tensor:
    left, right = tf.bitwise.left_shift(values, bits), tf.bitwise.right_shift(values, 32 - bits)
    return _low(tf.bitwise.bitwise_or(left, right))
