"""A model's outputs as a table, beside the kept columns."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.components.columns.arrays import nest, offsets_of
from sparsefx.components.columns.entries import entries_of
from sparsefx.components.columns.kept import kept_table
from sparsefx.components.features.base import Tensors
from sparsefx.schemas.errors import SparsefxValueError

from .description import Target
from .exported import ExportedModel
from .new_rows import NewRows


def predictions(model: ExportedModel, rows: NewRows, keep: Sequence[str] | None) -> Iterator[pa.Table]:
    """One table for each batch, and at least one."""
    targets, types, is_empty = model.description.targets, rows.kept_types(keep, model.description.kept), True
    for batch, outputs in model.answer(rows, types):
        answers = {} if targets else _features(outputs["features"])
        for target in targets:
            answers |= _answers(target, outputs)
        names = [f"kept_{name}" if name in answers else name for name in types]
        yield pa.table([*kept_table(batch, types).columns, *answers.values()], [*names, *answers])
        is_empty = False
    if is_empty:
        raise SparsefxValueError("the data has no rows.\n  Name a file with data.")


def _answers(target: Target, outputs: Tensors) -> dict[str, pa.Array]:
    prefix, scores = target.prefix, outputs[f"{target.prefix}scores"].numpy()
    if target.classes is None:
        return _numbered(f"{prefix}score", scores)
    names = outputs[f"{prefix}label"].numpy()
    if target.multi_label:
        label = nest(offsets_of((names != b"").sum(axis=1)), pa.array(names[names != b""], pa.string()))
    else:
        label = pa.array(names, pa.string())
    if scores[0].size != len(target.classes):
        return {f"{prefix}label": label} | _numbered(f"{prefix}score", scores)
    by_class = zip(target.classes, scores.reshape(len(scores), -1).T, strict=True)
    return {f"{prefix}label": label} | {f"{prefix}score_{name}": pa.array(own) for name, own in by_class}


def _features(features: Any) -> dict[str, pa.Array]:
    if not isinstance(features, tf.SparseTensor):
        return _numbered("feature", features.numpy())
    entries = entries_of(features, "features")
    return {
        "indices": nest(entries.indptr(), pa.array(entries.axes[1])),
        "values": nest(entries.indptr(), pa.array(entries.values)),
    }


def _numbered(name: str, values: np.ndarray) -> dict[str, pa.Array]:
    columns = values.reshape(len(values), -1).T
    return {f"{name}_{i}" if len(columns) > 1 else name: pa.array(own) for i, own in enumerate(columns)}
