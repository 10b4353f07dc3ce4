"""The pass that fits vocabularies. It keeps each piece's counts, so that no text is tokenized twice."""

import functools
import io
from collections.abc import Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.columns.staging import load_batch
from sparsefx.components.features import Fitted
from sparsefx.components.io import files
from sparsefx.components.io.buffers import binary, boundaries
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.fitting import DistinctTerms, FitVocabulary, prunes, sorted_terms
from sparsefx.components.text.options import CountOptions
from sparsefx.components.text.vocabulary import term_statistics

from .pieces import Piece


class _Wanted(NamedTuple):
    """One vocabulary of one feature."""

    name: str
    scope: str
    options: CountOptions
    where: str
    path: str


def fit_vocabularies(
    pieces: list[Piece], fields: Sequence[Fitted], runner: Runner
) -> dict[str, dict[str, pa.Array]]:
    """For each feature, the sorted terms of each vocabulary that it asks for."""
    wanted = [
        _Wanted(field.name, scope, options, field.where, files.join(runner.scratch, "terms", f"{i}-{scope}"))
        for i, field in enumerate(fields)
        for scope, options in field.feature.vocabularies().items()
    ]
    counted = [piece for piece in pieces if any(_counted(field, piece["split"]) for field in fields)]
    if counted:
        progress.listener().phase_started("counting", sum(piece["rows"] for piece in counted))
        with runner.pipeline() as pipeline:
            jobs = [(piece["path"], piece["split"]) for piece in counted]
            _fit(runner.each(pipeline, "Count", jobs, functools.partial(_count, fields)), wanted)
    found: dict[str, dict[str, pa.Array]] = {field.name: {} for field in fields}
    for one in wanted:
        found[one.name][one.scope] = _read_terms(_open(one.path))
    return found


def _fit(counts: beam.PCollection, wanted: list[_Wanted]) -> None:
    for i, one in enumerate(wanted):
        if prunes(one.options):
            _ = (
                counts
                | f"Select{i}" >> beam.FlatMap(_select, one)
                | f"Fit{i}" >> FitVocabulary(one.options, one.where)
                | f"Save{i}" >> beam.Map(_save_terms, one.path)
            )
    if whole := [one for one in wanted if not prunes(one.options)]:
        _ = (
            counts
            | beam.FlatMap(_statistics, whole).with_output_types(tuple[int, Any])
            | beam.CombinePerKey(DistinctTerms())
            | beam.Map(_save_whole, whole)
        )


def _counted(field: Fitted, split: str) -> bool:
    return any(scope in ("all", split) for scope in field.feature.vocabularies())


def _count(fields: Sequence[Fitted], job: tuple[str, str]) -> tuple[str, dict[str, TermCounts]]:
    path, split = job
    batch, found = load_batch(path), {}
    for i, field in enumerate(fields):
        if _counted(field, split):
            counts = found[field.name] = field.feature.count(batch, field)
            matrix = counts.matrix
            small = matrix.data.astype(np.min_scalar_type(matrix.data.max(initial=0)))
            _save_terms(counts.terms, f"{path}.counts{i}", (small, matrix.indices, matrix.indptr))
    progress.listener().advanced(len(next(iter(batch.values()))))
    return split, found


def _select(counted: Any, wanted: Any) -> list[TermCounts]:
    split, found = counted
    return [found[wanted.name]] if wanted.scope in ("all", split) else []


def _statistics(counted: Any, wanted: Any) -> list[tuple[int, Any]]:
    selected = ((i, one, counts) for i, one in enumerate(wanted) for counts in _select(counted, one))
    return [(i, term_statistics(counts, one.options)) for i, one, counts in selected]


def _save_whole(keyed: Any, wanted: Any) -> None:
    one = wanted[keyed[0]]
    _save_terms(sorted_terms(keyed[1], one.options, one.where), one.path)


def kept_counts(piece_path: str, position: int) -> TermCounts | None:
    """What this pass counted in a piece for the feature at `position`, if it did."""
    if not files.exists(path := f"{piece_path}.counts{position}"):
        return None
    file = _open(path)
    terms = _read_terms(file)
    counts, indices, indptr = (np.load(file) for _ in range(3))
    shape = len(indptr) - 1, len(terms)
    return TermCounts(terms, scipy.sparse.csr_array((counts.astype(np.int64), indices, indptr), shape=shape))


def _save_terms(terms: pa.Array, path: str, more: Any = ()) -> None:
    file = io.BytesIO()
    for array in (boundaries(terms), np.frombuffer(terms.buffers()[2] or b"", np.uint8), *more):
        np.save(file, array, allow_pickle=False)
    files.write_bytes(path, file.getbuffer())


def _open(path: str) -> io.BytesIO:
    return io.BytesIO(files.read_bytes(path))


def _read_terms(file: Any) -> pa.LargeStringArray:
    return binary(np.load(file), np.load(file)).view(pa.large_string())
