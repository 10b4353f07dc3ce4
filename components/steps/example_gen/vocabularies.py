"""The pass that fits vocabularies. It keeps each piece's counts, so that no text is tokenized twice."""

import functools
import io
from collections.abc import Mapping
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.columns.alignment import count_rows
from sparsefx.components.columns.staging import load_batch
from sparsefx.components.features.base import Scope, VocabularyFit
from sparsefx.components.io import files
from sparsefx.components.io.buffers import binary, boundaries
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.fitting import DistinctTerms, FitVocabulary, prunes, sorted_terms
from sparsefx.components.text.options import CountOptions
from sparsefx.components.text.vocabulary import TermStatistics, term_statistics
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import Layout

from .pieces import Piece


class _Wanted(NamedTuple):
    """One vocabulary of one feature."""

    feature: str
    scope: Scope
    options: CountOptions
    path: str
    may_be_empty: bool

    @property
    def where(self) -> str:
        return f"feature {quote(self.feature)}"


def fit_vocabularies(
    fits: Mapping[str, VocabularyFit], pieces: list[Piece], runner: Runner
) -> dict[str, Layout]:
    wanted = [
        _Wanted(name, scope, options, files.join(runner.scratch, "terms", f"{i}-{scope}"), fit.may_be_empty)
        for i, (name, fit) in enumerate(fits.items())
        for scope, options in fit.vocabularies.items()
    ]
    if counted := [piece for piece in pieces if any(_counts(fit, piece.split) for fit in fits.values())]:
        progress.listener().phase_started("counting", sum(piece.rows for piece in counted))
        with runner.pipeline() as pipeline:
            jobs = [(piece.path, piece.split) for piece in counted]
            _fit(runner.each(pipeline, "Count", jobs, functools.partial(_count, fits)), wanted)
    terms: dict[str, dict[Scope, TermStatistics]] = {name: {} for name in fits}
    for one in wanted:
        arrays = _load(one.path)
        found = TermStatistics(_terms_in(arrays), arrays["df"], arrays["tf"], int(arrays["rows"]))
        terms[one.feature][one.scope] = found
    return {name: fit.finish(terms[name]) for name, fit in fits.items()}


def _fit(counts: beam.PCollection, wanted: list[_Wanted]) -> None:
    for i, one in enumerate(wanted):
        if prunes(one.options):
            _ = (
                counts
                | f"Select{i}" >> beam.FlatMap(_select, one)
                | f"Fit{i}" >> FitVocabulary(one.options, one.where, one.may_be_empty)
                | f"Save{i}" >> beam.Map(_save_fitted, one.path)
            )
    if whole := [one for one in wanted if not prunes(one.options)]:
        _ = (
            counts
            | beam.FlatMap(_statistics, whole).with_output_types(tuple[int, Any])
            | beam.CombinePerKey(DistinctTerms())
            | beam.Map(_save_whole, whole)
        )


def _counts(fit: VocabularyFit, split: str) -> bool:
    return any(scope in ("all", split) for scope in fit.vocabularies)


def _count(fits: Mapping[str, VocabularyFit], job: tuple[str, str]) -> tuple[str, dict[str, TermCounts]]:
    path, split = job
    batch = load_batch(path)
    found = {name: fit.count(batch) for name, fit in fits.items() if _counts(fit, split)}
    for name, counts in found.items():
        matrix = counts.matrix
        small = matrix.data.astype(np.min_scalar_type(matrix.data.max(initial=0)))
        _save_terms(
            counts.terms, _counts_path(path, name), counts=small, indices=matrix.indices, indptr=matrix.indptr
        )
    progress.listener().advanced(count_rows(batch))
    return split, found


def _select(counted: Any, wanted: Any) -> list[TermCounts]:
    split, found = counted
    return [found[wanted.feature]] if wanted.scope in ("all", split) else []


def _statistics(counted: Any, wanted: Any) -> list[tuple[int, Any]]:
    selected = ((i, one, counts) for i, one in enumerate(wanted) for counts in _select(counted, one))
    return [(i, term_statistics(counts, one.options)) for i, one, counts in selected]


def _save_whole(keyed: Any, wanted: Any) -> None:
    one = wanted[keyed[0]]
    _save_fitted(sorted_terms(keyed[1], one.options, one.where, one.may_be_empty), one.path)


def _save_fitted(found: TermStatistics, path: str) -> None:
    _save_terms(found.terms, path, df=found.df, tf=found.tf, rows=found.rows)


def _counts_path(piece_path: str, name: str) -> str:
    return f"{piece_path}.counts-{name}"


def kept_counts(piece_path: str, name: str) -> TermCounts | None:
    """What this pass counted in a piece for a feature, if it did."""
    if not files.exists(path := _counts_path(piece_path, name)):
        return None
    arrays = _load(path)
    terms, entries = (
        _terms_in(arrays),
        (arrays["counts"].astype(np.int64), arrays["indices"], arrays["indptr"]),
    )
    return TermCounts(terms, scipy.sparse.csr_array(entries, shape=(len(arrays["indptr"]) - 1, len(terms))))


def _save_terms(terms: pa.Array, path: str, **more: Any) -> None:
    text = np.frombuffer(terms.buffers()[2] or b"", np.uint8)
    np.savez(file := io.BytesIO(), offsets=boundaries(terms), text=text, **more)
    files.write_bytes(path, file.getbuffer())


def _load(path: str) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(files.read_bytes(path)), allow_pickle=False))


def _terms_in(arrays: Mapping[str, np.ndarray]) -> pa.LargeStringArray:
    return binary(arrays["offsets"], arrays["text"]).view(pa.large_string())
