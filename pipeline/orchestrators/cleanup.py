"""Keeps the cache in an output folder from growing without bound."""

import contextlib
import os

from sparsefx.components.io import files
from sparsefx.components.runtime.cache import TfxResult, read_entry

OLD_RESULTS = 2
"""The results of each step that stay beside the current one, so that undoing a change costs nothing."""


def remove_old_results(root: str, current: set[str]) -> None:
    """Both orchestrators keep a result as `<root>/<step>/<output>/<id>`, with one cache entry an id."""
    for step in _entries(root):
        paths = [path for output in _entries(step) for path in _entries(output)]
        ended = {}
        for path in paths:
            with contextlib.suppress(OSError, ValueError):
                ended[os.path.basename(path)] = read_entry(path).ended
        used = {os.path.basename(path) for path in paths if path in current}
        kept = used.union(sorted(ended.keys() - used, key=ended.__getitem__)[-OLD_RESULTS:])
        for path in paths:
            if os.path.basename(path).removesuffix(".json") not in kept:
                files.remove(path)
        for output in _entries(step):
            for pointer in _entries(files.join(output, ".keys")):
                if not all(map(files.exists, files.read_record(pointer, TfxResult).outputs.values())):
                    files.remove(pointer)
        files.remove(files.join(step, ".system"))


def _entries(folder: str) -> list[str]:
    names = files.list_dir(folder) if files.is_dir(folder) else []
    return [files.join(folder, name) for name in names if not name.startswith(".")]
