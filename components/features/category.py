"""The `category` kind: a value, or a list of values, out of a set that `train` decides."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from sparsefx.components.columns.categories import (
    WHOLE_NUMBER,
    are_lists,
    as_lists,
    flattened,
    is_listed,
    spell,
)
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.text.counting import TermCounts, move_columns
from sparsefx.components.text.options import CountOptions
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import CategoryLayout, Form, Spelling
from sparsefx.schemas.profiles import CategoryProfile, ValuesProfile
from sparsefx.schemas.record import Json, record

from .base import Feature, Fitted, Scan, Scope, Serving, Tensor, Tensors, Transform, VocabularyFit
from .context import Context
from .recognition import DISTINCT, FEW_ROWS, ColumnSummary, Proposal
from .scaling import ABSENT
from .spellings import Spellings, one_spelling_each
from .statistics import Frequencies, Statistics

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
"""Only integers that are spelled the one way, so that `007` and `7` stay apart."""


@record
class CategoryScan(Scan):
    listed: bool
    integers: bool
    filled: bool
    lists: "CategoryScan | None" = None
    """Of text whose cells are all lists, its scan as those."""

    @classmethod
    def of(cls, column: Column) -> "CategoryScan":
        values = spell(flattened(column)[0]).drop_null().unique()
        integers = pc.all(pc.match_substring_regex(values, _INTEGER), min_count=0).as_py()
        return cls(listed=is_listed(column), integers=integers, filled=len(values) > 0)


class Category(Feature):
    """An id for each value, or a multi-hot row for a list of values."""

    kind: Literal["category"] = "category"

    scan_type: ClassVar = CategoryScan
    groups_rows: ClassVar = True
    scopes: ClassVar[tuple[Scope, ...]] = ("train",)

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        if column.is_word_lists:
            return Proposal("Lists of values, which become a multi-hot row.", {"kind": "category"})
        if not (why := column.why_codes()) and not column.is_words:
            return None
        if column.filled >= FEW_ROWS and column.distinct_share > 0.9:
            return column.as_id()
        count = len(column.counts)
        values = f"Over {DISTINCT:,} values" if count > DISTINCT else f"{count:,} value{'s' * (count != 1)}"
        doubt = f" {why} For amounts, use `kind: dense`." if why else ""
        return Proposal(f"{values}, each of which gets an id.{doubt}", {"kind": "category"})

    def scan(self, batch: Batch, context: Context) -> CategoryScan:
        column = batch[self.column]
        lists = CategoryScan.of(as_lists(column)) if are_lists(column) else None
        return dataclasses.replace(CategoryScan.of(column), lists=lists)

    def infer(self, scans: Sequence[CategoryScan], context: Context) -> VocabularyFit:
        # One cell that is no list, in any file, keeps the column plain.
        if all(scan.lists or scan.listed or not scan.filled for scan in scans):
            scans = [scan.lists or scan for scan in scans]
        if not any(scan.filled for scan in scans):
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} is empty in every row.\n  Leave it out."
            )
        spelling = Spelling(listed=any(s.listed for s in scans), integers=all(s.integers for s in scans))
        return VocabularyFit(
            lambda batch: self.count(batch, spelling, context),
            dict.fromkeys(self.scopes, CountOptions()),
            lambda fitted: self.number_values(fitted, spelling, context),
        )

    def count(self, batch: Batch, spelling: Spelling, context: Context) -> TermCounts:
        column = as_lists(batch[self.column]) if spelling.listed else batch[self.column]
        if is_listed(column) and not spelling.listed:
            column.fail(
                0, f"holds lists, and {context.where} was fitted on single values.", "Give one a row."
            )
        items, rows = flattened(column)
        coded = spell(items, spelling.integers).dictionary_encode()
        ids = coded.indices.fill_null(-1).to_numpy()
        entries = np.ones((ids >= 0).sum(), np.int64), (rows[ids >= 0], ids[ids >= 0])
        matrix = scipy.sparse.csr_array(entries, shape=(len(column), len(coded.dictionary)))
        return TermCounts(coded.dictionary, matrix)

    def number_values(
        self, fitted: Mapping[Scope, pa.Array], spelling: Spelling, context: Context
    ) -> CategoryLayout:
        values = one_spelling_each(in_order(fitted["train"].to_pylist(), spelling), context.where)
        context.write_vocabulary(values)
        return CategoryLayout(
            **vars(spelling),
            shape=[len(values) + 1] if spelling.listed else [],
            dtype="float32" if spelling.listed else "int64" if spelling.integers else "string",
            sparse=spelling.listed,
            values=len(values),
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedCategory]":
        return FittedCategory


@dataclasses.dataclass(frozen=True)
class CategoryStatistics(Statistics):
    frequencies: Frequencies
    """By id. The one after the last stands for all other values."""
    empty: int


class FittedCategory(Fitted[Category, CategoryLayout, CategoryStatistics]):
    layout_type, statistics_type, profile_type = CategoryLayout, CategoryStatistics, CategoryProfile

    def encode(self, batch: Batch, counts: TermCounts | None) -> tuple[Any, CategoryStatistics]:
        counts, size = counts or self.feature.count(batch, self.layout, self.context), self.layout.values
        vocabulary = self.context.vocabulary
        ids = pc.index_in(counts.terms, vocabulary).fill_null(-1).to_numpy()
        if (ids < 0).any():
            ids = np.where(ids < 0, self._spellings.find(counts.terms), ids)
            fitted = vocabulary.take(pa.array(ids, mask=ids < 0))
            counts = TermCounts(pc.coalesce(fitted, counts.terms), counts.matrix)
            ids = np.where(ids < 0, size, ids)
        hot = move_columns(counts.matrix, ids, size + 1, binary=True).astype(np.float32)
        statistics = CategoryStatistics(Frequencies.of(hot.indices), (np.diff(hot.indptr) == 0).sum())
        return self.stored(counts, hot), statistics

    @property
    def _spellings(self) -> Spellings:
        return self.context.once("spellings", lambda: Spellings.of(self.context.vocabulary))

    def stored(self, counts: TermCounts, hot: Any) -> Any:
        """Lists as their multi-hot rows, and single values as the vocabulary spells them."""
        if self.layout.listed:
            return hot
        rows = np.full(counts.matrix.shape[0], len(counts.terms))
        rows[np.diff(counts.matrix.indptr) > 0] = counts.matrix.indices
        if not self.layout.integers:
            return pa.array([*counts.terms.to_pylist(), ""], pa.large_string()).take(rows)
        numbers = pc.if_else(pc.match_substring_regex(counts.terms, _INTEGER), counts.terms, None)
        return np.append(numbers.cast(pa.int64()).fill_null(ABSENT).to_numpy(), ABSENT)[rows]

    def profile(
        self, found: CategoryStatistics, reference: CategoryStatistics, is_train: bool
    ) -> CategoryProfile:
        # New data is its own reference, and can hold the id after the last.
        known = reference.frequencies.below(self.layout.values)
        values = profile_values(
            found.frequencies, known, lambda ids: self.context.vocabulary.take(ids).to_pylist()
        )
        self.warn_of_unseen(found, values.unseen)
        return CategoryProfile(**vars(values), empty_rows=int(found.empty))

    def warn_of_unseen(self, found: CategoryStatistics, unseen: int) -> None:
        if 2 * unseen > found.frequencies.rows.sum():
            warn(
                f"{self.context.where}: most values of a split are not in `train`, which has for example "
                f"{quote(self.context.vocabulary[0].as_py())}. They all get one id. "
                "Check how they are spelled."
            )

    def transform(self) -> Transform[CategoryStatistics]:
        def apply(raw: Tensor, constants: Tensors) -> Tensor:
            import tensorflow as tf

            return self._ids_in_graph(tf.strings.as_string(raw) if self.layout.integers else raw)

        return Transform() if self.layout.listed else Transform(apply)

    def serving(self) -> Serving:
        column = self.feature.column
        if not self.layout.listed:
            return dataclasses.replace(super().serving(), optional=True)
        padded = Form(shape=[None], dtype="string", sparse=False)
        return Serving(
            {column: padded}, lambda inputs: self._multi_hot_in_graph(inputs[column]), optional=True
        )

    def _multi_hot_in_graph(self, given: Tensor) -> Tensor:
        import tensorflow as tf

        at, width = tf.where(tf.not_equal(given, "")), self.layout.width
        cells = tf.sort(tf.unique(at[:, 0] * width + self._ids_in_graph(tf.gather_nd(given, at)))[0])
        shape = [tf.shape(given, tf.int64)[0], width]
        return tf.SparseTensor(
            tf.stack([cells // width, cells % width], 1), tf.ones_like(cells, tf.float32), shape
        )

    def _ids_in_graph(self, strings: Tensor) -> Tensor:
        import tensorflow as tf

        from sparsefx.components.text.graph import lookup

        spelled = self.layout.listed or not self.layout.integers
        if spelled and self.layout.integers:
            strings = tf.strings.regex_replace(strings, *WHOLE_NUMBER)
        ids = lookup(strings, self.context.vocabulary.to_pylist())
        if spelled and len(self._spellings.ids):
            ids = tf.where(ids < 0, self._spellings.find_in_graph(strings), ids)
        return tf.ensure_shape(tf.where(ids < 0, tf.constant(self.layout.values, tf.int64), ids), [None])


def profile_values(
    found: Frequencies, reference: Frequencies, spell: Callable[[np.ndarray], list[str]]
) -> ValuesProfile:
    top = reference.commonest(200)
    return ValuesProfile(
        values=list(zip(spell(top), found.rows_of(top).tolist(), strict=True)),
        distinct=len(found.columns),
        unseen=int(found.rows[~np.isin(found.columns, reference.columns)].sum()),
    )


def in_order(values: Iterable[str], spelling: Spelling) -> list[str]:
    return sorted(values, key=int if spelling.integers else None)
