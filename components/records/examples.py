"""Columns to serialized tf.Examples, a batch at a time and always to the same bytes.

Every header in the protobuf wire format depends only on the length of what follows it. So the lists that have
one length in all rows are slots in one template. For the others, headers are made once for each distinct
length, and Arrow joins them to the payloads, which are views of whole buffers.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, csr_matrix

from sparsefx.components.columns.entries import Entries
from sparsefx.components.io.buffers import binary, boundaries, concatenate, contents, headers, lengths
from sparsefx.schemas.list_names import sparse_list_names

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3
_CHUNK_BYTES, _CHUNK_ROWS = 1 << 20, 256
"""A chunk of this size stays in the processor's cache until it is packed. Fewer rows cost more calls."""


@dataclasses.dataclass(frozen=True)
class Lists:
    """One list of each tf.Example: row i holds `values[offsets[i]:offsets[i + 1]]`."""

    offsets: np.ndarray
    values: Any


Encodable: TypeAlias = np.ndarray | pa.Array | csr_array | csr_matrix | Entries | Lists
"""The rows of one column: an array, Arrow strings, canonical CSR or `Entries`, or a list for each row."""


def encode_examples(columns: Mapping[str, Encodable]) -> Iterator[pa.LargeBinaryArray]:
    """Serializes each row as a tf.Example, and yields them in chunks.

    Floats are stored as float32 and integers as int64, unchecked: see `values.storable`.
    """
    alike, parts = list[tuple[bytes, np.ndarray]](), list[pa.LargeBinaryArray]()
    for name, column in columns.items():
        if isinstance(column, pa.DictionaryArray):
            (lists,) = _wire_lists(name, column.dictionary).values()
            parts.append(concatenate(_entries(name, *_payloads(lists))).take(column.indices))
            continue
        for key, lists in _wire_lists(name, column).items():
            list_field, payloads = _payloads(lists)
            if (sizes := lengths(payloads)).any() and not np.ptp(sizes):
                data = contents(payloads)[0].view(f"V{sizes[0]}")
                alike.append((_entry(key.encode(), list_field, data.itemsize), data))
            else:
                parts += _entries(key, list_field, payloads)
    fixed = [np.full(len(alike[0][1]), len(_template(alike)))] if alike else []
    sizes = functools.reduce(np.add, [*fixed, *map(lengths, parts)])
    step = max(_CHUNK_BYTES * len(sizes) // max(int(sizes.sum()), 1), _CHUNK_ROWS)
    starts = range(0, len(sizes), step)
    chunks = [[part[start : start + step] for start in starts] for part in (headers(sizes, _field), *parts)]
    for chunk in zip(*chunks, *([_filled(alike, step)] if alike else []), strict=True):
        yield concatenate(list(chunk))


def _entries(key: str, list_field: int, payloads: pa.LargeBinaryArray) -> list[pa.LargeBinaryArray]:
    return [headers(lengths(payloads), functools.partial(_entry, key.encode(), list_field)), payloads]


def _template(entries: list[tuple[bytes, np.ndarray]]) -> np.ndarray:
    return np.frombuffer(
        b"".join(header + bytes(payloads.itemsize) for header, payloads in entries), np.uint8
    )


def _filled(entries: list[tuple[bytes, np.ndarray]], step: int) -> Iterator[pa.LargeBinaryArray]:
    """Headers with payloads of one length, for `step` rows at a time. Each result overwrites the last."""
    count, end, slots = len(entries[0][1]), 0, []
    rows = np.tile(_template(entries), (min(step, count), 1))
    for header, payloads in entries:
        end += len(header) + payloads.itemsize
        slots.append(rows[:, end - payloads.itemsize : end].view(payloads.dtype)[:, 0])
    for start in range(0, count, step):
        size = min(step, count - start)
        for slot, (_, payloads) in zip(slots, entries, strict=True):
            slot[:size] = payloads[start : start + size]
        yield binary(np.arange(size + 1) * end, rows)


def _wire_lists(name: str, column: Encodable) -> dict[str, Lists]:
    if isinstance(column, Lists):
        return {name: column}
    if isinstance(column, pa.Array):
        return {name: Lists(np.arange(len(column) + 1), column)}
    if isinstance(column, np.ndarray):
        size = int(np.prod(column.shape[1:]))
        return {name: Lists(np.arange(len(column) + 1) * size, column.reshape(-1))}
    if isinstance(column, Entries):
        indptr, parts = column.indptr(), [*column.axes[1:], column.values]
    else:
        indptr, parts = column.indptr, [column.indices, column.data]
    names = sparse_list_names(name, len(parts) - 1)
    return {key: Lists(indptr, part) for key, part in zip(names, parts, strict=True)}


def _payloads(lists: Lists) -> tuple[int, pa.LargeBinaryArray]:
    """The field number of the lists' type in a `Feature`, and each row's encoded values."""
    values, offsets = lists.values, lists.offsets.astype(np.int64, copy=False)
    kind = values.dtype.kind if isinstance(values, np.ndarray) else "O"
    if kind == "f":
        return _FLOAT_LIST, binary(offsets * 4, np.ascontiguousarray(values, "<f4"))
    if kind in "iub":
        starts, data = _varints(values)
        return _INT64_LIST, binary(offsets if starts is None else starts[offsets], data)
    strings = (values if isinstance(values, pa.Array) else pa.array(values.tolist())).cast(pa.large_binary())
    fields = concatenate([headers(lengths(strings), _field), strings])
    return _BYTES_LIST, binary(boundaries(fields)[offsets], fields.buffers()[2] or b"")


def _varints(values: np.ndarray) -> tuple[np.ndarray | None, Any]:
    """Where each number's varint starts, or None if each is one byte long; and the bytes of all."""
    low, high = (int(values.min()), int(values.max())) if len(values) else (0, 0)
    if low >= 0 and high < 0x80:
        return None, values.astype(np.uint8)
    if low >= 0 and high < min(len(values) // 4, 1 << 21):
        # Column indices repeat, and looking them up is quicker than spelling each.
        spelled = _spell(np.arange(high + 1)).take(values)
    else:
        spelled = _spell(values)
    return boundaries(spelled), spelled.buffers()[2]


def _spell(values: np.ndarray) -> pa.LargeBinaryArray:
    rest = values.astype(np.int64).view(np.uint64)
    bits = int(rest.max()).bit_length()
    if bits <= 32:
        rest = rest.astype(np.uint32)
    digits = np.empty((len(rest), -(-bits // 7)), np.uint8)
    used = np.ones(digits.shape, bool)
    sizes = np.ones(len(rest), np.uint8)
    for place in range(digits.shape[1] - 1):
        more = rest > 0x7F
        digits[:, place] = rest.astype(np.uint8) & 0x7F | more.view(np.uint8) << 7
        used[:, place + 1] = more
        sizes += more
        rest >>= 7
    digits[:, -1] = rest
    starts = np.zeros(len(rest) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return binary(starts, digits if starts[-1] == digits.size else np.compress(used.reshape(-1), digits))


@functools.lru_cache(maxsize=1 << 14)
def _field(length: int, number: int = 1) -> bytes:
    """The tag and the length that start a length-delimited field."""
    head = bytearray([number << 3 | 2])
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    head.append(length)
    return bytes(head)


@functools.lru_cache(maxsize=1 << 14)
def _entry(key: bytes, list_field: int, length: int) -> bytes:
    """All of a `Features.feature` map entry that stands before a payload of this length."""
    head = _field(length) if list_field != _BYTES_LIST and length else b""
    head = _field(len(head) + length, list_field) + head
    head = _field(len(key)) + key + _field(len(head) + length, 2) + head
    return _field(len(head) + length) + head
