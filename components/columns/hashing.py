"""The hashes behind splits and crosses. The docs name them, and they never change."""

import hashlib

import numpy as np
import pyarrow as pa

SPLITMIX_STEP = 0x9E3779B97F4A7C15
SPLITMIX_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
"""Each round's shift and factor."""


def splitmix64(keys: np.ndarray) -> np.ndarray:
    mixed = keys.astype(np.uint64) + np.uint64(SPLITMIX_STEP)
    for shift, factor in SPLITMIX_ROUNDS:
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed


def hash_texts(texts: pa.Array) -> np.ndarray:
    """BLAKE2b with an 8-byte digest, read as a little-endian number. A null is the empty text."""
    coded = texts.cast(pa.large_binary()).fill_null(b"").dictionary_encode()
    distinct = coded.dictionary.to_numpy(zero_copy_only=False)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in distinct)
    return np.frombuffer(digests, "<u8")[coded.indices.to_numpy()]
