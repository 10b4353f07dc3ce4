"""TFRecord framing, without TensorFlow: a record's length, that length's CRC, the record, and its CRC."""

import functools
import struct
from collections.abc import Iterator
from typing import IO, Any

import google_crc32c
import numpy as np
import pyarrow as pa

from sparsefx.components import limits
from sparsefx.schemas.errors import SparsefxValueError

from .buffers import binary, boundaries, concatenate, headers, lengths
from .streams import refuse_long

_LENGTH, _CRC = struct.Struct("<Q"), struct.Struct("<I")
_HEADER_BYTES = _LENGTH.size + _CRC.size


def frame(records: pa.LargeBinaryArray) -> memoryview:
    """The bytes of a TFRecord file that holds these records."""
    checksums = np.fromiter(
        map(google_crc32c.value, records.to_numpy(zero_copy_only=False)), np.uint32, len(records)
    )
    footers = binary(np.arange(len(records) + 1) * _CRC.size, _masked(checksums).astype("<u4"))
    framed = concatenate([headers(lengths(records), _header), records, footers])
    return memoryview(framed.buffers()[2])[: boundaries(framed)[-1]]


def first_records(data: bytes, count: int) -> list[bytes]:
    """The first records of content that is known to be whole. No CRC is checked."""
    records, start, length_at = [], _HEADER_BYTES, _LENGTH.unpack_from
    for _ in range(count):
        end = start + length_at(data, start - _HEADER_BYTES)[0]
        records.append(data[start:end])
        start = end + _CRC.size + _HEADER_BYTES
    return records


def leading_records(file: IO[bytes], count: int) -> list[bytes]:
    """The first records of an open file that is known to be whole. The rest is not read."""
    sizes = (_LENGTH.unpack_from(file.read(_HEADER_BYTES))[0] for _ in range(count))
    return [file.read(size + _CRC.size)[:size] for size in sizes]


def checked_records(file: IO[bytes], path: str) -> Iterator[bytes]:
    """The records of a user's file, each checked against its CRCs."""
    count = 0
    while head := file.read(_HEADER_BYTES):
        count += 1
        length = _LENGTH.unpack_from(head)[0] if starts_with_record(head) else None
        if length is not None and length > limits.CELL_BYTES:
            refuse_long(f"{path}, record {count}", "the record")
        record = file.read(length or 0)
        if length is None or file.read(_CRC.size) != _checksum(record):
            raise SparsefxValueError(
                f"{path}, record {count}: the record is damaged or cut short.\n"
                "  Copy or write the file again."
            )
        yield record


def starts_with_record(head: bytes) -> bool:
    return head[_LENGTH.size : _HEADER_BYTES] == _checksum(head[: _LENGTH.size])


@functools.lru_cache(maxsize=1 << 14)
def _header(length: int) -> bytes:
    size = _LENGTH.pack(length)
    return size + _checksum(size)


def _checksum(data: bytes) -> bytes:
    return _CRC.pack(_masked(google_crc32c.value(data)))


def _masked(crc: Any) -> Any:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
