"""A Python generator as tf.data. Sparse items cross into TensorFlow as their three plain arrays."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.entries import Entries, entries_of, holds_sparse, is_one_row, is_sparse
from sparsefx.schemas.containers import plain
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote, warn
from sparsefx.schemas.spec import ExtendedTensorSpec, as_dtype
from sparsefx.schemas.walker import Path

from .casting import cast
from .nests import DATA, as_tensor, name_path


@tf.autograph.experimental.do_not_convert
def from_generator(
    generator: Callable[..., Any] | Iterable[Any],
    *,
    output_signature: Any = None,
    args: Sequence[Any] | None = None,
) -> tf.data.Dataset:
    """`tf.data.Dataset.from_generator` whose items and arguments may be scipy matrices.

    Args:
        generator: A function that returns an iterable, and is called for each epoch; or an iterable.
        output_signature: Tuples and dicts of specs or bare dtypes. What it leaves open is taken from
            the first item, which is not lost.
        args: A tuple of the function's arguments. Tensors arrive as NumPy arrays, and all else as it is.

    Example:
        >>> import scipy.sparse
        >>> def rows(matrix):
        ...     yield from matrix
        >>> dataset = from_generator(rows, args=(scipy.sparse.eye(3, 50, format="csr"),))
        >>> [batch.shape.as_list() for batch in dataset.batch(2)]
        [[2, 50], [1, 50]]
    """
    source = _Source(generator, args)
    if isinstance(output_signature, list):
        output_signature = tuple(output_signature)
    signature = DATA.map(_read_signature, output_signature)
    if any(not isinstance(leaf, tf.TypeSpec) for _, leaf in DATA.leaves(signature)):
        signature = _infer(source.peek(), signature)
    specs = dict(DATA.leaves(signature))

    def numbered(traced: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
        yield from enumerate(source.start(traced))

    def items(*traced: Any) -> Iterator[tuple[Any, ...]]:
        leaves = [_Leaf(path, spec) for path, spec in specs.items()]

        def arrays(number: int, item: Any) -> tuple[Any, ...]:
            parts = _parts(item, signature, number)
            return tuple(leaf.arrays(part, number) for leaf, part in zip(leaves, parts, strict=True))

        # A generator would end at the first item that does not fit, where `ignore_errors` goes on.
        return itertools.starmap(arrays, numbered(traced))

    @tf.autograph.experimental.do_not_convert
    def assemble(*crossed: Any) -> Any:
        tensors = {path: _assemble(specs[path], parts) for path, parts in zip(specs, crossed, strict=True)}
        return DATA.map(lambda path, _: tensors[path], signature)

    crossing = tuple(map(_crossing_spec, specs.values()))
    return tf.data.Dataset.from_generator(items, output_signature=crossing, args=source.traced).map(assemble)


class _Source:
    """Starts a pass over the items. A pass that was started for a look at the first item is used first."""

    def __init__(self, generator: Any, args: Any) -> None:
        if not callable(generator) and (args is not None or not isinstance(generator, Iterable)):
            raise SparsefxTypeError(
                f"the generator is a {type(generator).__name__}.\n  Pass a function that yields the items."
            )
        if not isinstance(args, tuple | list | None):
            raise SparsefxTypeError(f"args is a {type(args).__name__}.\n  Pass a tuple, as in args=(x,).")
        self._generator, self._args = generator, tuple(args or ())
        self.traced = tuple(filter(tf.is_symbolic_tensor, self._args))
        self._peeked: list[Iterator[Any]] = []
        self._last: Iterator[Any] | None = None

    def peek(self) -> Any:
        if self.traced:
            raise SparsefxValueError("args has no value yet in a graph.\n  Pass a whole `output_signature`.")
        items = self.start(())
        for first in items:
            self._peeked.append(itertools.chain([first], items))
            return first
        raise SparsefxValueError("the generator yields nothing.\n  Pass a whole `output_signature`.")

    def start(self, traced: tuple[Any, ...]) -> Iterator[Any]:
        if self._peeked:
            return self._peeked.pop()
        fed = iter(traced)
        args = [
            next(fed) if tf.is_symbolic_tensor(a) else a.numpy() if isinstance(a, tf.Tensor) else a
            for a in self._args
        ]
        items = iter(self._generator(*args) if callable(self._generator) else self._generator)
        if items is self._last:
            warn(
                "from_generator: this generator cannot start again, so the epoch lacks the items that were "
                "read before. Pass the function that makes it."
            )
        # Only an iterator that something else holds can come again. Any other must be free to end.
        unshared = object()
        self._last = items if sys.getrefcount(items) > sys.getrefcount(unshared) else None
        return items


def _read_signature(path: Path, leaf: Any) -> Any:
    if isinstance(leaf, ExtendedTensorSpec):
        return leaf.to_type_spec()
    return leaf if leaf is None or isinstance(leaf, tf.TypeSpec) else as_dtype(leaf)


def _infer(item: Any, signature: Any) -> Any:
    """`signature`, with a spec wherever it has None or a bare dtype."""
    signature = DATA.map(lambda *_: None, item) if signature is None else signature
    parts = dict(zip(dict(DATA.leaves(signature)), _parts(item, signature, 0), strict=True))
    heights = {x.shape[0] for x in parts.values() if _is_chunk(x)}

    def complete(path: Path, dtype: Any) -> Any:
        if isinstance(dtype, tf.TypeSpec):
            return dtype
        value, what = parts[path], name_path(path, "item")
        if holds_sparse(value):
            found = entries_of(value, what)
            shape = [None, *found.shape[1:]] if _is_chunk(value) else found.shape[is_one_row(value) :]
            return tf.SparseTensorSpec(shape, dtype or as_dtype(found.values.dtype))
        tensor = as_tensor(value, what)
        # Python's integers have no limit, and a later one may need more than 32 bits.
        widened = tensor.dtype == tf.int32 and np.asarray(_first_value(value)).dtype != np.int32
        own = tf.int64 if widened else tensor.dtype
        if isinstance(tensor, tf.RaggedTensor):
            return tf.RaggedTensorSpec([None, *tensor.shape[1:]], dtype or own, tensor.ragged_rank)
        shape = [None if dtype else size for size in tensor.shape]
        return tf.TensorSpec([None, *shape[1:]] if shape and shape[0] in heights else shape, dtype or own)

    return DATA.map(complete, signature)


def _is_chunk(value: Any) -> bool:
    """Several sparse rows, of which a later item may well have more or fewer."""
    return is_sparse(value) and len(getattr(value, "shape", ())) > 1 and not is_one_row(value)


def _first_value(value: Any) -> Any:
    while isinstance(value, list) and value:
        value = value[0]
    return value.flat_values if isinstance(value, tf.RaggedTensor) else value


def _parts(item: Any, signature: Any, number: int) -> list[Any]:
    """What an item has at each leaf of the signature."""

    def match(path: Path, node: Any, given: Any) -> Iterable[Any]:
        if isinstance(node, dict) and isinstance(given, Mapping) and set(given) == set(node):
            return [given[key] for key in node]
        if isinstance(node, tuple) and isinstance(given, tuple | list) and len(given) == len(node):
            return given
        raise SparsefxValueError(
            f"{name_path(path, f'item {number}')} is a {type(given).__name__} that does not have just the "
            f"parts {quote(list(DATA.children(node) or ()), 200)}.\n"
            "  Yield the same structure every time, as the signature has it."
        )

    return DATA.align(signature, item, match)


class _Leaf:
    """One leaf of the signature, over one pass."""

    def __init__(self, path: Path, spec: tf.TypeSpec) -> None:
        self._path, self._spec = path, spec
        self._shape: Any = getattr(spec, "shape", None)

    def arrays(self, value: Any, number: int) -> Any:
        """Copies, since a generator may write to its arrays again while TensorFlow holds them."""
        what, spec = name_path(self._path, f"item {number}"), self._spec
        sparse = holds_sparse(value)
        if isinstance(spec, tf.SparseTensorSpec):
            found = entries_of(value, what) if sparse else Entries.of_dense(_as_array(value, what))
            if number == 0 and self._shape.rank is None and is_one_row(value):
                self._shape = tf.TensorShape([None])
            if is_one_row(value) and self._shape.rank == 1:
                found = found.only_row()
            self._check_shape(found.shape, what, "SparseTensorSpec")
            return found.axes.T.copy(), self._cast(found.values, what), np.array(found.shape, np.int64)
        if sparse:
            raise SparsefxTypeError(
                f"{what} is sparse, and its spec is not.\n  Give it a tf.SparseTensorSpec in the signature."
            )
        if isinstance(spec, tf.RaggedTensorSpec) and isinstance(value, list):
            value = tf.ragged.constant(value, spec.dtype, spec.ragged_rank)
        if not isinstance(spec, tf.TensorSpec):
            return value
        array = _as_array(value, what, strings=spec.dtype == tf.string)
        self._check_shape(array.shape, what, "TensorSpec")
        return self._cast(array, what)

    def _check_shape(self, shape: tuple[int, ...], what: str, kind: str) -> None:
        if self._shape.is_compatible_with(shape):
            return
        wanted = self._shape.as_list()
        if len(wanted) == len(shape):
            loose = [size if size == other else None for size, other in zip(wanted, shape, strict=True)]
        else:
            loose = [None, *shape[1:]] if shape else []
        raise SparsefxValueError(
            f"{what} has the shape {list(shape)}, where {wanted} was expected.\n"
            f"  To allow it, give it tf.{kind}({loose}, tf.{self._spec.dtype.name}) in `output_signature`."
        )

    def _cast(self, values: np.ndarray, what: str) -> np.ndarray:
        def refuse(at: int) -> NoReturn:
            raise SparsefxValueError(
                f"{what} holds {values.flat[at]}, which does not fit {self._spec.dtype.name}.\n"
                "  Give it a wider dtype in `output_signature`."
            )

        return cast(values, self._spec.dtype, name_path(self._path, "item"), refuse).copy()


def _as_array(value: Any, what: str, strings: bool = False) -> np.ndarray:
    try:
        # NumPy's own string types drop trailing NUL bytes.
        return np.asarray(plain(value), object if strings else None)
    except ValueError:
        raise SparsefxValueError(
            f"{what} has rows of different lengths.\n  Give it a tf.RaggedTensorSpec in `output_signature`."
        ) from None


def _crossing_spec(spec: tf.TypeSpec) -> Any:
    if not isinstance(spec, tf.SparseTensorSpec):
        return spec
    rank = spec.shape.rank
    return (
        tf.TensorSpec([None, rank], tf.int64),
        tf.TensorSpec([None], spec.dtype),
        tf.TensorSpec([rank], tf.int64),
    )


def _assemble(spec: tf.TypeSpec, parts: Any) -> Any:
    if not isinstance(spec, tf.SparseTensorSpec):
        return parts
    tensor = tf.SparseTensor(*parts)
    tensor.set_shape(spec.shape)
    return tensor
