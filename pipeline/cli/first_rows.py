"""A split's first rows as plain data, with terms and categories in place of their numbers."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from sparsefx.components import load_dataset, load_vocabulary
from sparsefx.components.features.stored import stored_features
from sparsefx.components.records.manifest import stage_of
from sparsefx.schemas.manifest import WEIGHT, Manifest

UNKNOWN = "<unknown>"
DENSE_ELEMENTS = 4096
"""A larger dense value, such as an image, is shown by its shape."""


def first_rows(out: str, manifest: Manifest, split: str, count: int) -> tuple[str, list[dict[str, Any]]]:
    """The stage that was read, and the rows. A sparse value is a mapping from its terms or its places."""
    # After a user's function, nothing says that a column still stands for the same term.
    stage = stage_of(manifest, "raw" if (manifest.config or {}).get("preprocessing_fn") else None)
    words = {
        name: load_vocabulary(out, name, stage=stage)
        for name, feature in stored_features(manifest).items()
        if f"vocabulary/{name}.txt" in manifest.checksums
        and (stage != "raw" or feature.is_label or feature.layout.holds_ids)
    }
    rows = []
    for row in load_dataset(out, split, stage=stage).take(count):
        if isinstance(row, tuple):
            features, labels, *weight = row
            row = features | (labels if isinstance(labels, dict) else {manifest.label: labels})
            row |= dict(zip([WEIGHT], weight, strict=False))
        order = {name: i for i, name in enumerate([*manifest.features, *manifest.labels, WEIGHT])}
        names = sorted(row, key=lambda name: order.get(name, -1))
        rows.append({name: _plain(row[name], words.get(name)) for name in names})
    return stage, rows


def _plain(tensor: Any, words: list[str] | None) -> Any:
    if isinstance(tensor, tf.SparseTensor):
        places = tensor.indices.numpy().tolist()
        keys = [_word(place[0], words) if words else ",".join(map(str, place)) for place in places]
        return dict(zip(keys, _values(tensor.values.numpy(), None), strict=True))
    values = np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)
    if values.size > DENSE_ELEMENTS:
        return f"{tensor.dtype.name} {list(values.shape)}"
    return _values(values, words)


def _values(values: Any, words: list[str] | None) -> Any:
    if np.ndim(values):
        return [_values(value, words) for value in values]
    value = values.item() if isinstance(values, np.ndarray | np.generic) else values
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return f"{len(value):,} bytes"
    if isinstance(value, float):
        return float(f"{value:.7g}") if math.isfinite(value) else None
    return _word(value, words) if words else value


def _word(number: int, words: list[str]) -> str:
    return words[number] if 0 <= number < len(words) else UNKNOWN
