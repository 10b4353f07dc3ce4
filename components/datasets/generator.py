"""A Python generator as tf.data."""

import itertools
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.entries import entries_of, holds_sparse, is_one_row, is_sparse
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote, warn
from sparsefx.schemas.spec import ExtendedTensorSpec, as_dtype
from sparsefx.schemas.walker import Path

from .crossing import Leaf, assembled, crossing_spec, held
from .nests import DATA, as_tensor, name_path
from .reading import Reading
from .records import unconverted


@unconverted
def from_generator(
    generator: Callable[..., Any] | Iterable[Any],
    output_types: Any = None,
    output_shapes: Any = None,
    args: Sequence[Any] | None = None,
    output_signature: Any = None,
    name: str | None = None,
    *,
    batch_size: int | None = None,
) -> tf.data.Dataset:
    """Like `tf.data.Dataset.from_generator`, but the items and the arguments may be scipy matrices.

    Args:
        generator: A function that returns an iterable, and is called for each epoch; or an iterable.
        output_types: As in TensorFlow, tuples and dicts of dtypes. A `tf.SparseTensorSpec` may be among them.
        output_shapes: As in TensorFlow, the shapes that go with `output_types`.
        args: A tuple of the function's arguments. Tensors arrive as NumPy arrays, and all else as it is.
        output_signature: Tuples and dicts of specs or bare dtypes. What it leaves open is inferred from
            the first item, which the dataset still yields.
        name: The name of the tf.data operation.
        batch_size: The number of items in a batch. It gives what `.batch` would, many times as fast.

    Returns:
        A dataset of the items, in which each scipy matrix is a `tf.SparseTensor`.

    Examples:
        >>> import scipy.sparse
        >>> def rows(matrix):
        ...     yield from matrix
        >>> dataset = from_generator(rows, args=(scipy.sparse.eye(3, 50, format="csr"),), batch_size=2)
        >>> [batch.shape.as_list() for batch in dataset]
        [[2, 50], [1, 50]]
    """
    Reading(batch_size)  # Refuses a wrong size.
    if output_signature is not None and not (output_types is None and output_shapes is None):
        raise SparsefxTypeError("`output_signature` takes the place of `output_types` and `output_shapes`.")
    if output_types is not None:
        return _from_types(generator, output_types, output_shapes, args, name, batch_size)
    if output_shapes is not None:
        raise SparsefxTypeError("`output_shapes` needs `output_types`.")
    source = _Source(generator, args)
    if isinstance(output_signature, list):
        output_signature = tuple(output_signature)
    signature = DATA.map(_read_signature, output_signature)
    if any(not isinstance(leaf, tf.TypeSpec) for _, leaf in DATA.leaves(signature)):
        signature = _infer(source.peek(), signature)
    return _dataset(source, signature, name, batch_size)


def _from_types(
    generator: Any, types: Any, shapes: Any, args: Any, name: str | None, batch_size: int | None
) -> tf.data.Dataset:
    """TensorFlow's older arguments. Where nothing is sparse, the call is TensorFlow's own."""
    specs = [leaf for _, leaf in DATA.leaves(types) if isinstance(leaf, tf.TypeSpec | ExtendedTensorSpec)]
    given = args if isinstance(args, tuple | list) else ()
    if not specs and not any(map(holds_sparse, given)):
        dataset = tf.data.Dataset.from_generator(generator, types, shapes, args, name=name)
        return dataset.batch(batch_size) if batch_size else dataset
    paths = [path for path, _ in DATA.leaves(types)]
    by_path = {} if shapes is None else dict(zip(paths, _parts(shapes, types, "output_shapes"), strict=True))

    def spec(path: Path, leaf: Any) -> tf.TypeSpec:
        leaf, shape = _read_signature(path, leaf), by_path.get(path)
        if isinstance(leaf, tf.SparseTensorSpec) and leaf.shape.rank is None:
            return tf.SparseTensorSpec(shape, leaf.dtype)
        return leaf if isinstance(leaf, tf.TypeSpec) else tf.TensorSpec(shape, leaf)

    return _dataset(_Source(generator, args), DATA.map(spec, types), name, batch_size)


