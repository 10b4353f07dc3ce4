"""An output folder as tf.data. Nothing here imports Beam or tf.Transform."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from sparsefx.components.records.locating import Stored, locate
from sparsefx.components.records.manifest import EPISODE_SCHEMA, SCHEMA_FILES, split_of, stage_of
from sparsefx.components.records.output import Output, from_output
from sparsefx.components.records.specs import check_layout, schema_in
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.parsing import parse_examples

from .final_rows import FinalRows, has_parquet
from .handover import from_rows
from .reading import Reading, arranged, under
from .records import from_records

_MAML_KEYS = {
    "features/train": "condition/features",
    "labels/train": "condition/labels",
    "features/val": "inference/features",
}


def load_dataset(
    out: Stored,
    split: str | None = None,
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    stage: str | None = None,
    shard: tuple[int, int] | None = None,
    dense_labels: bool = False,
    serializable: bool = False,
) -> tf.data.Dataset:
    """Reads one split of an output folder as a `tf.data.Dataset`, ready for Keras' `fit`.

    Args:
        out: An output folder. Under TFX, the artifact `transformed_examples` or `examples`, or a Trainer's
            `train_files` or `eval_files`.
        split: The split's name. The default is `train`, or the split that a Trainer's files belong to.
        batch_size: The number of rows in a batch. The last batch may have fewer. `None` gives single rows.
        shuffle: Whether the rows come in a new random order each epoch.
        seed: Makes the shuffled orders the same from run to run.
        stage: `"raw"` for the rows before scaling and weighting, or `"transformed"` for the final ones. The
            default is the latest that the folder has.
        shard: `(index, count)`, to read only one worker's share of the rows.
        dense_labels: Whether a sparse label, such as the multi-hot rows of multi-label data, comes as a dense
            tensor. Keras' losses need that.
        serializable: Whether TensorFlow's own ops read the tf.Examples, which is slower. The tf.data service
            and a checkpoint of an iterator need that.

    Returns:
        A dataset of `(features, label)`, where `features` is a dict of dense and sparse tensors. With
            `weight` in the config it yields `(features, label, weight)`, and with no label `features` alone.

    Examples:
        >>> features, labels = next(iter(load_dataset("out", batch_size=4)))
        >>> type(features["words"]).__name__, labels.shape.as_list()
        ('SparseTensor', [4])
    """
    reading, split = Reading(batch_size, shuffle, seed, shard), split or locate(out).split
    return from_output(out, lambda output: _rows(output, split, stage, reading, dense_labels, serializable))


def _rows(
    output: Output, split: str, stage: str | None, reading: Reading, dense_labels: bool, serializable: bool
) -> tf.data.Dataset:
    def arrange(flat: dict[str, Any]) -> Any:
        return arranged(output, flat, _dense) if dense_labels else arranged(output, flat)

    if stage in ("raw", "transformed"):
        output.require(f"{stage} rows", "examples" if stage == "raw" else "transformed_examples")
    output.require("rows", "transformed_examples", "examples")
    stage = stage_of(output.manifest, stage)
    entry = split_of(output.manifest.splits, split, f"{output.name} has no split")
    if stage == "transformed" and has_parquet(output, entry.shards[stage]) and not serializable:
        return from_rows(FinalRows(output, split, reading), arrange)
    specs = dict(schema_in(output, (entry.schemas or SCHEMA_FILES)[stage]).items())
    return from_records(output, entry.shards[stage], reading, _parser(specs, arrange))


def _dense(label: Any) -> tf.Tensor:
    if not isinstance(label, tf.SparseTensor):
        return label
    return tf.ensure_shape(tf.sparse.to_dense(label), label.shape)


def load_episodes(
    out: Stored,
    split: str | None = None,
    *,
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    layout: str = "train_val",
) -> tf.data.Dataset:
    """Reads one split's episodes, the small tasks of few-shot learning, as a `tf.data.Dataset`.

    Args:
        out: An output folder whose config has `episodes`. Under TFX, the artifact `episodes`, or a Trainer's
            files of it.
        split: The split's name. The default is `train`, or the split that a Trainer's files belong to.
        batch_size: The number of episodes in a batch. `None` gives single episodes.
        shuffle: Whether the episodes come in a new random order each epoch.
        seed: Makes the shuffled orders the same from run to run.
        layout: `"train_val"` for the keys of `create_meta_spec`, or `"maml"` for those of
            `create_maml_feature_spec` and `create_maml_label_spec`.

    Returns:
        A dataset of `(features, labels)`, each a plain dict with flat keys such as `train/words`.

    Examples:
        >>> features, labels = next(iter(load_episodes("out")))
        >>> "train/words" in features and "val/intent" in labels
        True
    """
    check_layout(layout)
    reading, split = Reading(batch_size, shuffle, seed), split or locate(out).split
    return from_output(out, lambda output: _episodes(output, split, layout, reading))


def _episodes(output: Output, split: str, layout: str, reading: Reading) -> tf.data.Dataset:
    out, manifest = output.name, output.manifest
    output.require("episodes", "episodes")
    if manifest.episodes is None:
        raise SparsefxValueError(f"{out} has no episodes.\n  Add `episodes` to the config, and run it again.")
    shards = split_of(manifest.episodes.splits, split, f"{out} has no episodes of the split").shards
    specs = dict(schema_in(output, EPISODE_SCHEMA).items())

    def arrange(parsed: dict[str, Any]) -> Any:
        if layout == "train_val":
            return under("features", parsed), under("labels", parsed)
        parts = {new: under(old, parsed) for old, new in _MAML_KEYS.items()}
        features = {f"{new}/{key}": value for new, part in parts.items() for key, value in part.items()}
        return features, under("labels/val", parsed)

    return from_records(output, shards, reading, _parser(specs, arrange))


def _parser(specs: dict[str, Any], arrange: Callable[[dict[str, Any]], Any]) -> Callable[[tf.Tensor], Any]:
    return lambda records: arrange(dict(parse_examples(records, specs).items()))
