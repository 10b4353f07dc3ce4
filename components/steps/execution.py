"""Running one step, for any orchestrator."""

import contextlib
import os
import time
from collections.abc import Sequence

from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.shards import CONTENTS, Contents
from sparsefx.components.runtime import cache, progress
from sparsefx.components.runtime.cache import CacheEntry
from sparsefx.components.runtime.user_code import environment_digest
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings
from sparsefx.schemas.manifest import Checksum

from .step import Folders, Step


def key_of(step: Step, inputs: object) -> str:
    """`inputs` is whatever tells this version of the step's inputs from others."""
    return cache.cache_key([step.name, step.to_dict() | dict.fromkeys(step.unkeyed)], step.files, inputs)


def cached(step: Step, outputs: Folders) -> CacheEntry | None:
    return cache.intact_entry(outputs[step.outputs[0]], {a.name: outputs[a] for a in step.outputs})


def execute(
    step: Step, inputs: Folders, outputs: Folders, beam_args: Sequence[str] = (), workers: int | None = None
) -> CacheEntry:
    """Runs a step into emptied folders, and writes their cache entry, which holds its warnings."""
    started, first = time.monotonic(), outputs[step.outputs[0]].rstrip("/")
    scratch, stamps, environment = first + ".scratch", _stamps(step.files), dict(os.environ)
    progress.listener().step_started(step.name)
    for path in (cache.entry_path(first), scratch, *outputs.values()):
        files.remove(path)
    for folder in outputs.values():
        files.make_dirs(folder)
    try:
        with collecting_warnings() as warned:
            from sparsefx.components.runtime.runner import Runner

            read = step.run(inputs, outputs, Runner(scratch, tuple(beam_args), workers))
    finally:
        with contextlib.suppress(OSError):
            files.remove(scratch)
    if changed := _stamps(step.paths()).items() ^ stamps.items():
        path, _ = min(changed)
        raise SparsefxValueError(f"{path} changed while {step.name} read it.\n  Run again once it is whole.")
    entry = CacheEntry(
        step=step.name,
        checksums={artifact.name: _checksums(outputs[artifact]) for artifact in step.outputs},
        read=dict(read or {}),
        warnings=warned,
        seconds=round(time.monotonic() - started, 3),
        ended=time.time(),
        environment=environment_digest(read or {}, environment),
    )
    files.write_json(cache.entry_path(first), entry)
    progress.listener().step_ended(step.name, entry.seconds, cached=False)
    return entry


def _checksums(folder: str) -> dict[str, Checksum]:
    """A shard's is known from the worker that wrote it."""
    contents = (
        files.read_record(path, Contents)
        if files.exists(path := files.join(folder, CONTENTS))
        else Contents()
    )
    known = {shard.path: shard.checksum for split in contents.splits.values() for shard in split.shards}
    for path in files.walk(folder):
        if path.endswith(".partial"):  # From a worker that died while it wrote.
            files.remove(files.join(folder, path))
    return {path: known.get(path) or describe_file(files.join(folder, path)) for path in files.walk(folder)}


def _stamps(paths: list[str]) -> dict[str, tuple[int, int]]:
    stats = {path: os.stat(path) for path in paths if os.path.exists(path)}
    return {path: (stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()}
