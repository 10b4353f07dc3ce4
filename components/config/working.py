"""The working files of `apply` and `predict`, where all of their workers can reach them."""

import contextlib
from collections.abc import Iterator
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.io.scratch import scratch_folder
from sparsefx.components.io.stores import StoreError
from sparsefx.components.records.folder import INPUTS, claim

from .loading import needs_spill


@contextlib.contextmanager
def spill_folder(source: Any, shared: str | None) -> Iterator[str]:
    """Where a source's data in memory is written. `shared` is the output folder, for remote workers."""
    # A mistake in a call leaves no output folder behind, unless its data has to be written there first.
    is_shared = shared and needs_spill({"input": {"train": source}})
    with working_folder(shared, INPUTS) if shared and is_shared else scratch_folder() as folder:
        yield folder


@contextlib.contextmanager
def working_folder(out: str, name: str) -> Iterator[str]:
    """Claims `out` and gives an empty folder in it, which is deleted at the end with any data from memory."""
    with claim(out):
        files.remove(folder := files.join(out, name))
        try:
            yield folder
        finally:
            # Remote workers may still be writing, and that must not hide the error that ended the call.
            for path in (files.join(out, INPUTS), folder):
                with contextlib.suppress(OSError, StoreError):
                    files.remove(path)
