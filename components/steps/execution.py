"""Running one step, for any orchestrator."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence

from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.io.stores import StoreError
from sparsefx.components.records.shards import CONTENTS, Contents
from sparsefx.components.runtime import cache, progress
from sparsefx.components.runtime.beam_args import is_local
from sparsefx.components.runtime.cache import CacheEntry
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings
from sparsefx.schemas.manifest import Checksum

from .step import Artifact, Folders, Step


def key_of(step: Step, inputs: object) -> str:
    """`inputs` is whatever tells this version of the step's inputs from others."""
    return cache.cache_key([step.name, step.to_dict() | dict.fromkeys(step.unkeyed)], step.files, inputs)


def cached(step: Step, outputs: Mapping[str, str]) -> CacheEntry | None:
    """The cache entry of a step's result in the folders `outputs`, if that is intact and still holds."""
    entry = cache.intact_entry(outputs[step.outputs[0].name], outputs) if step.is_cacheable else None
    return entry if entry and (not entry.bases or step.base() in entry.bases) else None


def execute(
    step: Step, inputs: Folders, outputs: Folders, beam_args: Sequence[str] = (), workers: int | None = None
) -> CacheEntry:
    """Runs a step into emptied folders, and writes their cache entry, which holds its warnings."""
    started, first = time.monotonic(), outputs[step.outputs[0]].rstrip("/")
    stamps = files.stamps(step.files)
    progress.listener().step_started(step.name)
    for path in (*map(cache.entry_path, outputs.values()), *outputs.values()):
        files.remove(path)
    for folder in outputs.values():
        files.make_dirs(folder)
    with _scratch(first, beam_args) as scratch, collecting_warnings() as warned:
        from sparsefx.components.runtime.runner import Runner

        try:
            read = step.run(inputs, outputs, Runner(scratch, tuple(beam_args), workers))
        except SparsefxValueError:
            # A store gives a reader the new content midway, which then looks damaged.
            _refuse_changed(step, stamps)
            raise
    _refuse_changed(step, stamps)
    checksums = {artifact.name: _checksums(artifact, outputs[artifact]) for artifact in step.outputs}
    paths = [
        *(read or ()),
        *(files.join(outputs[a], path) for a in step.outputs for path in checksums[a.name]),
    ]
    tags = zip(paths, files.for_each(files.tag, paths), strict=True)
    entry = CacheEntry(
        step=step.name,
        checksums=checksums,
        tags={path: tag for path, tag in tags if tag} or None,
        bases=tuple(filter(None, (step.base(), step.base(outputs)))),
        read=dict(read or {}),
        warnings=warned,
        seconds=round(time.monotonic() - started, 3),
        ended=time.time(),
    )
    files.write_json(cache.entry_path(first), entry)
    progress.listener().step_ended(step.name, entry.seconds, cached=False)
    return entry


@contextlib.contextmanager
def _scratch(first_output: str, beam_args: Sequence[str]) -> Iterator[str]:
    """A working folder beside the output; or a local one, for a store with workers on this machine."""
    if files.is_url(first_output) and is_local(beam_args):
        with tempfile.TemporaryDirectory(prefix="sparsefx-") as folder:
            yield folder
        return
    files.remove(folder := first_output + ".scratch")
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError, StoreError):
            files.remove(folder)


def _checksums(artifact: Artifact, folder: str) -> dict[str, Checksum]:
    """Each file's checksum. A shard's comes from its worker, and a working file's may be the store's own."""
    listing = files.join(folder, CONTENTS)
    contents = files.read_record(listing, Contents) if files.exists(listing) else Contents()
    shards = [shard for split in contents.splits.values() for shard in split.shards]
    known = {shard.path: shard.checksum for shard in shards}
    known |= dict(item for shard in shards for item in (shard.beside or {}).items())
    for path in files.walk(folder):
        if path.endswith(".partial"):  # From a worker that died while it wrote.
            files.remove(files.join(folder, path))
    paths = {files.join(folder, path): path for path in files.walk(folder)}

    def describe(path: str) -> Checksum:
        if not artifact.place_of(paths[path]) and (tag := files.tag(path)):
            return Checksum(bytes=files.size(path), sha256=tag)
        return known.get(paths[path]) or describe_file(path)

    return dict(zip(paths.values(), files.for_each(describe, paths), strict=True))


def _refuse_changed(step: Step, stamps: Mapping[str, str | None]) -> None:
    if changed := files.changed_since(stamps) or sorted(set(step.paths()) - set(stamps)):
        raise SparsefxValueError(
            f"{changed[0]} changed while {step.name} read it.\n  Run again once it is whole."
        ) from None
