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
from sparsefx.components.text.fitting import BUCKETS, FitVocabularies, Pruning
from sparsefx.components.text.vocabulary import TermStatistics
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import Layout

from .pieces import Piece


class _Wanted(NamedTuple):
    """One vocabulary of one feature."""

    feature: str
    scope: Scope
    pruning: Pruning
    path: str


def fit_vocabularies(
    fits: Mapping[str, VocabularyFit], pieces: list[Piece], runner: Runner
) -> dict[str, Layout]:
    wanted = [
        _Wanted(
            name,
            scope,
            Pruning.of(options, f"feature {quote(name)}", fit.may_be_empty),
            files.join(runner.scratch, "terms", f"{i}-{scope}"),
        )
        for i, (name, fit) in enumerate(fits.items())
        for scope, options in fit.vocabularies.items()
    ]
    if counted := [piece for piece in pieces if any(_counts(fit, piece.split) for fit in fits.values())]:
        progress.listener().phase_started("counting", sum(piece.rows for piece in counted))
        with runner.pipeline() as pipeline:
            jobs = [(piece.path, piece.split) for piece in counted]
            _ = (
                runner.each(pipeline, "Count", jobs, functools.partial(_count, fits))
                | beam.FlatMap(_by_vocabulary, [(one.feature, one.scope) for one in wanted])
                | FitVocabularies([one.pruning for one in wanted], min(len(jobs), BUCKETS))
                | beam.Map(_save_fitted, [one.path for one in wanted])
            )
    terms: dict[str, dict[Scope, TermStatistics]] = {name: {} for name in fits}
    for one in wanted:
        arrays = _load(one.path)
        found = TermStatistics(_terms_in(arrays), arrays["df"], arrays["tf"], int(arrays["rows"]))
        terms[one.feature][one.scope] = found
    return {name: fit.finish(terms[name]) for name, fit in fits.items()}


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


def _by_vocabulary(counted: Any, wanted: Any) -> list[Any]:
    split, found = counted
    return [(i, found[feature]) for i, (feature, scope) in enumerate(wanted) if scope in ("all", split)]


def _save_fitted(vocabulary: Any, paths: Any) -> None:
    i, found = vocabulary
    _save_terms(found.terms, paths[i], df=found.df, tf=found.tf, rows=found.rows)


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
