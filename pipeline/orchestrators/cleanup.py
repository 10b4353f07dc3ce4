"""Keeps the cache in an output folder from growing without bound, and from holding unused data."""

import contextlib
import json
import os

from sparsefx.components.config.model import Config
from sparsefx.components.io import files
from sparsefx.components.records.manifest import KEPT, PRIVATE, kept_name
from sparsefx.components.records.output import read_manifest
from sparsefx.components.runtime.cache import TfxResult, read_entry

OLD_RESULTS = 2
"""The results of each step that stay beside the current one, so that undoing a change costs nothing."""

_CONTENTS = f"{PRIVATE}/cache_contents.json"
"""The features and columns whose values the cache may hold."""


def _contents_of(config: Config) -> set[str]:
    needed, optional = config.columns()
    contents = [[name, field.kind, [*field.inputs().columns]] for name, field in config.fields.items()]
    contents += [["$keep", name] for name in config.keep]
    return {*map(json.dumps, contents), *needed, *optional}


def note_contents(out: str, config: Config) -> None:
    """Notes what a run is about to cache. The steps that finish stay cached even if a later one fails."""
    if files.exists(path := files.join(out, _CONTENTS)):
        files.write_json(path, sorted({*files.read_json(path), *_contents_of(config)}))


def clean_up(out: str, config: Config, current: set[str], cache: bool) -> None:
    """Removes the results outside the folders `current`. The latest few stay if they hold no other data."""
    path, contents = files.join(out, _CONTENTS), sorted(_contents_of(config))
    keeps_old = cache and files.exists(path) and files.read_json(path) == contents
    for orchestrator in ("direct", "tfx"):
        _remove_old_results(files.join(out, PRIVATE, orchestrator), current, OLD_RESULTS if keeps_old else 0)
    files.write_json(path, contents)
    if not cache:
        _remove_old_shards(out)


def _remove_old_shards(out: str) -> None:
    """Removes the shards that were kept for datasets which are open on earlier results."""
    manifest, kept = read_manifest(out), files.join(out, KEPT)
    current = {kept_name(manifest, name) for name in manifest.checksums}
    files.for_each(files.remove, (path for path in _entries(kept) if os.path.basename(path) not in current))


def _remove_old_results(root: str, current: set[str], spared: int) -> None:
    """Both orchestrators keep a result as `<root>/<step>/<output>/<id>`, with one cache entry an id."""
    for step in _entries(root):
        paths = [path for output in _entries(step) for path in _entries(output)]
        ended = {}
        for path in paths:
            with contextlib.suppress(OSError, ValueError):
                ended[os.path.basename(path)] = read_entry(path).ended
        used = {os.path.basename(path) for path in paths if path in current}
        kept = used.union(sorted(ended.keys() - used, key=ended.__getitem__, reverse=True)[:spared])
        for path in paths:
            if os.path.basename(path).partition(".")[0] not in kept:
                files.remove(path)
        for output in _entries(step):
            for pointer in _entries(files.join(output, ".keys")):
                if not all(map(files.exists, files.read_record(pointer, TfxResult).outputs.values())):
                    files.remove(pointer)
        files.remove(files.join(step, ".system"))


def _entries(folder: str) -> list[str]:
    names = files.list_dir(folder) if files.is_dir(folder) else []
    return [files.join(folder, name) for name in names if not name.startswith(".")]
