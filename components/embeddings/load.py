"""Pretrained vectors for a model: from a file of them, or from a feature of an output folder."""

import functools
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sparsefx.components.io import files
from sparsefx.components.lazy import tf
from sparsefx.components.records.locating import Stored, locate
from sparsefx.components.records.output import Output, from_output
from sparsefx.components.records.vocabulary import parse_terms
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote, suggest, warn

from .reading import Keep, file_of, read_vectors
from .stored import RESERVED

READ_AT_ONCE_BYTES = 64 << 20
"""A larger file is read when it is first needed, so that `align` need not hold all of it."""


class Embeddings:
    """Words and their vectors: `vectors[i]` belongs to `words[i]`."""

    def __init__(self, path: str, table: tuple[list[str], np.ndarray] | None, reserved: int = 0) -> None:
        self._path, self._table, self._reserved = path, table, reserved
        self._stamp = files.stamp(file_of(path)) if table is None else None

    def __repr__(self) -> str:
        size = "not read yet" if self._table is None else "{:,} × {}".format(*self.vectors.shape)
        return f"<Embeddings of {self._path}, {size}>"

    @property
    def words(self) -> list[str]:
        """The words, in the order of the rows of `vectors`."""
        return self._read()[0]

    @property
    def vectors(self) -> np.ndarray:
        """The vectors, as float32 `[words, dim]`."""
        return self._read()[1]

    def _read(self) -> tuple[list[str], np.ndarray]:
        if self._table is None:
            self._table = self._read_file()
        return self._table

    def _read_file(self, keep: Keep | None = None) -> tuple[list[str], np.ndarray]:
        table = read_vectors(self._path, keep)
        if files.stamp(file_of(self._path)) != self._stamp:
            raise SparsefxValueError(f"{self._path} has changed since it was loaded.\n  Load it again.")
        return table

    def align(self, words: Iterable[str] | Mapping[str, int]) -> np.ndarray:
        """Makes a table whose row i is the vector of `words[i]`, or zeros if that word has none.

        Args:
            words: The words in order, or a mapping of words to rows, such as a vectorizer's `vocabulary_`.
        """
        wanted, rows = _words_and_rows(words)
        known, vectors = self._table or self._read_file(set(wanted).__contains__)
        positions = {word: i for i, word in enumerate(known) if i >= self._reserved}
        sources = np.array([positions.get(word, -1) for word in wanted], np.int64)
        has_vector = sources >= 0
        if wanted and not has_vector.any():
            message = f"{self._path} has no vector for any of the {len(wanted):,} words, such as "
            warn(f"{message}{quote(wanted[0])}. Check their case.", stacklevel=2)
        table = np.zeros((rows.max(initial=-1) + 1, vectors.shape[1]), np.float32)
        table[rows[has_vector]] = vectors[sources[has_vector]]
        return table

    def lookup(self, ids: Any) -> Any:
        """Looks up the vectors of row numbers.

        Args:
            ids: Row numbers, as a dense, ragged or sparse tensor.

        Returns:
            The same kind of tensor, with one more axis for the vectors.
        """
        return _gather_rows(self._tensor, ids)

    @functools.cached_property
    def _tensor(self) -> Any:
        # A graph then captures the table, and does not hold it as a constant.
        with tf.init_scope():
            return tf.constant(self.vectors)

    def layer(self, trainable: bool = False) -> Any:
        """Makes a stock `keras.layers.Embedding` of the vectors. It masks id 0 where that is padding.

        Args:
            trainable: Whether training may change the vectors.
        """
        import keras

        layer = keras.layers.Embedding(*self.vectors.shape, mask_zero=self._reserved > 0, trainable=trainable)
        layer.build((None,))
        layer.set_weights([self.vectors])
        return layer


