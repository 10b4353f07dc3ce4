"""Shards: gzipped TFRecord files, written whole and without TensorFlow, and the folders that hold them."""

import dataclasses
import hashlib
from collections.abc import Iterable
from typing import TypeVar

import pyarrow as pa
from isal import isal_zlib

from sparsefx.components.io import files
from sparsefx.components.io.framing import first_records, frame, leading_records
from sparsefx.components.io.streams import open_unpacked
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import Checksum, Giveaway, ShardEntry
from sparsefx.schemas.record import record

CONTENTS = "contents.json"
SCHEMA = "schema.pbtxt"

C = TypeVar("C", bound="Contents")


@record
class Shard(Checksum, ShardEntry):
    """One shard's file. Its `path` starts at the folder that holds the splits."""

    beside: dict[str, Checksum] | None = None
    """The checksums of the files that are published with it, so that nobody has to read them back."""

    @property
    def checksum(self) -> Checksum:
        return Checksum(bytes=self.bytes, sha256=self.sha256)

    def entry(self, folder: str) -> ShardEntry:
        """The shard as the manifest lists it, once the splits are in `folder` of the output."""
        return ShardEntry(path=f"{folder}/{self.path}", rows=self.rows, unpacked_bytes=self.unpacked_bytes)


@record
class Split:
    rows: int
    shards: list[Shard]
    rows_also_in_train: int = 0
    giveaways: tuple[Giveaway, ...] = ()

    def entries(self, folder: str) -> list[ShardEntry]:
        return [shard.entry(folder) for shard in self.shards]


@record
class Contents:
    """What a step's folder of shards says of itself. A step adds what later ones need to know."""

    splits: dict[str, Split] = dataclasses.field(default_factory=dict)


def read_contents(folder: str, kind: type[C], maker: str) -> C:
    try:
        return files.read_record(files.join(folder, CONTENTS), kind)
    except (FileNotFoundError, ValueError):
        raise SparsefxValueError(
            f"{folder} does not hold {maker}'s examples.\n  Pass those that it gives."
        ) from None


def shard_path(split: str, index: int) -> str:
    return f"Split-{split}/part-{index:07d}.gz"


def write_shard(folder: str, path: str, chunks: Iterable[pa.LargeBinaryArray]) -> Shard:
    packer, packed, rows, size = isal_zlib.compressobj(1, wbits=31), list[bytes](), 0, 0
    for records in chunks:
        packed.append(packer.compress(data := frame(records)))
        rows, size = rows + len(records), size + len(data)
    files.write_bytes(files.join(folder, path), whole := b"".join([*packed, packer.flush()]))
    checksum = hashlib.sha256(whole).hexdigest()
    return Shard(path=path, rows=rows, unpacked_bytes=size, bytes=len(whole), sha256=checksum)


def read_shard(folder: str, shard: Shard, rows: int | None = None) -> list[bytes]:
    """A shard's records, or the first `rows` of them. It is several times as fast as tf.data."""
    if rows is not None:
        with open_unpacked(files.join(folder, shard.path)) as file:
            return leading_records(file, min(rows, shard.rows))
    return records_in(files.read_bytes(files.join(folder, shard.path)), shard)


def records_in(packed: bytes, shard: ShardEntry) -> list[bytes]:
    return first_records(isal_zlib.decompress(packed, 31, shard.unpacked_bytes), shard.rows)


def list_splits(shards: Iterable[tuple[str, Shard]]) -> dict[str, Split]:
    """Groups shards, each given with the name of its split, into splits. Their order stays."""
    by_split: dict[str, list[Shard]] = {}
    for split, shard in shards:
        by_split.setdefault(split, []).append(shard)
    return {
        split: Split(rows=sum(s.rows for s in of_split), shards=of_split)
        for split, of_split in by_split.items()
    }


def sidecar_path(folder: str, kind: str, shard_path: str) -> str:
    """Where a step keeps what belongs to one shard. Stock components read all that is in a split's folder."""
    return files.join(folder, kind, shard_path.removesuffix(".gz"))
