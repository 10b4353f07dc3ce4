"""Text, scipy matrices and dense columns to tf.data datasets of sparse and dense tensors."""

import importlib

__version__ = "0.2.0"


def __getattr__(name: str) -> type:
    """Kubeflow imports an artifact's type by its TYPE_NAME, which must have the form `sparsefx.Means`."""
    if name not in ("Vocabulary", "Means", "Manifest"):
        raise AttributeError(f"module 'sparsefx' has no attribute {name!r}")
    return getattr(importlib.import_module("sparsefx.components.tfx.artifact_types"), name)
