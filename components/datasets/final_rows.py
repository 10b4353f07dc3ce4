"""A worker's share of the final rows as chunks of NumPy arrays, checked and mixed without TensorFlow."""

import collections
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
from google.protobuf import text_format
from isal import igzip
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.columns.arrays import offsets_of, to_numpy, unnest
from sparsefx.components.io.framing import leading_records
from sparsefx.components.records.manifest import PARQUET, SCHEMA_FILES, split_of, stage_of
from sparsefx.components.records.output import Output
from sparsefx.components.records.parquet import GROUP_BYTES, GROUP_ROWS, path_beside
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.list_names import feature_of_values, sparse_list_names
from sparsefx.schemas.manifest import WEIGHT, ShardEntry

from . import reading
from .reading import FETCHED_AHEAD, OPEN_SHARDS, Reading, check_files, replaced

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class SparseRows:
    """CSR with any number of axes: row i has the entries from `indptr[i]` to `indptr[i + 1]`."""

    indptr: np.ndarray
    axes: list[np.ndarray]
    values: np.ndarray
    shape: Sequence[Any]
    """The shape of one row."""

    def __len__(self) -> int:
        return len(self.indptr) - 1

    def __getitem__(self, rows: slice) -> "SparseRows":
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return SparseRows(
            indptr - indptr[0], [a[entries] for a in self.axes], self.values[entries], self.shape
        )

    def row_numbers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), np.diff(self.indptr))

    def to_scipy(self) -> Any:
        shape = (len(self), *self.shape)
        if len(self.axes) == 1:
            return scipy.sparse.csr_matrix((self.values, *self.axes, self.indptr), shape, copy=True)
        return scipy.sparse.coo_array((self.values, (self.row_numbers(), *self.axes)), shape, copy=True)


Chunk = dict[str, np.ndarray | SparseRows]
"""Some rows, under the keys of their specs."""


def has_parquet(output: Output, shards: Sequence[ShardEntry]) -> bool:
    return all(path_beside(PARQUET, shard.path) in output.manifest.checksums for shard in shards)


