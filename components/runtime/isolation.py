"""Keeps what a step does to its process, in the environment and in warnings, away from the caller."""

import contextlib
import glob
import os
import tempfile
from collections.abc import Iterator

from sparsefx.components.io import files


@contextlib.contextmanager
def restoring(variable: str) -> Iterator[None]:
    before = os.environ.get(variable)
    try:
        yield
    finally:
        os.environ.pop(variable, None)
        os.environ.update({} if before is None else {variable: before})


@contextlib.contextmanager
def keeping_keras() -> Iterator[None]:
    """Around an import of tf.Transform or TFX, which would turn the caller's `tf.keras` into Keras 2."""
    import tensorflow as tf

    _ = tf.keras.layers  # It is chosen on first use, by a variable that those imports set.
    with restoring("TF_USE_LEGACY_KERAS"):
        yield


@contextlib.contextmanager
def loadable(folder: str) -> Iterator[str]:
    """A path to `folder` under which TensorFlow can load variables: it takes their path for a glob."""
    if files.is_url(folder) or not glob.has_magic(folder):
        yield folder
        return
    files.make_dirs(folder)
    with tempfile.TemporaryDirectory() as plain:
        os.symlink(folder, link := os.path.join(plain, "link"))
        yield link
