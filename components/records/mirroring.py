"""Replacing the result in an output folder on a store, which has no links and cannot exchange folders.

The store first copies each file to a name under `KEPT` that no other content has, which is where our readers
look. One write of the manifest then makes the new result count. Last, the files are copied to the names that
the manifest lists, for other programs. All old ones go before a new one comes.
"""

import dataclasses
from collections.abc import Mapping

from sparsefx.components.io import files
from sparsefx.components.io.leases import check_held
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.record import record

from .manifest import KEPT, LEASES, PRIVATE, kept_name, manifest_name, manifest_path
from .output import Output

_STATE = f"{PRIVATE}/mirror.json"


@record
class _State:
    is_pending: bool = False
    """Whether the listed names may not have the manifest's content yet."""
    listed: dict[str, str]
    """The names that may hold a file of ours, each with its `kept_name` and stamp if those are known."""
    kept: dict[str, str | None]
    """The stamps of the current result's copies under `KEPT`."""


def _state(out: str) -> _State:
    path = files.join(out, _STATE)
    return files.read_record(path, _State) if files.exists(path) else _State(listed={}, kept={})


def is_pending(out: str) -> bool:
    return files.is_url(out) and _state(out).is_pending


def commit(out: str, sources: Mapping[str, str], manifest: Manifest, old: list[str]) -> list[str]:
    """Makes the files at `sources` the result for our readers. Returns their names under `KEPT`."""
    state = _state(out)
    names = {files.join(out, KEPT, kept_name(manifest, name)): name for name in sources}

    def keep(path: str) -> str | None:
        stamp = files.stamp(path)
        if sources[names[path]] != path and (
            stamp is None or stamp != state.kept.get(path.rpartition("/")[2], stamp)
        ):
            files.link(sources[names[path]], path)
            return files.stamp(path)
        return stamp

    kept = dict(
        zip((kept_name(manifest, name) for name in sources), files.for_each(keep, names), strict=True)
    )
    listed = dict.fromkeys({*old, *sources} - {manifest_name(manifest)}, "") | state.listed
    check_held(files.join(out, LEASES))
    files.write_json(files.join(out, _STATE), _State(is_pending=True, listed=listed, kept=kept))
    files.write_json(files.join(out, manifest_name(manifest)), manifest)
    return sorted(kept)


def mirror(out: str) -> None:
    """Copies the current result to the names that its manifest lists, also after a run that was killed."""
    if not (state := _state(out)).is_pending or not files.exists(manifest_path(out)):
        return
    output = Output.find(out)
    names = {files.join(out, name): name for name in state.listed}
    # A result that an earlier release wrote has its files under their names alone.
    sources = {
        path: output.path_of(name) for path, name in names.items() if name in output.manifest.checksums
    }

    def identity(path: str) -> str:
        return f"{kept_name(output.manifest, names[path])} {files.stamp(path)}"

    def is_stale(path: str) -> bool:
        return path not in sources or (sources[path] != path and identity(path) != state.listed[names[path]])

    stale = [path for path, differs in zip(names, files.for_each(is_stale, names), strict=True) if differs]
    check_held(files.join(out, LEASES))
    files.for_each(files.remove, stale)
    files.for_each(lambda path: files.link(sources[path], path), (path for path in stale if path in sources))
    listed = dict(zip(map(names.__getitem__, sources), files.for_each(identity, sources), strict=True))
    check_held(files.join(out, LEASES))
    files.write_json(files.join(out, _STATE), dataclasses.replace(state, is_pending=False, listed=listed))
