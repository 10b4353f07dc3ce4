"""`Vectorizer` as a PTransform."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import scipy.sparse

from sparsefx.components.text import arrays, weighting, wordlists
from sparsefx.components.text.batches import text_batches
from sparsefx.components.text.counting import TermCounts, count_terms, project
from sparsefx.components.text.fitting import FitVocabularies, Pruning
from sparsefx.components.text.index import TermIndex
from sparsefx.components.text.options import TextOptions
from sparsefx.components.text.patterns import why_slow
from sparsefx.components.text.vocabulary import check_stop_words, given_vocabulary
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, warn

Totals = tuple[np.ndarray | None, int, int]
"""For each column the number of rows that hold it; the number of all rows; and the sum of all counts."""


class Vectorize(beam.PTransform):
    """A `PTransform` that fits a vocabulary on batches of strings, and vectorizes them as `Vectorizer` does.

    It gives two collections, `(counts, vocabulary)`. `counts` has a sorted CSR matrix for each batch.
    `vocabulary` has one element, the list of terms by column, which is empty with `hash_buckets`.

    Args:
        **text_options: The options of a `text` feature, as `sparsefx.components.Vectorizer` lists them.

    Examples:
        >>> import apache_beam as beam
        >>> from apache_beam.runners.portability.fn_api_runner import FnApiRunner
        >>> with beam.Pipeline(FnApiRunner()) as pipeline:
        ...     counts, vocabulary = pipeline | beam.Create([["fig fig kiwi", "kiwi"]]) | Vectorize(min_df=2)
        ...     _ = vocabulary | beam.Map(print)
        ['kiwi']
    """

    def __init__(self, **text_options: Any) -> None:
        super().__init__()
        options = TextOptions.parse(text_options, "Vectorize")
        if reason := why_slow(options):
            warn(f"Vectorize: {reason}, so texts take the slower exact path.", stacklevel=2)
        check_stop_words(options, "Vectorize")
        # Files are read here, since workers may not see them.
        given = given_vocabulary(options)
        self._terms = None if given is None else TermIndex.of(given)
        width = options.hash_buckets or len(given or ())
        self._idf = weighting.given_idf(options, width)
        if weighting.needs_idf(options):
            weighting.check_idf_width(width, "Vectorize")
        stop_words = tuple(wordlists.stop_words(options)) if options.analyzer == "word" else None
        self._options = options.model_copy(update={"stop_words": stop_words, "vocabulary": None})

    def expand(self, texts: beam.PCollection) -> tuple[beam.PCollection, beam.PCollection]:
        options = self._options
        fits_terms = self._terms is None and options.hash_buckets is None
        fits_idf = weighting.needs_idf(options) and self._idf is None
        if (fits_terms or fits_idf) and not (texts.is_bounded and texts.windowing.is_default()):
            raise SparsefxValueError(
                "Vectorize fits on all of its input, which must be bounded and in the global window.\n"
                "  For a stream, give `vocabulary` or `hash_buckets`, and `idf` if it is weighted."
            )
        batches = texts | "Count" >> beam.Map(_count, options)
        if fits_terms:
            # A batch of no rows gives the fit something to refuse, where the input has no batch at all.
            nothing = texts.pipeline | "NoRows" >> beam.Create([[]], reshuffle=False)
            terms = (
                (batches, nothing | "CountNoRows" >> beam.Map(_count, options))
                | beam.Flatten()
                | beam.Map(lambda counts: (0, counts))
                | "Fit" >> FitVocabularies([Pruning.of(options, "Vectorize")])
                | beam.MapTuple(lambda _, vocabulary: TermIndex.of(vocabulary.terms))
            )
        else:
            terms = texts.pipeline | "Given" >> beam.Create([self._terms], reshuffle=False)
        columns = beam.pvalue.AsSingleton(terms) if fits_terms else self._terms
        counts = batches | "Project" >> beam.Map(project, columns, options)
        statistics: Any = (self._idf, None)
        if fits_idf:
            statistics = beam.pvalue.AsSingleton(counts | "Idf" >> beam.CombineGlobally(_Statistics(options)))
        return counts | "Weigh" >> beam.Map(_weigh, statistics, options), terms | "List" >> beam.Map(_as_list)


def _count(batch: Any, options: TextOptions) -> TermCounts:
    if isinstance(batch, str | bytes):
        raise SparsefxTypeError("Vectorize takes batches of strings. Put `beam.BatchElements()` before it.")
    parts = list(text_batches(batch, "Vectorize"))
    return count_terms(parts[0] if len(parts) == 1 else pa.concat_arrays(parts), options)


def _weigh(counts: scipy.sparse.csr_array, statistics: Any, options: TextOptions) -> scipy.sparse.csr_matrix:
    return scipy.sparse.csr_matrix(weighting.Weigh(options, *statistics).batch(counts))


def _as_list(terms: Any) -> list[str]:
    return [] if terms is None else arrays.to_strings(terms.terms)


class _Statistics(beam.CombineFn):
    """The idf and the mean length of the rows of count matrices."""

    def __init__(self, options: TextOptions) -> None:
        self._options = options

    def create_accumulator(self) -> Totals:
        return None, 0, 0

    def add_input(self, totals: Totals, counts: scipy.sparse.csr_array) -> Totals:
        df = np.zeros(counts.shape[1], np.int64) if totals[0] is None else totals[0]
        np.add.at(df, counts.indices, 1)
        return df, totals[1] + counts.shape[0], totals[2] + int(counts.data.sum())

    def merge_accumulators(self, accumulators: Iterable[Totals]) -> Totals:
        df, rows, length = self.create_accumulator()
        for other, more_rows, more_length in accumulators:
            if other is not None:
                df = other.copy() if df is None else df + other
            rows, length = rows + more_rows, length + more_length
        return df, rows, length

    def extract_output(self, totals: Totals) -> tuple[np.ndarray | None, float]:
        df, rows, length = totals
        idf = None if df is None else weighting.inverse_frequencies(df, rows, self._options)
        return idf, length / max(rows, 1)
