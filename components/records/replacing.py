"""Replacing an output or an exported model. Only files that a manifest lists are ever deleted.

A folder that holds nothing but our result is exchanged for a new one in a single system call. Any other
must stay where it is, since its user may be writing into it, so its files are replaced one by one. Meanwhile
it has no manifest, and readers take the staged copy of the new result. `mirroring.py` has a store's way.
"""

import contextlib
import ctypes
import os
import shutil
import sys
from collections.abc import Collection, Iterable, Mapping

from sparsefx.components.io import files
from sparsefx.components.io.checksums import find_damage
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import Manifest

from . import mirroring
from .manifest import (
    KEPT,
    MANIFEST,
    PARQUET,
    PRIVATE,
    REPLACED,
    STAGED,
    kept_name,
    manifest_name,
    manifest_path,
    parse_manifest,
)

KEPT_RESULTS = 3
"""The results whose shards stay for datasets that are open: the current one, and the two before it."""


def listed_files(folder: str) -> list[str]:
    """The files of the result in a folder, with its manifest last."""
    try:
        path = manifest_path(folder)
        return [*parse_manifest(files.read_bytes(path), path).checksums, os.path.basename(path)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def replace_content(out: str, sources: Mapping[str, str], manifest: Manifest) -> None:
    """Makes the files at `sources`, keyed by their paths in `out`, its result. The caller holds `claim`."""
    old, staged = listed_files(out), files.join(out, STAGED)
    _refuse_others_files(out, set(old), manifest)
    if files.is_url(out):
        kept = mirroring.commit(out, sources, manifest, old)
        mirroring.mirror(out)
        return _drop_old_shards(files.join(out, KEPT), kept)
    files.remove(staged)
    try:
        for name, source in sources.items():
            files.link(source, files.join(staged, name))
        files.write_json(files.join(staged, manifest_name(manifest)), manifest)
        _keep_modes(out, staged, old)
        shards = _keep_shards(out, manifest)
        if not _swap(os.path.realpath(out), old):
            files.write_json(files.join(out, REPLACED), old)
            files.remove(manifest_path(out))
    finally:
        finish_replacing(out)
    if shards:
        _drop_old_shards(files.join(out, KEPT), shards)


def finish_replacing(out: str) -> None:
    """Completes a replacement if the old manifest is gone already, and else undoes it."""
    if files.is_url(out):
        return mirroring.mirror(out)
    staged, replaced = files.join(out, STAGED), files.join(out, REPLACED)
    if files.exists(replaced) and not files.exists(manifest_path(out)):
        old, new = files.read_json(replaced), listed_files(staged)
        changed = [
            name
            for name in {*old, *new}
            if not files.is_same(files.join(out, name), files.join(staged, name))
        ]
        # All old files go before a new one comes, so that not even a stock reader finds both.
        for name in changed:
            _remove_file(files.join(out, name))
        for name in new:
            if not files.exists(files.join(out, name)):
                files.link(files.join(staged, name), files.join(out, name))
        _remove_empty_folders(out, old)
    files.remove(replaced)
    files.for_each(files.remove_partials, [replaced, files.join(out, MANIFEST)])
    files.remove(staged)
    _dissolve(_twin_of(os.path.realpath(out)), out)


def _refuse_others_files(out: str, old: Collection[str], manifest: Manifest) -> None:
    def is_in_the_way(name: str) -> bool:
        path, entry = files.join(out, name), manifest.checksums.get(name)
        if not files.exists(path) or files.is_dir(path):
            return entry is not None and files.exists(path)
        return name not in old and (entry is None or find_damage(path, entry) is not None)

    names = [*folders_above(manifest.checksums), *manifest.checksums]
    if files.is_url(out):
        names = sorted(set(files.walk(out)).intersection(names).difference(old))
    if name := next(filter(is_in_the_way, names), None):
        raise SparsefxValueError(
            f"{files.join(out, name)} is not from an earlier run, and this one needs its name.\n"
            "  Move it away, and run again."
        )


def _keep_modes(old: str, new: str, names: Iterable[str]) -> None:
    """Gives the files and folders of these names in `new` the permissions that they have in `old`."""
    for name in names:
        before, now = os.path.join(old, name), os.path.join(new, name)
        if os.path.exists(before) and os.path.exists(now) and os.stat(before).st_mode != os.stat(now).st_mode:
            if os.path.isfile(now):  # It is a link to a file of the cache, or of another folder.
                os.replace(shutil.copy2(now, f"{now}.partial"), now)
            shutil.copymode(before, now)


def _is_shard(lasting: str) -> bool:
    """Whether a `kept_name` is that of a file which a dataset reads as it goes."""
    return lasting.rpartition(".")[0].endswith(".gz") or lasting.startswith(f"{PARQUET}.")


def _keep_shards(out: str, manifest: Manifest) -> list[str]:
    """Links the staged shards under lasting names, and returns those."""
    names = {kept_name(manifest, name): name for name in manifest.checksums}
    shards = {lasting: name for lasting, name in names.items() if _is_shard(lasting)}
    if shards:
        files.make_dirs(files.join(out, KEPT))
    for lasting, name in shards.items():
        source, kept = files.join(out, STAGED, name), files.join(out, KEPT, lasting)
        if not files.is_same(source, kept):
            with contextlib.suppress(OSError):  # Without hard links, an open dataset ends in an error.
                files.remove(f"{kept}.new")
                os.link(source, f"{kept}.new")
                os.replace(f"{kept}.new", kept)
    return sorted(shards)


def _drop_old_shards(kept: str, current: list[str]) -> None:
    def shards(names: list[str]) -> list[str]:
        return list(filter(_is_shard, names))

    results = files.read_json(path) if files.exists(path := f"{kept}.json") else []
    results = [*(names for names in results if shards(names) != shards(current)), current][-KEPT_RESULTS:]
    files.write_json(path, results)
    files.for_each(
        files.remove, (files.join(kept, name) for name in set(files.list_dir(kept)).difference(*results))
    )


def _twin_of(out: str) -> str:
    parent, name = os.path.split(out)
    return os.path.join(parent, f".{name}.sparsefx-swap")


def _swap(out: str, old: list[str]) -> bool:
    """Builds the new folder beside the old one and exchanges the two, if that is safe. Says if it did."""
    twin, staged = _twin_of(out), os.path.join(out, STAGED)
    if os.path.commonpath([out, os.getcwd()]) == out or not _holds_only(out, old):
        return False
    try:
        os.mkdir(twin)
        shutil.copystat(out, twin)
        # The manifest comes first, since it says what may be deleted of a twin that is left behind.
        for name in reversed(listed_files(staged)):
            files.link(os.path.join(staged, name), os.path.join(twin, name))
        skipped = shutil.ignore_patterns(os.path.basename(STAGED))
        shutil.copytree(os.path.join(out, PRIVATE), os.path.join(twin, PRIVATE), True, skipped, os.link)
        _keep_modes(out, twin, folders_above(old))
        owners = {(stat.st_uid, stat.st_gid) for stat in map(os.stat, (out, twin))}
        return len(owners) == 1 and _holds_only(out, old) and _exchange(twin, out)
    except OSError as error:
        # `copytree` gathers its errors as texts, so there is no errno to go by.
        if "No space left" in str(error):
            raise
        return False


def _holds_only(out: str, listed: list[str]) -> bool:
    folders = folders_above(listed)
    ours = {PRIVATE, *listed, *folders}
    present = (
        os.path.join(folder, name)
        for folder in ["", *folders]
        for name in os.listdir(os.path.join(out, folder))
    )
    with contextlib.suppress(FileNotFoundError):
        return all(name in ours and not os.path.islink(os.path.join(out, name)) for name in present)
    return False


def _exchange(path: str, other: str) -> bool:
    libc = ctypes.CDLL(None)
    paths, at_cwd, exchange = (os.fsencode(path), os.fsencode(other)), -100, 2
    if sys.platform == "darwin":
        return libc.renamex_np(*paths, exchange) == 0
    return hasattr(libc, "renameat2") and libc.renameat2(at_cwd, paths[0], at_cwd, paths[1], exchange) == 0


def _dissolve(twin: str, out: str) -> None:
    """Removes a folder that was swapped out. What a user wrote into it at the last moment goes to `out`."""
    if not os.path.isdir(twin):
        return
    listed = listed_files(twin)
    files.remove(os.path.join(twin, PRIVATE))
    for name in listed:
        _remove_file(os.path.join(twin, name))
    _remove_empty_folders(twin, listed)
    for folder, _, names in os.walk(twin, topdown=False):
        target = os.path.normpath(os.path.join(out, os.path.relpath(folder, twin)))
        os.makedirs(target, exist_ok=True)
        for name in names:
            if not os.path.lexists(os.path.join(target, name)):
                os.rename(os.path.join(folder, name), os.path.join(target, name))
        with contextlib.suppress(OSError):
            os.rmdir(folder)


def folders_above(names: Iterable[str]) -> list[str]:
    """The folders that hold these files, the deepest first."""
    folders = {name[:end] for name in names for end, mark in enumerate(name) if mark == "/"}
    return sorted(folders, reverse=True)


def _remove_file(path: str) -> None:
    if not files.is_dir(path):
        files.remove(path)


def _remove_empty_folders(root: str, names: Iterable[str]) -> None:
    for folder in folders_above(names):
        with contextlib.suppress(OSError):
            os.rmdir(files.join(root, folder))
