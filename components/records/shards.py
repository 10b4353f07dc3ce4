"""Shards: gzipped TFRecord files, written whole and without TensorFlow."""

import hashlib
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
from isal import isal_zlib
from typing_extensions import TypedDict

from sparsefx.components.io import files
from sparsefx.components.io.framing import first_records, frame

CONTENTS = "contents.json"
"""In a step's folder of shards: its `splits`, and what else later steps need to know."""


class Shard(TypedDict):
    """A shard's entry in the manifest. `path` starts at the folder that holds the splits."""

    path: str
    rows: int
    unpacked_bytes: int
    bytes: int
    sha256: str


def shard_path(split: str, index: int) -> str:
    return f"Split-{split}/part-{index:07d}.gz"


def write_shard(folder: str, path: str, records: pa.LargeBinaryArray) -> Shard:
    data = frame(records)
    packed = isal_zlib.compress(data, 1, wbits=31)
    files.write_bytes(files.join(folder, path), packed)
    checksum = hashlib.sha256(packed).hexdigest()
    return Shard(path=path, rows=len(records), unpacked_bytes=len(data), bytes=len(packed), sha256=checksum)


def list_splits(shards: Iterable[tuple[str, Shard]]) -> dict[str, dict[str, Any]]:
    """The `splits` of a folder's contents, from each shard with its split, in order."""
    splits: dict[str, dict[str, Any]] = {}
    for split, shard in shards:
        entry = splits.setdefault(split, {"rows": 0, "shards": []})
        entry["rows"] += shard["rows"]
        entry["shards"].append(shard)
    return splits


def sidecar_path(folder: str, kind: str, shard_path: str) -> str:
    """Where a step keeps what belongs to one shard. Stock components read all that is in a split's folder."""
    return files.join(folder, kind, shard_path.removesuffix(".gz"))


def read_shard(folder: str, shard: Shard) -> list[bytes]:
    """The first `rows` records of a shard. gzip checks them. tf.data takes several times as long."""
    data = isal_zlib.decompress(
        files.read_bytes(files.join(folder, shard["path"])), 31, shard["unpacked_bytes"]
    )
    return first_records(data, shard["rows"])
