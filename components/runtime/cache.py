"""Running one step, and knowing later whether its result still stands.

A finished result has a seal: a JSON file beside its first output folder, written last. It cannot be
inside, since a stock Schema folder holds exactly one file.
"""

import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import json
import os
import pathlib
import time
import uuid
from collections.abc import Sequence
from typing import Any

import sparsefx.components
import sparsefx.schemas
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file, find_damage
from sparsefx.components.steps.catalog import Folders, Settings, Step
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings

from . import progress

Seal = dict[str, Any]


@functools.cache
def code_version() -> str:
    """Changes with a release, with an edit to an installed copy, and with the libraries that save graphs."""
    digest = hashlib.sha256()
    for package in (sparsefx.schemas, sparsefx.components):
        for path in sorted(pathlib.Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    versions = [importlib.metadata.version(name) for name in ("sparsefx", "tensorflow-transform")]
    return " ".join([*versions, digest.hexdigest()])


def existing_paths(step: Step, settings: Settings) -> list[str]:
    paths = step.paths(settings)
    for path in paths:
        if not files.exists(path) or files.is_dir(path):
            raise SparsefxValueError(
                f"{path} is not a file.\n  A relative path starts at the config's folder."
            )
    return paths


def cache_key(step: Step, settings: Settings, inputs: Any) -> str:
    """A digest of all that the step's result depends on. A Python callable makes it new every time."""
    paths = existing_paths(step, settings)
    parts = [step.name, code_version(), settings, [[path, files.checksum(path)] for path in paths], inputs]
    return hashlib.sha256(json.dumps(parts, default=lambda _: uuid.uuid4().hex).encode()).hexdigest()[:24]


def seal_path(folder: str) -> str:
    return folder.rstrip("/") + ".json"


def read_seal(folder: str) -> Seal:
    return files.read_json(seal_path(folder))


def intact_seal(step: Step, outputs: Folders) -> Seal | None:
    """The seal of a result whose files, and the files that it found it had to read, are as they were."""
    try:
        seal = read_seal(outputs[step.outputs[0]])
        expected = dict(seal["read"])
        for name in step.outputs:
            if list(files.walk(outputs[name])) != list(seal["checksums"][name]):
                return None
            expected |= {files.join(outputs[name], path): e for path, e in seal["checksums"][name].items()}
        return None if any(find_damage(path, entry) for path, entry in expected.items()) else seal
    except (OSError, ValueError, KeyError, TypeError):
        return None


def execute(
    step: Step,
    settings: Settings,
    inputs: Folders,
    outputs: Folders,
    beam_args: Sequence[str] = (),
    workers: int | None = None,
) -> Seal:
    """Runs a step into emptied folders, and seals them. Its warnings go into the seal."""
    started, first = time.monotonic(), outputs[step.outputs[0]].rstrip("/")
    scratch, stamps = first + ".scratch", _stamps(step.paths(settings))
    progress.listener().step_started(step.name)
    for path in (seal_path(first), scratch, *outputs.values()):
        files.remove(path)
    for folder in outputs.values():
        files.make_dirs(folder)
    try:
        with collecting_warnings() as warned:
            from .runner import Runner

            module = importlib.import_module(f".{step.module}", "sparsefx.components.steps")
            read = module.run(settings, inputs, outputs, Runner(scratch, tuple(beam_args), workers))
    finally:
        with contextlib.suppress(OSError):
            files.remove(scratch)
    for path, _ in _stamps(step.paths(settings)).items() ^ stamps.items():
        raise SparsefxValueError(f"{path} changed while {step.name} read it.\n  Run again once it is whole.")
    seal: Seal = {
        "step": step.name,
        "checksums": {name: describe_folder(outputs[name]) for name in step.outputs},
        "read": read or {},
        "warnings": warned,
        "seconds": round(time.monotonic() - started, 3),
        "ended": time.time(),
    }
    files.write_json(seal_path(first), seal)
    progress.listener().step_ended(step.name, seal["seconds"], cached=False)
    return seal


def describe_folder(folder: str) -> dict[str, Any]:
    """Each file's checksum. A shard's is known from the worker that wrote it."""
    from sparsefx.components.records.shards import CONTENTS

    contents = files.read_json(path) if files.exists(path := files.join(folder, CONTENTS)) else {}
    shards = (shard for split in contents.get("splits", {}).values() for shard in split["shards"])
    known = {shard["path"]: {"bytes": shard["bytes"], "sha256": shard["sha256"]} for shard in shards}
    for path in files.walk(folder):
        if path.endswith(".partial"):  # From a worker that died while it wrote.
            files.remove(files.join(folder, path))
    return {path: known.get(path) or describe_file(files.join(folder, path)) for path in files.walk(folder)}


def _stamps(paths: list[str]) -> dict[str, Any]:
    stats = {path: os.stat(path) for path in paths if os.path.exists(path)}
    return {path: (stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()}
