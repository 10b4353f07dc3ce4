"""The names in an output folder, and its manifest as a record."""

import hashlib
import json
import posixpath
from typing import TypeVar

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest
from sparsefx.schemas.manifest import FORMAT_VERSION, Checksum, Manifest
from sparsefx.schemas.record import from_json

T = TypeVar("T")

MANIFEST = "manifest.json"
SCHEMA_FILES = {"raw": "schema/schema.pbtxt", "transformed": "transformed_examples/schema.pbtxt"}
EPISODE_SCHEMA = "episodes/schema.pbtxt"

PARQUET = "parquet"
"""The folder that has the final rows once more, as a Parquet file for each shard."""

PRIVATE = ".sparsefx"
"""The cache and ML Metadata. It also marks a folder as ours before its first run has ended."""

STAGED = f"{PRIVATE}/staged"
"""The whole of the next result, while it is published."""

REPLACED = f"{PRIVATE}/replaced.json"
"""The files of the result that is giving way. While the manifest is absent, it says that `STAGED` counts."""

LEASES = f"{PRIVATE}/leases"
"""On a store, the folder of leases, by which a run says that it is writing."""

_HIDDEN_MANIFEST = "_sparsefx.json"
"""The manifest of predictions. Readers of a Parquet folder pass over it, and would fail on `MANIFEST`."""

KEPT = f"{PRIVATE}/kept"
"""A link to each shard of the latest results, under its `kept_name`. On a store, a copy of each file."""


FITTED_PARTS = ("vocabulary/", "embeddings/", "assets/", "transform_graph/", "serving/", "profile/")


def fitted_files(manifest: Manifest) -> dict[str, Checksum]:
    return {name: entry for name, entry in manifest.checksums.items() if name.startswith(FITTED_PARTS)}


def fit_of(manifest: Manifest) -> str | None:
    """The identity of a folder's fit, if it has one. Where none is stated, a digest of its files."""
    if manifest.fit or manifest.config is None:
        return manifest.fit
    digests = sorted(f"{name} {entry.sha256}" for name, entry in fitted_files(manifest).items())
    return hashlib.sha256(json.dumps(digests).encode()).hexdigest()[:32]


def manifest_beside(artifact: str) -> str:
    """The manifest's path for a Schema or a Vocabulary. It lies outside, since readers take every file."""
    return f"{artifact}.sparsefx.json"


def kept_name(manifest: Manifest, shard: str) -> str:
    """A file's name under `KEPT`. No other content has it, and it still shows which shard it is."""
    return f"{shard.replace('/', '.')}.{manifest.checksums[shard].sha256}"


def manifest_name(manifest: Manifest) -> str:
    return _HIDDEN_MANIFEST if manifest.predicted else MANIFEST


def manifest_path(folder: str) -> str:
    """Where a folder has its manifest, if it has one."""
    hidden = files.join(folder, _HIDDEN_MANIFEST)
    return hidden if files.exists(hidden) else files.join(folder, MANIFEST)


def parse_manifest(data: bytes, path: str) -> Manifest:
    try:
        stored = json.loads(data)
        if (version := stored["format_version"]) <= FORMAT_VERSION:
            manifest = from_json(Manifest, stored)
            # The next run deletes what is listed, so nothing may lead out of the folder.
            if any(
                posixpath.normpath(f"/{name}") != f"/{name}" or name[:1] in "/" for name in manifest.checksums
            ):
                raise ValueError
            return manifest
    except (ValueError, KeyError, TypeError):
        raise SparsefxValueError(
            f"{path} is damaged, or not from sparsefx.\n  Copy the folder again, or run into a new one."
        ) from None
    raise SparsefxValueError(
        f"{path} has format_version {version}, and this sparsefx reads up to {FORMAT_VERSION}.\n"
        "  Upgrade sparsefx."
    )


def stage_of(manifest: Manifest, stage: str | None) -> str:
    """The stage that was asked for, or for None the latest that the folder has."""
    transformed = SCHEMA_FILES["transformed"] in manifest.checksums
    if stage is None:
        return "transformed" if transformed else "raw"
    if not isinstance(stage, str) or stage not in SCHEMA_FILES:
        raise SparsefxValueError(f"unknown stage {quote(stage)}. {suggest(stage, SCHEMA_FILES)}")
    if stage == "transformed" and not transformed:
        raise SparsefxValueError('the folder has no transformed examples.\n  Pass stage="raw".')
    if stage == "raw" and SCHEMA_FILES["raw"] not in manifest.checksums:
        raise SparsefxValueError("the folder has no raw examples.\n  Leave out `stage`.")
    return stage


def split_of(splits: dict[str, T], split: str, problem: str) -> T:
    if split not in splits:
        raise SparsefxValueError(f"{problem} {quote(split)}. {suggest(split, splits)}")
    return splits[split]
