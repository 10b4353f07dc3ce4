"""An output folder as tf.data. Nothing here imports Beam or tf.Transform."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from sparsefx.components.io import files
from sparsefx.components.records.manifest import check_file, read_manifest, stage_of
from sparsefx.components.records.specs import load_specs, read_schema
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest
from sparsefx.schemas.parsing import parse_examples

from .records import Reading

T = TypeVar("T")

_EPISODE_SCHEMA = "episodes/schema.pbtxt"
_MAML_KEYS = {
    "features/train": "condition/features",
    "labels/train": "condition/labels",
    "features/val": "inference/features",
}


def load_dataset(
    out: str | os.PathLike[str],
    split: str = "train",
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    stage: str | None = None,
    shard: tuple[int, int] | None = None,
) -> tf.data.Dataset:
    """One split as (features, label), or as features alone where the pipeline has no label.

    Args:
        out: An output folder.
        split: The split's name.
        batch_size: The rows of a batch, of which the last may be short. None gives single rows.
        shuffle: Whether the rows come in a new random order each epoch.
        seed: Makes that series of orders the same from run to run.
        stage: "raw", "transformed", or None for the latest that the folder has.
        shard: (index, count), for one worker's share of the rows.

    Example:
        >>> features, labels = next(iter(load_dataset("out", batch_size=4)))
        >>> type(features["words"]).__name__, labels.shape.as_list()
        ('SparseTensor', [4])
    """
    out, reading = os.fspath(out), Reading(batch_size, shuffle, seed, shard)
    manifest = read_manifest(out)
    stage = stage_of(manifest, stage)
    shards = _split_of(manifest.splits, split, f"{out} has no split").shards[stage]
    specs, label = dict(load_specs(out, stage).items()), manifest.label

    def arrange(parsed: dict[str, Any]) -> Any:
        features, labels = _under("features", parsed), _under("labels", parsed)
        return (features, labels[label] if isinstance(label, str) else labels) if labels else features

    return reading.dataset(out, manifest, shards, _parser(specs, arrange))


def load_episodes(
    out: str | os.PathLike[str],
    split: str = "train",
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    layout: str = "train_val",
) -> tf.data.Dataset:
    """One split's episodes as (features, labels), each a plain dict with flat keys.

    Args:
        out: An output folder whose config has `episodes`.
        split: The split's name.
        batch_size: The episodes of a batch. None gives single episodes.
        shuffle: Whether the episodes come in a new random order each epoch.
        seed: Makes that series of orders the same from run to run.
        layout: "train_val" for the keys of `create_meta_spec`, or "maml" for those of
            `create_maml_feature_spec` and `create_maml_label_spec`.

    Example:
        >>> features, labels = next(iter(load_episodes("out")))
        >>> "train/words" in features and "val/intent" in labels
        True
    """
    if layout not in (layouts := ("train_val", "maml")):
        raise SparsefxValueError(f"unknown layout {quote(layout)}. {suggest(layout, layouts)}")
    out, reading = os.fspath(out), Reading(batch_size, shuffle, seed)
    manifest = read_manifest(out)
    if manifest.episodes is None:
        raise SparsefxValueError(f"{out} has no episodes.\n  Add `episodes` to the config, and run it again.")
    shards = _split_of(manifest.episodes.splits, split, f"{out} has no episodes of the split").shards
    check_file(out, manifest, _EPISODE_SCHEMA)
    specs = dict(read_schema(files.join(out, _EPISODE_SCHEMA)).items())

    def arrange(parsed: dict[str, Any]) -> Any:
        if layout == "train_val":
            return _under("features", parsed), _under("labels", parsed)
        parts = {new: _under(old, parsed) for old, new in _MAML_KEYS.items()}
        features = {f"{new}/{key}": value for new, part in parts.items() for key, value in part.items()}
        return features, _under("labels/val", parsed)

    return reading.dataset(out, manifest, shards, _parser(specs, arrange))


def _split_of(splits: dict[str, T], split: str, problem: str) -> T:
    if split not in splits:
        raise SparsefxValueError(f"{problem} {quote(split)}. {suggest(split, splits)}")
    return splits[split]


def _parser(specs: dict[str, Any], arrange: Callable[[dict[str, Any]], Any]) -> Callable[[tf.Tensor], Any]:
    return lambda records: arrange(dict(parse_examples(records, specs).items()))


def _under(prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
    return {key[len(prefix) + 1 :]: value for key, value in flat.items() if key.startswith(prefix + "/")}
