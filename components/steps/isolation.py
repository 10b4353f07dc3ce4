"""Keeps what a step does to its process, in the environment and in warnings, away from the caller."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from typing import Any

from sparsefx.schemas.errors import SparsefxWarning


@contextlib.contextmanager
def restoring(variable: str) -> Iterator[None]:
    before = os.environ.get(variable)
    try:
        yield
    finally:
        os.environ.pop(variable, None)
        os.environ.update({} if before is None else {variable: before})


def keeping_keras() -> contextlib.AbstractContextManager[None]:
    """Importing tf.Transform or TFX sets a variable that would turn the caller's `tf.keras` into Keras 2."""
    return restoring("TF_USE_LEGACY_KERAS")


@contextlib.contextmanager
def recording_warnings() -> Iterator[list[str]]:
    """Collects our distinct warnings, and lets those of libraries through."""
    messages: list[str] = []
    with warnings.catch_warnings():
        show = warnings.showwarning

        def record(message: Any, category: type[Warning], *rest: Any) -> None:
            if not issubclass(category, SparsefxWarning):
                show(message, category, *rest)
            elif str(message) not in messages:
                messages.append(str(message))

        warnings.showwarning = record  # type: ignore[assignment]
        warnings.simplefilter("always", SparsefxWarning)
        yield messages
