"""Which split a row falls in. The docs name this hash, and it never changes."""

import hashlib
from collections.abc import Mapping

import numpy as np
import pyarrow as pa


def splitmix64(keys: np.ndarray) -> np.ndarray:
    mixed = keys.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


def hash_texts(texts: pa.Array) -> np.ndarray:
    """BLAKE2b with an 8-byte digest, read as a little-endian number. A null is the empty text."""
    coded = texts.cast(pa.large_binary()).fill_null(b"").dictionary_encode()
    distinct = coded.dictionary.to_numpy(zero_copy_only=False)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in distinct)
    return np.frombuffer(digests, "<u8")[coded.indices.to_numpy()]


def assign_splits(keys: np.ndarray, shares: Mapping[str, float], seed: int) -> np.ndarray:
    """For each key, the position of its split in `shares`."""
    mixed = splitmix64(keys.astype(np.uint64) + splitmix64(np.array([seed], np.uint64)))
    fractions = (mixed >> np.uint64(11)) / 2.0**53
    return np.searchsorted(np.cumsum(list(shares.values()))[:-1], fractions, side="right")
