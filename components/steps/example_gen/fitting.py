"""The passes that fit vocabularies, medians and quantiles. All features share each pass.

The first counts terms and ranks values, and keeps each piece's counts, so that no text is tokenized twice.
Another follows only for ranks that the last has not narrowed down to one value.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.columns.alignment import count_rows
from sparsefx.components.columns.arrays import nest
from sparsefx.components.columns.staging import read_arrow, write_arrow
from sparsefx.components.features import statistics
from sparsefx.components.features.base import SharedFit, VocabularyFit
from sparsefx.components.features.context import Context, Rows
from sparsefx.components.features.order import Cells, OrderFit, Search, Windows
from sparsefx.components.features.statistics import ByFeature, load_statistics, save_statistics
from sparsefx.components.io import files
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.fitting import BUCKETS, FitVocabularies, Pruning
from sparsefx.components.text.vocabulary import TermStatistics, merge
from sparsefx.schemas.layouts import Layout

from .pieces import Piece


class AddStatistics(beam.CombineFn):
    def create_accumulator(self) -> list[ByFeature]:
        return []

    def add_input(self, sums: list[ByFeature], more: ByFeature) -> list[ByFeature]:
        return statistics.with_added(sums, more) if more else sums

    def merge_accumulators(self, accumulators: Iterable[list[ByFeature]]) -> list[ByFeature]:
        return functools.reduce(statistics.with_added, itertools.chain.from_iterable(accumulators), [])

    def extract_output(self, sums: list[ByFeature]) -> ByFeature:
        return statistics.total_of(sums)


def finish_layouts(
    fits: Mapping[str, Any], contexts: Mapping[str, Context], pieces: list[Piece], runner: Runner
) -> dict[str, Layout]:
    """From what each feature's `fit` gave to its layout, after the passes that some asked for."""
    counted = {name: fit for name, fit in fits.items() if isinstance(fit, VocabularyFit) and fit.vocabularies}
    shared = {name: fit for name, fit in fits.items() if isinstance(fit, SharedFit)}
    counted |= {
        name: dataclasses.replace(counted[fit.owner], count=fit.count, may_be_empty=True)
        for name, fit in shared.items()
        if fit.owner in counted
    }
    searches = {name: Search(fit) for name, fit in fits.items() if isinstance(fit, OrderFit)}
    while (ranked := {name: (s.fit, s.windows) for name, s in searches.items() if not s.found}) or counted:
        for name, cells in _Pass(contexts, counted, ranked, runner.scratch).run(pieces, runner).items():
            searches[name].narrow(cells)
        counted = {}

    def finish(name: str, fit: Any) -> Layout:
        if isinstance(fit, VocabularyFit):
            names = [name, *(other for other in shared if shared[other].owner == name)]
            return fit.finish(
                {scope: _fitted_terms(runner.scratch, names, scope) for scope in fit.vocabularies}
            )
        return fit.finish(searches[name].found) if name in searches else fit

    layouts = {name: finish(name, fit) for name, fit in fits.items()}
    return layouts | {
        name: fit.finish(layouts[fit.owner], contexts[fit.owner]) for name, fit in shared.items()
    }


