"""The way back from a stored label to the classes or the numbers that the data had."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components.columns.categories import INTEGER
from sparsefx.components.config.stored import parse_stored
from sparsefx.components.features.category import Category
from sparsefx.components.features.dense import Dense
from sparsefx.components.features.label import Label, as_label
from sparsefx.components.features.numbers import as_stored
from sparsefx.components.features.raw import Raw
from sparsefx.components.features.scaling import Scaled
from sparsefx.components.features.sparse import Sparse
from sparsefx.components.features.stored import fitted_features
from sparsefx.components.records.output import Output
from sparsefx.components.records.vocabulary import FUNCTION_VOCABULARIES, vocabulary_of
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import ColumnType, DenseLayout
from sparsefx.schemas.manifest import TensorEntry
from sparsefx.schemas.record import from_json

Unscale = Callable[[tf.Tensor], tf.Tensor]

_COARSE = 1000
"""A label whose center is over this many spreads from 0 is answered in float64, as float32 would blur."""


def class_names(label: str, folder: Output) -> list[str] | None:
    paths = [f"{part}/{label}.txt" for part in ("vocabulary", f"transform_graph/{FUNCTION_VOCABULARIES}")]
    outdated = folder.manifest.labels[label].vocabulary_outdated
    return vocabulary_of(folder, label, None) if folder.manifest.checksums.keys() & paths[outdated:] else None


def class_type(label: TensorEntry, names: list[str]) -> str:
    # A plain column of classes that spell integers held them as strings, or it would be numbers.
    may_be_integers = label.kind == "category" or label.sparse
    return "int64" if may_be_integers and all(re.fullmatch(INTEGER, name) for name in names) else "string"


def label_columns(label: str | None, folder: Output) -> dict[str, ColumnType] | None:
    """The columns that hold the label, with their types, or None if the label is computed from them."""
    config, layouts = folder.manifest.config or {}, folder.manifest.layouts or {}
    if label is None or label not in layouts:
        return None
    feature = as_label(label, parse_stored(config["features"]).get(label))
    is_raw = isinstance(feature, Raw) and not config.get("preprocessing_fn")
    if not is_raw and not isinstance(feature, Label | Category | Dense | Sparse):
        return None
    return dict(fitted_features({label: feature}, layouts, "")[label].context.inputs.columns)


def unscaling(label: str, folder: Output, graph: Any) -> Unscale | None:
    """The function that undoes a label's scaling, if it has any. `graph` is the folder's transform graph."""
    feature = parse_stored((folder.manifest.config or {})["features"]).get(label)
    if not isinstance(feature, Scaled) or not feature.is_scaled:
        return None
    if feature.scale == "quantile":
        raise SparsefxValueError(
            f"The label {quote(label)} has `scale: quantile`, whose scores are not turned back.\n"
            "  Fit it with another `scale`, such as `z_score` or `log1p`."
        )
    if not isinstance(feature, Dense):
        raise SparsefxValueError(
            f"The label {quote(label)} is a scaled `{feature.kind}`, whose scores cannot be turned back.\n"
            "  Fit it without `scale`, or make it a `dense` feature of a column of numbers."
        )
    if feature.scale == "log1p":
        return tf.math.expm1
    layout = from_json(DenseLayout, (folder.manifest.layouts or {})[label])
    partial = graph.only([label])
    center, spread = _center_and_spread(
        feature, layout, lambda raw: partial({label: raw[None]})[label][0].numpy()
    )
    dtype = tf.float64 if (np.abs(center) > _COARSE * spread).any() else tf.float32

    def unscale(scores: tf.Tensor) -> tf.Tensor:
        factor, shift = (np.reshape(numbers, scores.shape[1:]) for numbers in (spread, center))
        return tf.cast(tf.cast(scores, tf.float64) * factor + shift, dtype)

    return unscale


def _center_and_spread(
    feature: Dense, layout: DenseLayout, scaled: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each element of the label. A folder holds them only in its graph, which `scaled` probes."""

    def point(near: Any) -> tuple[np.ndarray, np.ndarray]:
        within = np.clip(np.broadcast_to(near, layout.shape), *feature.bounds)
        raw = as_stored(np.asarray(np.round(within) if layout.dtype == "int64" else within), layout)
        return np.clip(raw.astype(np.float64), *feature.bounds), scaled(raw).astype(np.float64)

    low, high = np.clip(layout.range, *feature.bounds)
    margin = max(abs(low), 1) / 2 if low == high else 0
    (low, at_low), (high, at_high) = point(low - margin), point(high + margin)
    spread = np.divide(high - low, at_high - at_low, out=np.ones(layout.shape), where=at_high != at_low)
    center = low - at_low * spread
    for _ in range(2):  # The graph answers in float32, which is finest near the center.
        near, at_near = point(center)
        center = near - at_near * spread
    return center, spread
