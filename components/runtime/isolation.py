"""Keeps what a step does to its process, in the environment and in warnings, away from the caller."""

import contextlib
import glob
import os
import tempfile
import threading
from collections.abc import Iterator

from sparsefx.components.io import files

_KERAS = "TF_USE_LEGACY_KERAS"
_counting = threading.Lock()
_callers: list[str | None] = []
"""The caller's value of that variable, once for each `keeping_keras` that is open on any thread."""


@contextlib.contextmanager
def keeping_keras() -> Iterator[None]:
    """Around an import of tf.Transform or TFX, which would turn the caller's `tf.keras` into Keras 2."""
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
    """A path to `folder` under which TensorFlow can load variables: it takes their path for a glob."""
    if files.is_url(folder) or not glob.has_magic(folder):
        yield folder
        return
    files.make_dirs(folder)
    with tempfile.TemporaryDirectory() as plain:
        os.symlink(folder, link := os.path.join(plain, "link"))
        yield link