class FinalRows:
    """Reads the Parquet of a split, or its tf.Examples where it has none."""

    def __init__(self, output: Output, split: str, options: Reading) -> None:
        manifest, stage = output.manifest, stage_of(output.manifest, None)
        entry = split_of(manifest.splits, split, f"{output.name} has no split")
        self.output, self.options, self.share = output, options, options.share(entry.shards[stage])
        self._schema_text = output.read((entry.schemas or SCHEMA_FILES)[stage])
        self._is_parquet, self._epochs = has_parquet(output, entry.shards[stage]), 0
        names = [path_beside(PARQUET, s.path) if self._is_parquet else s.path for s in self.share.shards]
        check_files(output, names)
        self._files = [(name, output.lasting_path(name)) for name in names]

        self.forms: dict[str, Form] = {f"features/{name}": form for name, form in manifest.features.items()}
        self.forms |= {f"labels/{name}": form for name, form in manifest.labels.items()}
        self.forms |= {"weight": Form(shape=[], dtype="float32", sparse=False)} if manifest.weight else {}
        if manifest.applied:  # One day may have come without the labels of another.
            stored = {feature_of_values(feature.name) for feature in self._schema.feature}
            self.forms = {key: form for key, form in self.forms.items() if _name(key) in stored}
        if ragged := [key for key, form in self.forms.items() if None in form.shape]:
            raise SparsefxValueError(
                f"{output.name}: {quote(_name(ragged[0]))} is ragged, which no array holds.\n"
                "  Read it with `load_dataset`."
            )

    @functools.cached_property
    def _schema(self) -> Any:
        return text_format.Parse(self._schema_text, schema_pb2.Schema())

    def epoch(self, size: int, seed: int | None = None) -> Iterator[Chunk]:
        """One epoch in chunks, all but the last of a multiple of `size` rows. Each call shuffles anew."""
        self._epochs, numbers = self._epochs + 1, range(len(self._files))
        if self.options.shuffle:
            random = np.random.default_rng(None if seed is None else [int(seed) % 2**64, self._epochs])
            jobs = zip(random.permutation(numbers), random.spawn(len(numbers)), strict=True)
            tables = _mixed(_in_turns(ahead(self._open, jobs)), self.share.rows, random)
        else:
            tables = itertools.chain.from_iterable(ahead(self._open, ((n, None) for n in numbers)))
        return (
            {key: _to_numpy(table[key], form) for key, form in self.forms.items()}
            for table in _in_multiples(tables, size)
        )

    def _open(self, job: tuple[int, np.random.Generator | None]) -> Iterator[pa.Table]:
        """A shard's groups of rows, of which the first is read at once. Most shards have no other."""
        groups = self._groups(*job)
        return itertools.chain(iter([next(groups)]), groups)

    def _groups(self, number: int, random: np.random.Generator | None) -> Iterator[pa.Table]:
        share, before = self.share, int(self.share.starts[number])
        with contextlib.ExitStack() as stack:
            file = self._checked(*self._files[number], stack)
            for table in self._stored(file) if self._is_parquet else self._parsed(file, share.shards[number]):
                rows = np.arange((share.index - before) % share.count, len(table), share.count)
                before += len(table)
                if random or share.count > 1:
                    table = table.take(random.permutation(rows) if random else rows)
                yield table

    def _checked(self, name: str, lasting: str | None, stack: contextlib.ExitStack) -> IO[bytes]:
        try:
            return stack.enter_context(self.output.opened(name, lasting))
        except FileNotFoundError as error:
            raise SparsefxValueError(
                f"{self.output.name}: {name} was deleted while a dataset read it.\n  Load the dataset again."
            ) from error
        except SparsefxValueError:
            if lasting or self.output.is_current():
                raise
            raise SparsefxValueError(replaced(self.output)) from None

    def _stored(self, file: IO[bytes]) -> Iterator[pa.Table]:
        def keyed(table: pa.Table) -> pa.Table:
            return pa.table({key: _fixed(table[_name(key)], form) for key, form in self.forms.items()})

        stored = pq.ParquetFile(file)
        return (keyed(stored.read_row_group(n, use_threads=False)) for n in range(stored.num_row_groups))

    def _parsed(self, file: IO[bytes], shard: ShardEntry) -> Iterator[pa.Table]:
        from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

        decoder, unpacked = ExamplesToRecordBatchDecoder(self._schema.SerializeToString()), igzip.open(file)
        step = max(1, min(GROUP_ROWS, GROUP_BYTES // self.share.row_bytes))
        for start in range(0, shard.rows, step):
            lists, columns = decoder.DecodeBatch(leading_records(unpacked, min(step, shard.rows - start))), {}
            for key, form in self.forms.items():
                if form.sparse:
                    names = sparse_list_names(_name(key), len(form.shape))
                    columns[key] = pa.StructArray.from_arrays([lists[name] for name in names], names)
                else:
                    columns[key] = (
                        _fixed(lists[_name(key)], form) if form.shape else lists[_name(key)].flatten()
                    )
            yield pa.table(columns)


def _name(key: str) -> str:
    return key.partition("/")[2] or WEIGHT


def _fixed(column: pa.Array | pa.ChunkedArray, form: Form) -> Any:
    """Dense rows as lists of one size, which Arrow mixes several times as fast."""
    if form.sparse or not form.shape:
        return column
    return column.cast(pa.list_(column.type.value_type, math.prod(form.shape)))  # type: ignore[arg-type]


def _to_numpy(chunks: pa.ChunkedArray, form: Form) -> np.ndarray | SparseRows:
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if not form.sparse:
        return to_numpy(column.flatten() if form.shape else column).reshape(len(column), *form.shape)
    if pa.types.is_struct(column.type):
        *axes, (indptr, values) = map(unnest, column.flatten())
        return SparseRows(indptr, [to_numpy(indices) for _, indices in axes], to_numpy(values), form.shape)
    has_id = (ids := to_numpy(column)) >= 0
    indptr, ids = (np.arange(len(ids) + 1), ids) if has_id.all() else (offsets_of(has_id), ids[has_id])
    return SparseRows(indptr, [ids], np.ones(len(ids), form.dtype), form.shape)


def ahead(work: Callable[[Any], T], jobs: Iterable[Any]) -> Iterator[T]:
    """`work` of each job, in order, while threads do the next few."""
    pool, results = concurrent.futures.ThreadPoolExecutor(FETCHED_AHEAD), collections.deque[Callable[[], T]]()
    for job in jobs:
        try:
            results.append(pool.submit(work, job).result)
        except RuntimeError:  # Once the main thread has ended, a pool takes no more work.
            results.append(functools.partial(work, job))
        if len(results) > FETCHED_AHEAD:
            yield results.popleft()()
    while results:
        yield results.popleft()()


def _in_turns(shards: Iterator[Iterator[pa.Table]]) -> Iterator[pa.Table]:
    """A group from each of the open shards in turn. The next shard takes the place of one that ends."""
    opened = collections.deque(itertools.islice(shards, OPEN_SHARDS))
    while opened:
        if (group := next(opened[0], None)) is None:
            opened.popleft()
            opened.extendleft(itertools.islice(shards, 1))
        else:
            yield group
            opened.rotate(-1)


def _mixed(groups: Iterable[pa.Table], total: int, random: np.random.Generator) -> Iterator[pa.Table]:
    """Mixes shuffled groups of `total` rows in all, in windows that are all of about the same size."""
    window, rows, size = [], 0, 0
    for group in filter(len, groups):
        window.append(group)
        rows, size = rows + len(group), size + group.get_total_buffer_size()
        windows = math.ceil(max(total / reading.SHUFFLE_ROWS, total * size / rows / reading.SHUFFLE_BYTES))
        if rows * windows < total:
            continue
        # Each row draws its chunk, and each chunk is shuffled. That makes all orders equally likely, and
        # needs no second copy of the window.
        count = math.ceil(size / GROUP_BYTES) or 1
        cuts = [offsets_of(random.multinomial(len(part), [1 / count] * count)) for part in window]
        for number in range(count):
            chunk = pa.concat_tables(
                part[cut[number] : cut[number + 1]] for part, cut in zip(window, cuts, strict=True)
            )
            yield chunk.take(random.permutation(len(chunk)))
        window, total, rows, size, chunk = [], total - rows, 0, 0, None


def _in_multiples(tables: Iterable[pa.Table], size: int) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    for table in tables:
        held.append(table)
        if whole := sum(map(len, held)) // size * size:
            joined = pa.concat_tables(held)
            held = [joined[whole:]] if whole < len(joined) else []
            yield joined[:whole]
    if any(map(len, held)):
        yield pa.concat_tables(held)
