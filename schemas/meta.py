"""Specs for meta-learning, in which one example is an episode: several rows of one task, in two halves."""

from typing import Any, NamedTuple

import tensorflow as tf

from .errors import SparsefxValueError, quote, suggest
from .spec import ExtendedTensorSpec
from .struct import TensorSpecStruct
from .structure import copy_tensorspec, flatten_spec_structure
from .walker import SPECS

_SPEC_TYPES = ("features", "labels")


class TrainValPair(NamedTuple):
    """An episode's rows to adapt on, its rows to score on, and which of the two a model is to use.

    Attributes:
        train: The specs or tensors of the rows to adapt on.
        val: The specs or tensors of the rows to score on.
        val_mode: The spec or tensor of a boolean, which is true if the model is to use `val`.

    Examples:
        >>> pair = TrainValPair(train=ExtendedTensorSpec([4, 3]), val=ExtendedTensorSpec([2, 3]))
        >>> list(flatten_spec_structure(pair))
        ['train', 'val']
    """

    train: Any
    val: Any
    val_mode: Any = None


def create_meta_spec(
    tensor_spec: Any,
    spec_type: str,
    num_train_samples_per_task: int | None,
    num_val_samples_per_task: int | None,
) -> TensorSpecStruct:
    """Makes the specs of an episode from those of one row.

    No leaf stays optional, since both halves must be alike.

    Args:
        tensor_spec: The specs of one row.
        spec_type: "features" or "labels", which names the leaf `val_mode`.
        num_train_samples_per_task: The size of the samples axis in `train`: -1 for any, or None for no axis.
        num_val_samples_per_task: The size of the samples axis in `val`: -1 for any, or None for no axis.

    Returns:
        The specs under `train/…` and `val/…`, each with a samples axis, and the leaf `val_mode`.

    Examples:
        >>> meta = create_meta_spec({"x": ExtendedTensorSpec([3])}, "features", 4, 2)
        >>> {key: spec.shape.as_list() for key, spec in meta.items()}
        {'train/x': [4, 3], 'val/x': [2, 3], 'val_mode': [1]}
    """
    if spec_type not in _SPEC_TYPES:
        raise SparsefxValueError(f"unknown spec_type {quote(spec_type)}. {suggest(spec_type, _SPEC_TYPES)}")
    required = SPECS.map(
        lambda _, leaf: ExtendedTensorSpec.from_spec(ExtendedTensorSpec.to_spec(leaf), is_optional=False),
        tensor_spec,
    )
    mode_shape = () if num_train_samples_per_task is None else (1,)
    return flatten_spec_structure(
        TrainValPair(
            train=copy_tensorspec(required, "train", num_train_samples_per_task),
            val=copy_tensorspec(required, "val", num_val_samples_per_task),
            val_mode=ExtendedTensorSpec(mode_shape, tf.bool, f"val_mode/{spec_type}"),
        )
    )


def create_maml_feature_spec(feature_spec: Any, label_spec: Any) -> TensorSpecStruct:
    """Makes the feature specs of a MAML episode, which has any number of samples, from those of one row.

    Args:
        feature_spec: The specs of one row's features.
        label_spec: The specs of one row's labels.

    Returns:
        The specs under `condition/features`, `condition/labels` and `inference/features`.

    Examples:
        >>> list(create_maml_feature_spec({"x": ExtendedTensorSpec([3])}, {"y": ExtendedTensorSpec([])}))
        ['condition/features/x', 'condition/labels/y', 'inference/features/x']
    """
    return flatten_spec_structure(
        {
            "condition/features": copy_tensorspec(feature_spec, "condition_features", -1),
            "condition/labels": copy_tensorspec(label_spec, "condition_labels", -1),
            "inference/features": copy_tensorspec(feature_spec, "inference_features", -1),
        }
    )


def create_maml_label_spec(label_spec: Any) -> TensorSpecStruct:
    """Makes the label specs of a MAML episode's inference rows: the same keys, with any number of samples.

    Args:
        label_spec: The specs of one row's labels.

    Examples:
        >>> create_maml_label_spec({"y": ExtendedTensorSpec([], "int64", "y")}).y
        ExtendedTensorSpec(shape=(None,), dtype=tf.int64, name='meta_labels/y')
    """
    return flatten_spec_structure(copy_tensorspec(label_spec, "meta_labels", -1))
