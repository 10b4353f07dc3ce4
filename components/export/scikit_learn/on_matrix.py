"""An estimator that was fitted on `load_matrix`'s `X`, as what follows the features of its output folder."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.columns.entries import entries_of
from sparsefx.components.datasets.final_rows import Chunk, FinalRows, SparseRows
from sparsefx.components.datasets.matrix import LOADED_FITS, Columns, Matrix, columns_of, side_by_side
from sparsefx.components.datasets.reading import Reading
from sparsefx.components.export.checking import first_difference
from sparsefx.components.export.label_units import class_names, class_type, unscaling
from sparsefx.components.export.on_features import Model
from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.records.manifest import fit_of
from sparsefx.components.records.output import Output
from sparsefx.components.records.tensors import to_tensor
from sparsefx.schemas.errors import SparsefxValueError, quote

from .boosters import fitted_columns
from .converters import converters
from .heads import Head, Heads
from .place import Answers, Notes, Place
from .table import Block, Table, sparse

_TRIED_ROWS, _TRIED_BYTES = 4096, 256 << 20
"""The most rows and bytes of `train` that go through an estimator, to see what it does not say of itself."""


def matrix_model(estimator: Any, matrix: Matrix | None, fitted_on: Any, output: Output, graph: Any) -> Model:
    _check_fit(matrix, output)
    blocks, root = columns_of(output.manifest, {}), Place(converters(), estimator)
    width = sum(block.width for block in blocks)
    dtype = np.result_type(*(block.dtype for block in blocks)) if fitted_on is None else fitted_on.dtype

    def table_of(parts: Sequence[tuple[Tensor, int]], is_dense: bool) -> Table:
        return Table([Block(*part) for part in parts], {}, not is_dense, dtype == np.float32)

    def no_rows() -> Table:
        _check_width(root, width, output)
        return table_of([(sparse(tf.zeros([0, width], tf.float64)), width)], False)

    heads = _labelled(root.convert_after(no_rows, Table), root, output, graph)
    rows = functools.cache(lambda: _some_rows(blocks, output, root.notes.row_bytes))

    def tried(is_dense: bool) -> tuple[Tensors, Notes]:
        table = table_of([(to_tensor(rows().astype(np.float64)), width)], is_dense)
        return heads.outputs((place := root.anew()).convert(table)), place.notes

    if fitted_on is not None:
        is_dense = not scipy.sparse.issparse(fitted_on)
    else:
        is_dense = root.notes.needs_dense or bool(root.notes.forms and _was_dense(tried))

    def original(given: Any) -> dict[str, Any]:
        given = given.astype(dtype)
        try:
            return heads.original(estimator, given.toarray() if is_dense else given)
        except (TypeError, ValueError):  # It takes no sparse matrix.
            return heads.original(estimator, given.toarray())

    step = root.notes.after_float32
    if step and rows().shape[0] and first_difference([tried(is_dense)[0]], [original(rows())]):
        raise SparsefxValueError(
            f"{step} cannot be exported: it splits on the last digits of float32 arithmetic, which no graph "
            'repeats.\n  Fit the pipeline on `X.astype("float64")`, and pass that as `fitted_on`.'
        )

    def answer(features: Tensors) -> Tensors:
        parts = [(block.graph(features[block.name]), block.width) for block in blocks]
        return heads.outputs(root.anew().convert(table_of(parts, is_dense)))

    def in_memory(features: Tensors) -> dict[str, Any]:
        return original(
            side_by_side(blocks, {f"features/{name}": _as_rows(x) for name, x in features.items()})
        )

    used = [block.name for block in blocks]
    return Model(used, heads.targets, answer, in_memory, row_bytes=root.notes.row_bytes)


def _as_rows(tensor: Tensor) -> np.ndarray | SparseRows:
    if not isinstance(tensor, tf.SparseTensor):
        return tensor.numpy()
    entries = entries_of(tensor, "features")
    return SparseRows(entries.indptr(), list(entries.axes[1:]), entries.values, entries.shape[1:])


def _check_fit(matrix: Matrix | None, output: Output) -> None:
    fit = fit_of(output.manifest)
    if fit not in ({matrix.fit} if matrix else LOADED_FITS.get(output.root, {fit})):
        raise SparsefxValueError(
            f"{output.name} has another fit than when its matrix was loaded, so the columns would mean "
            "something else.\n  Call `load_matrix` again, and fit the estimator on that."
        )


def _check_width(root: Place, width: int, output: Output) -> None:
    fitted, _ = fitted_columns(root.estimator)
    if fitted is None:
        fix = "Fit it on the `X` of `load_matrix`. If it makes its own features, leave out `features`."
        root.refuse("it is not fitted on a matrix.", fix)
    if fitted != width:
        root.refuse(
            f"it was fitted on {fitted:,} columns, and the matrix of {output.name} has {width:,}.",
            "Fit it on that `X`, and choose columns in its pipeline. For raw columns, leave out `features`.",
        )


def _train_rows(output: Output, count: int) -> Iterator[Chunk]:
    """Shuffled chunks of `train`. A TransformGraph artifact has none, and nor has a folder from `apply`."""
    shards = getattr(output.manifest.splits.get("train"), "shards", {}).get("transformed")
    if shards and shards[0].path in output.manifest.checksums:
        yield from FinalRows(output, "train", Reading(shuffle=True)).epoch(count, seed=0)


def _some_rows(blocks: Sequence[Columns], output: Output, row_bytes: int) -> scipy.sparse.csr_matrix:
    count = int(np.clip(_TRIED_BYTES // (row_bytes + 1), 1, _TRIED_ROWS))
    if (chunk := next(_train_rows(output, count), None)) is None:
        return scipy.sparse.csr_matrix((0, sum(block.width for block in blocks)))
    return side_by_side(blocks, chunk)[:count]


def _was_dense(tried: Callable[[bool], tuple[Tensors, Notes]]) -> bool:
    """Whether the estimator was fitted on a dense matrix, which none of them records."""
    # In the form that XGBoost was fitted on, its training rows reach all of its leaves.
    (of_sparse, as_sparse), (of_dense, as_dense) = tried(False), tried(True)
    if as_sparse.leaves != as_dense.leaves:
        return as_dense.leaves > as_sparse.leaves
    step = None if as_sparse.saw_gaps else as_sparse.step_with_other_form(as_dense)
    if step and (not as_sparse.leaves or first_difference([of_sparse], [of_dense])):
        raise SparsefxValueError(
            f"{step} reads the zeros of a sparse and of a dense matrix differently, and does not show which "
            "it was fitted on.\n  Pass that matrix, `X` or `X.toarray()`, as `fitted_on`."
        )
    return False


def _labelled(result: Any, root: Place, output: Output, graph: Any) -> Heads:
    """The estimator's heads, with the names of the folder's classes and in the units of its labels."""
    labels = list(output.manifest.labels)
    if isinstance(result, Table) or not labels:
        return Heads.of(result, root)
    if len(labels) > 1:
        is_numbers = isinstance(result, Answers) and result.classes is None
        count = len(result) if isinstance(result, list) else math.prod(result.predict.shape[1:]) * is_numbers
        problem = f"it does not have an output for each of the labels {', '.join(map(quote, labels))}."
        root.require(
            (count == len(labels), problem, "Fit it on all of them, in that order, or run a config with one.")
        )
    heads = Heads.of(result, root, labels).heads
    return Heads(
        [_named(head, label, root, output, graph) for head, label in zip(heads, labels, strict=True)]
    )


def _named(head: Head, label: str, root: Place, output: Output, graph: Any) -> Head:
    entry, names, classes = output.manifest.labels[label], class_names(label, output), head.classes
    unscale, fix = unscaling(label, output, graph), "Fit it on the `y` of `load_matrix`."
    head = dataclasses.replace(head, target=dataclasses.replace(head.target, label=label))
    if classes is None:
        return dataclasses.replace(head, unscale=unscale)
    root.require((not unscale, f"it gives classes, and the label {quote(label)} is a scaled number.", fix))
    if names is None or head.target.class_type in ("string", "bool"):
        return head
    fits = head.target.multi_label == entry.sparse and set(classes) <= set(range(len(names)))
    if entry.sparse:
        fits &= len(classes) == len(names)
    elif set(classes) == {0, 1} and len(names) > 2:
        # Rows may lack a rare class. But these two, where `train` has more, are a target of the user's own.
        fits &= all(np.max(np.asarray(chunk[f"labels/{label}"])) < 2 for chunk in _train_rows(output, 1))
    root.require(
        (fits, f"its classes are not the ids of the {len(names):,} of the label {quote(label)}.", fix)
    )
    target = dataclasses.replace(
        head.target, classes=[names[int(id)] for id in classes], class_type=class_type(entry, names)
    )
    return dataclasses.replace(head, target=target)
