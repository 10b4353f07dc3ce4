"""The pass that fits vocabularies. It keeps each piece's counts, so that no text is tokenized twice."""

import functools
import io
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.features import Fitted
from sparsefx.components.records.examples import binary, boundaries
from sparsefx.components.sources.staging import load_batch
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.fitting import FitVocabulary
from sparsefx.schemas import files

from . import progress
from .pieces import Piece
from .runner import Runner


def fit_vocabularies(
    pieces: list[Piece], fields: Sequence[Fitted], runner: Runner
) -> list[dict[str, pa.Array]]:
    """For each feature, the sorted terms of each vocabulary that it asks for."""
    paths = [
        {
            scope: files.join(runner.scratch, "vocabularies", f"{i}-{scope}")
            for scope in field.feature.vocabularies()
        }
        for i, field in enumerate(fields)
    ]
    jobs = [(p["path"], p["split"]) for p in pieces if any(_counted(field, p["split"]) for field in fields)]
    if jobs:
        wanted = {path for path, _ in jobs}
        progress.listener.phase_started("counting", sum(p["rows"] for p in pieces if p["path"] in wanted))
        with runner.pipeline() as pipeline:
            counts = runner.each(pipeline, "Count", jobs, functools.partial(_count, fields))
            for i, field in enumerate(fields):
                for scope, options in field.feature.vocabularies().items():
                    _ = (
                        counts
                        | f"Select{i}{scope}" >> beam.FlatMap(_select, field.name, scope)
                        | f"Fit{i}{scope}" >> FitVocabulary(options, field.where)
                        | f"Save{i}{scope}" >> beam.Map(_save_terms, paths[i][scope])
                    )
    return [{scope: _read_terms(_open(path)) for scope, path in scopes.items()} for scopes in paths]


def _counted(field: Fitted, split: str) -> bool:
    return bool({"all", split if split == "train" else "all"} & field.feature.vocabularies().keys())


def _count(fields: Sequence[Fitted], job: tuple[str, str]) -> tuple[str, dict[str, TermCounts]]:
    path, split = job
    batch, found = load_batch(path), {}
    for i, field in enumerate(fields):
        if _counted(field, split):
            counts = found[field.name] = field.feature.count(batch, field)
            matrix = counts.matrix
            small = matrix.data.astype(np.min_scalar_type(matrix.data.max(initial=0)))
            _save_terms(counts.terms, f"{path}.counts{i}", (small, matrix.indices, matrix.indptr))
    progress.listener.advanced(len(next(iter(batch.values()))))
    return split, found


def _select(counted: tuple[str, dict[str, TermCounts]], name: str, scope: str) -> list[TermCounts]:
    split, found = counted
    return [found[name]] if scope in ("all", split) else []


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
