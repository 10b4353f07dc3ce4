"""Keeps what a step does to its process, in the environment and in warnings, away from the caller."""

import contextlib
import glob
import os
import tempfile
import threading
from collections.abc import Iterator

from sparsefx.components.io import files
from sparsefx.components.io.stores import is_arrows

_KERAS = "TF_USE_LEGACY_KERAS"
_counting = threading.Lock()
_callers: list[str | None] = []
"""The caller's value of TF_USE_LEGACY_KERAS, once for each `keeping_keras` that is open on any thread."""


@contextlib.contextmanager
def keeping_keras() -> Iterator[None]:
    """Undoes what an import of tf.Transform or TFX does: it would turn `tf.keras` into Keras 2."""
    import tensorflow as tf

    with _counting:
        _ = tf.keras.layers  # It is chosen on first use, by a variable that those imports set.
        _callers.append(_callers[0] if _callers else os.environ.get(_KERAS))
    try:
        yield
    finally:
        with _counting:
            if (before := _callers.pop()) is None:
                os.environ.pop(_KERAS, None)
            else:
                os.environ[_KERAS] = before


@contextlib.contextmanager
def loadable(folder: str) -> Iterator[str]:
    """A path under which TensorFlow can load a model. It has no S3, and takes a local path for a glob."""
    if not is_arrows(folder) and (files.is_url(folder) or not glob.has_magic(folder)):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = files.link_tree if is_arrows(folder) else os.symlink
        link(folder, plain := os.path.join(scratch, "model"))
        yield plain


@contextlib.contextmanager
def writable(folder: str) -> Iterator[str]:
    """A path into which TensorFlow can write what `folder` is to hold."""
    if not is_arrows(folder):
        files.make_dirs(folder)
        with loadable(folder) as plain:
            yield plain
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield scratch
        files.link_tree(scratch, folder)