def _gather_rows(table: Any, ids: Any) -> Any:
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(_gather_rows(table, ids.flat_values))
    if isinstance(ids, tf.SparseTensor):
        dim = table.shape[1]
        last_axis = tf.tile(tf.range(dim, dtype=tf.int64), tf.shape(ids.values))
        return tf.SparseTensor(
            tf.concat([tf.repeat(ids.indices, dim, axis=0), last_axis[:, None]], axis=1),
            tf.reshape(_gather_rows(table, ids.values), [-1]),
            tf.concat([ids.dense_shape, [dim]], axis=0),
        )
    try:
        ids = tf.convert_to_tensor(ids, dtype_hint=tf.int64)
    except ValueError:
        return _gather_rows(table, tf.ragged.constant(ids))
    if not ids.dtype.is_integer:
        raise SparsefxTypeError(
            f"lookup needs integer ids, and got {ids.dtype.name}. For words, use `align`."
        )
    ids = tf.cast(ids, tf.int64)
    # On a GPU, tf.gather gives zeros for an id outside the table.
    outside = (ids < 0) | (ids >= table.shape[0])
    problem = f"is outside the table's rows, 0 to {table.shape[0] - 1}"
    if not tf.executing_eagerly():
        tf.debugging.Assert(~tf.reduce_any(outside), [f"lookup: an id {problem}"])
    elif tf.reduce_any(outside):
        raise SparsefxValueError(f"lookup: the id {ids.numpy()[outside.numpy()][0]} {problem}.")
    return tf.gather(table, ids)


def _words_and_rows(words: Iterable[str] | Mapping[str, int]) -> tuple[list[str], np.ndarray]:
    if isinstance(words, str | bytes | set | frozenset) or not np.iterable(words):
        raise SparsefxTypeError(f"align needs words in order, and got a {type(words).__name__}. Give a list.")
    wanted = [word.decode() if isinstance(word, bytes) else word for word in words]
    for word in wanted:
        if not isinstance(word, str):
            raise SparsefxTypeError(
                f"align needs words, and got {quote(word)}, of type {type(word).__name__}."
            )
    if not isinstance(words, Mapping):
        return wanted, np.arange(len(wanted))
    rows = list(words.values())
    if not all(isinstance(row, int | np.integer) and row >= 0 for row in rows) or len(set(rows)) < len(rows):
        raise SparsefxValueError("align needs a mapping that gives each word a row of its own, from 0 up.")
    return wanted, np.array(rows, np.int64)


def load_embeddings(path: Stored, name: str | None = None) -> Embeddings:
    """Loads the vectors of a GloVe, word2vec or fastText file, or of a feature in an output folder.

    A folder's table starts with two rows of zeros, for padding and for unknown words. A file's does not.

    Args:
        path: A file of vectors, an output folder, or an artifact of `SparseTransform`.
        name: An `embedding` feature of that folder. It can be left out if there is only one.

    Returns:
        An `Embeddings`, which has `words` and `vectors`, and the methods `align`, `lookup` and `layer`.

    Examples:
        >>> table = load_embeddings("out", "pooled")
        >>> table.words[:2]
        ['<pad>', '<unk>']
    """
    path = locate(path).path
    real = file_of(path)
    if files.is_dir(real):
        return from_output(path, lambda output: _load_feature(output, name))
    if name is not None and files.exists(real):
        raise SparsefxValueError(
            f"{path} is a file, and only an output folder has a feature {quote(name)}.\n"
            "  Leave the name out. A member of an archive is named as ARCHIVE.zip/MEMBER."
        )
    if files.exists(real) and files.size(real) > READ_AT_ONCE_BYTES:
        return Embeddings(path if files.is_url(path) else os.path.abspath(path), None)
    return Embeddings(path, read_vectors(path))


def _load_feature(output: Output, name: str | None) -> Embeddings:
    out, manifest = output.name, output.manifest
    output.require("embeddings", "transform_graph", "transformed_examples", "examples")
    stored = (
        path.removeprefix("embeddings/") for path in manifest.checksums if path.startswith("embeddings/")
    )
    known = [file.removesuffix(".npy") for file in stored if file.endswith(".npy")]
    if name is None and len(known) == 1:
        name = known[0]
    if name is None or name not in known:
        problem = "needs the name of a feature" if name is None else f"has no embeddings for {quote(name)}"
        hint = suggest(name or "", known) if known else "None of its features is of kind `embedding`."
        raise SparsefxValueError(f"{out} {problem}. {hint}")
    with output.opened(f"embeddings/{name}.npy") as file:
        vectors = np.lib.format.read_array(file, allow_pickle=False)
    return Embeddings(out, (parse_terms(output.read(f"embeddings/{name}.txt")), vectors), len(RESERVED))
