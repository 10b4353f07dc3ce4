"""Knowing whether a step's result still stands.

A finished result has a cache entry: a JSON file beside its first output folder, written last. It cannot
be inside, since a stock Schema folder holds exactly one file.
"""

import functools
import hashlib
import importlib.metadata
import json
import pathlib
import uuid
from collections.abc import Mapping, Sequence

import sparsefx.components
import sparsefx.schemas
from sparsefx.components.io import files
from sparsefx.components.io.checksums import find_damage, version_of
from sparsefx.schemas.manifest import Checksum
from sparsefx.schemas.record import record, to_json


@record
class CacheEntry:
    step: str
    checksums: dict[str, dict[str, Checksum]]
    """The checksums of the result's files: by output, and then by path in it."""
    read: dict[str, Checksum]
    """The files that the step found it had to read, beyond those that its settings name."""
    warnings: list[str]
    seconds: float
    ended: float
    tags: dict[str, str] | None = None
    """By URL, a store's own checksums of the outputs and of `read`. They spare a download."""
    bases: tuple[str, ...] = ()
    """The digests of the results that lead to this one: those that it extended, and itself."""


@record
class TfxResult:
    """Where TFX put the last result for a key, and the token under which its own cache knows that."""

    token: str
    outputs: dict[str, str]


@functools.cache
def code_version() -> str:
    """A version that changes with a release, an edit to an installed copy, or another tf.Transform."""
    digest = hashlib.sha256()
    for package in (sparsefx.schemas, sparsefx.components):
        for path in sorted(pathlib.Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    versions = [sparsefx.__version__, importlib.metadata.version("tensorflow-transform")]
    return " ".join([*versions, digest.hexdigest()])


def cache_key(settings: object, paths: Sequence[str], inputs: object) -> str:
    """A digest of all that a result depends on. A Python callable in the settings makes it new every time."""
    parts = [code_version(), settings, paths, files.for_each(version_of, paths), to_json(inputs)]
    return hashlib.sha256(json.dumps(parts, default=lambda _: uuid.uuid4().hex).encode()).hexdigest()[:24]


def entry_path(first_output: str) -> str:
    return first_output.rstrip("/") + ".json"


def read_entry(first_output: str) -> CacheEntry:
    return files.read_record(entry_path(first_output), CacheEntry)


def intact_entry(first_output: str, outputs: Mapping[str, str]) -> CacheEntry | None:
    """A result's entry, or None if its files or the files that it read have changed."""
    try:
        entry = read_entry(first_output)
        expected = dict(entry.read)
        for name, folder in outputs.items():
            if list(files.walk(folder)) != list(entry.checksums[name]):
                return None
            expected |= {
                files.join(folder, path): checksum for path, checksum in entry.checksums[name].items()
            }
        tags = entry.tags or {}

        def differs(path: str) -> object:
            return files.tag(path) != tags[path] if path in tags else find_damage(path, expected[path])

        return None if any(files.for_each(differs, expected)) else entry
    except (OSError, ValueError, KeyError):
        return None