def _dataset(source: "_Source", signature: Any, name: str | None, batch_size: int | None) -> tf.data.Dataset:
    specs = dict(DATA.leaves(signature))
    if batch_size and not all(isinstance(s, tf.TensorSpec | tf.SparseTensorSpec) for s in specs.values()):
        return _dataset(source, signature, name, None).batch(batch_size)
    if batch_size:
        final = {p: type(s)(tf.TensorShape([None]).concatenate(s.shape), s.dtype) for p, s in specs.items()}
    else:
        final = specs

    def numbered(traced: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
        yield from enumerate(source.start(traced))

    def items(*traced: Any) -> Iterator[tuple[Any, ...]]:
        leaves, waiting = [Leaf(path, spec) for path, spec in specs.items()], numbered(traced)

        def cross_item(number: int, item: Any) -> tuple[Any, ...]:
            parts = _parts(item, signature, f"item {number}")
            return tuple(leaf.arrays(part, number) for leaf, part in zip(leaves, parts, strict=True))

        def cross_batch(batch: list[tuple[int, list[Any]]]) -> tuple[Any, ...]:
            numbers, rows = zip(*batch, strict=True)
            columns = zip(*rows, strict=True)
            return tuple(leaf.batch(column, numbers[0]) for leaf, column in zip(leaves, columns, strict=True))

        # A generator would end at the first item that does not fit, where `ignore_errors` goes on.
        if not batch_size:
            return itertools.starmap(cross_item, waiting)
        parted = itertools.starmap(
            lambda n, item: (n, [*map(held, _parts(item, signature, f"item {n}"))]), waiting
        )
        return map(cross_batch, iter(lambda: list(itertools.islice(parted, batch_size)), []))

    @unconverted
    def assemble(*crossed: Any) -> Any:
        tensors = {path: assembled(final[path], parts) for path, parts in zip(specs, crossed, strict=True)}
        return DATA.map(lambda path, _: tensors[path], signature)

    crossing = tuple(map(crossing_spec, final.values()))
    crossed = tf.data.Dataset.from_generator(items, output_signature=crossing, args=source.traced, name=name)
    return crossed.map(assemble, name=name)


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
    parts = dict(zip(dict(DATA.leaves(signature)), _parts(item, signature, "item 0"), strict=True))
    heights = {x.shape[0] for x in parts.values() if _is_chunk(x)}

    def complete(path: Path, dtype: Any) -> Any:
        if isinstance(dtype, tf.TypeSpec):
            return dtype
        value, what = parts[path], name_path(path, "item")
        if holds_sparse(value):
            entries = entries_of(value, what)
            shape = [None, *entries.shape[1:]] if _is_chunk(value) else entries.shape[is_one_row(value) :]
            return tf.SparseTensorSpec(shape, dtype or as_dtype(entries.values.dtype))
        tensor = as_tensor(value, what)
        # Python's integers have no limit, and a later one may need more than 32 bits.
        widened = tensor.dtype == tf.int32 and np.asarray(_first_value(value)).dtype != np.int32
        seen_dtype = tf.int64 if widened else tensor.dtype
        if isinstance(tensor, tf.RaggedTensor):
            return tf.RaggedTensorSpec([None, *tensor.shape[1:]], dtype or seen_dtype, tensor.ragged_rank)
        shape = [None if dtype else size for size in tensor.shape]
        shape = [None, *shape[1:]] if shape and shape[0] in heights else shape
        return tf.TensorSpec(shape, dtype or seen_dtype)

    return DATA.map(complete, signature)


def _is_chunk(value: Any) -> bool:
    """Whether a value is several sparse rows, of which a later item may well have more or fewer."""
    return is_sparse(value) and len(getattr(value, "shape", ())) > 1 and not is_one_row(value)


def _first_value(value: Any) -> Any:
    while isinstance(value, list) and value:
        value = value[0]
    return value.flat_values if isinstance(value, tf.RaggedTensor) else value


def _parts(item: Any, signature: Any, what: str) -> list[Any]:
    """What an item has at each leaf of the signature."""

    def match(path: Path, node: Any, given: Any) -> Iterable[Any]:
        if isinstance(node, dict) and isinstance(given, Mapping) and set(given) == set(node):
            return [given[key] for key in node]
        if isinstance(node, tuple) and isinstance(given, tuple | list) and len(given) == len(node):
            return given
        raise SparsefxValueError(
            f"{name_path(path, what)} is a {type(given).__name__} that does not have just the "
            f"parts {quote(list(DATA.children(node) or ()), 200)}.\n"
            "  Yield the same structure every time, as the signature has it."
        )

    return DATA.align(signature, item, match)