@dataclasses.dataclass(frozen=True)
class _Pass:
    contexts: Mapping[str, Context]
    counted: Mapping[str, VocabularyFit]
    ranked: Mapping[str, tuple[OrderFit, Windows]]
    scratch: str

    def run(self, pieces: list[Piece], runner: Runner) -> dict[str, Cells]:
        """Saves the vocabularies' terms, and returns the cells of the ranked features."""
        pieces = [piece for piece in pieces if piece.split == "train" or self._counted_in(piece.split)]
        phase, path = "counting" if self.counted else "ranking", files.join(self.scratch, "ranks")
        progress.listener().phase_started(phase, sum(piece.rows for piece in pieces))
        wanted = [(name, scope) for name, fit in self.counted.items() for scope in fit.vocabularies]
        prunings = [
            Pruning.of(options, self.contexts[name].where, fit.may_be_empty)
            for name, fit in self.counted.items()
            for options in fit.vocabularies.values()
        ]
        with runner.pipeline() as pipeline:
            measured = runner.each(pipeline, "Fit", pieces, self._measure)
            if wanted:
                counts = measured | beam.FlatMap(_by_vocabulary, wanted)
                fitted = counts | FitVocabularies(prunings, min(len(pieces), BUCKETS))
                _ = fitted | beam.Map(_save_fitted, [_terms_path(self.scratch, *key) for key in wanted])
            if self.ranked:
                cells = measured | beam.MapTuple(lambda split, counts, cells: cells)
                totals = cells | beam.CombineGlobally(AddStatistics())
                _ = totals | beam.Map(lambda measured: save_statistics(path, measured))
        return load_statistics(path, dict.fromkeys(self.ranked, Cells)) if self.ranked else {}

    def _counted_in(self, split: str) -> list[str]:
        return [name for name, fit in self.counted.items() if {"all", split} & fit.vocabularies.keys()]

    def _measure(self, piece: Piece) -> tuple[str, dict[str, TermCounts], ByFeature]:
        if not count_rows(batch := piece.load()):
            return piece.split, {}, {}
        rows = {name: Rows(batch, context) for name, context in self.contexts.items()}
        counts = {name: self.counted[name].count(rows[name]) for name in self._counted_in(piece.split)}
        for name, counted in counts.items():
            data, places = (
                counted.matrix.data,
                {"indices": counted.matrix.indices, "indptr": counted.matrix.indptr},
            )
            small = data.astype(np.min_scalar_type(data.max(initial=0)))
            _save_terms(counted.terms, _counts_path(piece, name), counts=small, **places)
        ranked = self.ranked if piece.split == "train" else {}
        cells: ByFeature = {
            name: windows.count(fit.values(rows[name])) for name, (fit, windows) in ranked.items()
        }
        progress.listener().advanced(piece.rows)
        return piece.split, counts, cells


def _by_vocabulary(measured: Any, wanted: Any) -> list[Any]:
    split, counts, _ = measured
    return [(i, counts[name]) for i, (name, scope) in enumerate(wanted) if counts and scope in ("all", split)]


def _terms_path(scratch: str, name: str, scope: str) -> str:
    return files.join(scratch, "terms", scope, name)


def _save_fitted(vocabulary: Any, paths: Any) -> None:
    i, fitted = vocabulary
    _save_terms(fitted.terms, paths[i], df=fitted.df, tf=fitted.tf, rows=[fitted.rows])


def _fitted_terms(scratch: str, names: list[str], scope: str) -> TermStatistics:
    """The terms of features that share a vocabulary. A row counts once for each that has the term."""
    loaded = (_load_terms(_terms_path(scratch, name, scope)) for name in names)
    parts = [
        TermStatistics(terms, arrays["df"], arrays["tf"], int(arrays["rows"][0])) for terms, arrays in loaded
    ]
    return dataclasses.replace(merge(parts)[0], rows=parts[0].rows)


def _counts_path(piece: Piece, name: str) -> str:
    return f"{piece.path}-{piece.split}.counts-{name}"


def kept_counts(piece: Piece, name: str) -> TermCounts | None:
    """What the first pass counted in a piece for a feature, if it did."""
    if not files.exists(path := _counts_path(piece, name)):
        return None
    terms, arrays = _load_terms(path)
    entries = arrays["counts"].astype(np.int64), arrays["indices"], arrays["indptr"]
    return TermCounts(terms, scipy.sparse.csr_array(entries, shape=(len(arrays["indptr"]) - 1, len(terms))))


def _save_terms(terms: pa.Array, path: str, **more: Any) -> None:
    """Saves terms and other arrays of any lengths, as one Arrow row of lists."""
    arrays = {"terms": terms} | {name: pa.array(values) for name, values in more.items()}
    write_arrow(path, pa.record_batch({name: nest(np.array([0, len(x)]), x) for name, x in arrays.items()}))


def _load_terms(path: str) -> tuple[pa.LargeStringArray, dict[str, np.ndarray]]:
    row = read_arrow(path)
    return row["terms"].values, {name: row[name].values.to_numpy().copy() for name in row.schema.names[1:]}
