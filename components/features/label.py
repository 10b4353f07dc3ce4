"""Labels. One that names a column is numbers, classes or a sparse row, by its data."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import ABSENT, is_text, row_of, to_numpy
from sparsefx.components.columns.categories import (
    are_lists,
    as_lists,
    distinct_values,
    first_of_each,
    flattened,
    is_listed,
)
from sparsefx.components.columns.cells import as_text, beyond_int64, is_filled, number_type
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.gaps import GAP, NO_LABEL
from sparsefx.components.columns.numerals import matches, parse_numbers, ungrouped
from sparsefx.components.columns.units import split_amounts
from sparsefx.components.ops import Chain, Tidy
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.vocabulary import TermStatistics
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import CategoryLayout, DenseLayout, Layout, Spelling
from sparsefx.schemas.profiles.values import NumberedClassesProfile
from sparsefx.schemas.record import Json, from_json, record

from .base import Feature, Fitted, Scan, Scope, VocabularyFit
from .category import Category, CategoryScan, CategoryStatistics, FittedCategory
from .context import Context, Rows, refuse_change
from .dense import Dense, DenseStatistics, FittedDense
from .ids import profile_values
from .numbers import COARSE, NumbersScan, are_blurred, have_fractions
from .scaling import warn_of_unlabelled
from .sparse import Sparse, SparseScan
from .spellings import in_order, new_values
from .statistics import Frequencies

NUMBERED_CLASSES = 1000
"""Integer labels that span fewer values than this are counted as classes."""
_FEW_CLASSES = 100


def as_label(name: str, feature: Feature | None) -> Feature:
    """The kind that stores the label `name`. `feature` is the config's feature of that name, if any."""
    if feature and not feature.may_be_label:
        raise ValueError(
            f"label: {quote(name)} has the kind `{feature.kind}`, which cannot be a label. "
            "Make it a `category` or a `dense`."
        )
    if isinstance(feature, Category):
        if feature.ids_of or feature.output == "frequency":
            raise ValueError(f"label: {quote(name)} takes no `ids_of` and no `output: frequency`. Drop that.")
        given = {key: value for key, value in feature if key in feature.model_fields_set}
        for key in ("min_frequency", "max_categories", "hash_buckets", "empty"):
            if given.get(key) not in (None, "unseen"):
                raise ValueError(
                    f"label: {quote(name)} has `{key}`, and each class needs an id. Leave it out."
                )
        if feature.unseen != "own" or feature.has_mapping:
            raise ValueError(
                f"label: {quote(name)} takes no `unseen`, and no mapping as its `vocabulary`. Leave it out."
            )
        return Classes.model_construct(**given)
    return feature or Label(kind="label", column=name)


class Classes(Category):
    """Ids for the values of `train`, then for those that only other splits have."""

    scopes: ClassVar = ("train", "all")

    def scan(self, rows: Rows) -> CategoryScan:
        scan = super().scan(rows)
        # Otherwise `count` refuses them, once all files have shown whether the cells are lists.
        if rows.skips and not (scan.listed or scan.lists or rows.context.new_label):
            _refuse_unlabelled(rows.column, self.listed_values if self.vocabulary else tuple)
        return scan

    def count(self, rows: Rows, spelling: Spelling) -> TermCounts:
        if not (spelling.listed or rows.context.new_label):
            _refuse_unlabelled(rows.column, self.listed_values if self.vocabulary else tuple)
        return super().count(rows, spelling)

    def distinct(self, items: Column, spelling: Spelling) -> tuple[pa.Array, np.ndarray]:
        """Spaces around a word, and its Unicode form, make no other class."""
        return distinct_values(items, spelling.integers, Tidy().batch if spelling.is_tidy else None)

    def number_values(
        self, fitted: Mapping[Scope, TermStatistics], spelling: Spelling, context: Context
    ) -> CategoryLayout:
        trained = in_order(fitted["train"].terms.to_pylist(), spelling)
        others = in_order(set(fitted["all"].terms.to_pylist()).difference(trained), spelling)
        values = new_values(trained + others, context, f"label {quote(context.name)}")
        if others := in_order(set(others).intersection(values), spelling):
            shown = ", ".join(map(quote, others[:5])) + ", …" * (len(others) > 5)
            warn(
                f"label {quote(context.name)}: `train` has no row of {shown} ({len(others):,} in all), so a "
                "model cannot learn them. They get the last ids."
            )
        return self.with_new_values(values, spelling, context)

    @property
    def has_unseen_id(self) -> bool:
        return False

    def layout(self, spelling: Spelling, values: int, ids: int) -> CategoryLayout:
        layout = super().layout(spelling, values, values)
        return layout if spelling.listed else dataclasses.replace(layout, dtype="int64")

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedClasses]":
        return FittedClasses


class FittedClasses(FittedCategory):
    @property
    def id_count(self) -> int:
        return self.layout.values

    def stored(self, rows: Rows, counts: TermCounts, hot: Any) -> Any:
        size = self.layout.values
        if not self.context.new_label and (hot.indices == size).any():
            row, column = row_of(hot.indptr, (hot.indices == size).argmax()), rows.column
            problem = f"holds {quote(column.values[row].as_py())}, which the label's `vocabulary` lacks."
            column.fail(row, problem, "Add it there, or mend the row.")
        if self.layout.listed:
            return hot[:, :size]
        ids = np.full(hot.shape[0], -1)
        ids[np.diff(hot.indptr) > 0] = np.where(hot.indices < size, hot.indices, -1)
        return ids

    def warn_of_unseen(self, measured: CategoryStatistics, unseen: int) -> None:
        if measured.empty and not self.layout.listed:
            warn_of_unlabelled(self.name, measured.empty, -1)
        if unknown := measured.frequencies.rows_of(np.array([self.layout.values]))[0]:
            result = "are left out of their lists" if self.layout.listed else "become -1"
            warn(
                f"label {quote(self.name)}: {unknown:,} rows have values that were not fitted. They {result}."
            )

    def to_ids(self) -> Chain:
        return Chain()


class Numbers(Dense):
    """Numbers as they are. A few small integers are most likely classes, and are counted as such."""

    fix: ClassVar = "Give every row a number as its label, as the fitted data has."

    def layout(self, scans: Sequence[NumbersScan], context: Context) -> DenseLayout:
        """A class that the present rows lack keeps its place."""
        layout = super().layout(scans, context)
        if layout.dtype == "float32" and are_blurred(scans, COARSE):
            raise SparsefxValueError(
                f"label {quote(context.name)}: its numbers are too close together for float32.\n"
                "  Make it a `dense` feature with a `scale`, or with `dtype: float32` to have them rounded."
            )
        ends = [
            *layout.range,
            *(from_json(DenseLayout, context.earlier.layout).range if context.earlier else ()),
        ]
        return dataclasses.replace(layout, range=(min(ends), max(ends)))

    @classmethod
    def fitted_type(cls, layout: Json) -> type[FittedDense]:
        stored = from_json(DenseLayout, layout)
        low, high = stored.range
        are_integers = stored.dtype == "int64" and not stored.shape and abs(low) < 2**53
        few = are_integers and high - low < NUMBERED_CLASSES
        return NumberedClasses if few else FittedDense


@dataclasses.dataclass(frozen=True)
class NumberedStatistics(DenseStatistics):
    frequencies: Frequencies
    """The rows by class, counted from 1 for the lowest fitted one. Outliers share a place at each end."""


class NumberedClasses(FittedDense):
    statistics_type: ClassVar = NumberedStatistics
    profile_type: ClassVar = NumberedClassesProfile

    @property
    def ids(self) -> int | None:
        low, high = self.layout.range
        return int(high) + 1 if low >= 0 and high < NUMBERED_CLASSES else None

    def encode(self, rows: Rows) -> tuple[np.ndarray, NumberedStatistics]:
        (values, statistics), (low, high) = super().encode(rows), self.layout.range
        frequencies = Frequencies.of(
            np.clip(values[values != ABSENT] - int(low), -1, int(high - low) + 1) + 1
        )
        return values, NumberedStatistics(**vars(statistics), frequencies=frequencies)

    def profile(self, measured: Any, reference: Any, is_train: bool) -> NumberedClassesProfile:
        first = int(self.layout.range[0]) - 1
        values = profile_values(
            measured.frequencies, reference.frequencies, lambda ids: [str(i + first) for i in ids.tolist()]
        )
        return NumberedClassesProfile(**vars(super().profile(measured, reference, is_train)), **vars(values))


@record
class LabelScan(Scan):
    """A batch's scan as each thing that it could be."""

    lengths: tuple[int, ...] = ()
    listed: bool = False
    sparse: SparseScan | None = None
    numbers: NumbersScan | None = None
    classes: CategoryScan | None = None
    lists: "LabelScan | None" = None
    """If every cell is text that spells a list, the scan of those lists."""
    numerals: int = 0
    words: int = 0
    """How many values spell numbers, and how many do not."""
    first_word: str | None = None
    """The first cell that is no number, as `Column.holding` describes it for a message."""
    seems_numeric: bool = False
    """Whether its numerals are amounts, or its words are gaps."""
    digits: tuple[int, ...] = ()


@record
class _Inferred(Layout):
    label: Literal["sparse", "numbers", "classes"]


_INFERRED: dict[str, type[Feature]] = {"sparse": Sparse, "numbers": Numbers, "classes": Classes}


class Label(Feature):
    """Scans the column as numbers and as classes, until its type is known. That kind then does the rest."""

    kind: Literal["label"] = "label"

    scan_type: ClassVar = LabelScan
    groups_rows: ClassVar = True

    def scan(self, rows: Rows) -> LabelScan:
        def scan_as(kind: type[Feature], rows: Rows = rows) -> Any:
            return (feature := kind.parse({"column": self.column})).scan(rows.read_as(feature.inputs()))

        if (column := rows.column).is_sparse:
            return LabelScan(sparse=scan_as(Sparse))
        (items, row_of_item), distinct = flattened(column), first_of_each(column)
        if not is_listed(column):
            _refuse_unlabelled(distinct)
        lengths = tuple(np.flatnonzero(np.bincount(np.bincount(row_of_item, minlength=len(column)))).tolist())
        spelled = items if is_listed(column) else distinct
        all_numbers = is_listed(items) or number_type(spelled, amounts=True) is not None
        numeric = all_numbers and len(lengths) == 1 and lengths[0]
        if numeric and not is_listed(items):
            _refuse_long_integers(spelled)
        lists = as_lists(column) if are_lists(distinct) else column
        is_word, seems_numeric = (np.zeros(len(items), bool), False) if all_numbers else _words(items)
        first = int(is_word.argmax()) if is_word.any() else None
        return LabelScan(
            lists=self.scan(Rows({self.column: lists}, rows.context)) if lists is not column else None,
            numerals=int((~is_word).sum()),
            words=int(is_word.sum()),
            first_word=None if first is None else items.holding(first),
            digits=_digits(distinct) if numeric else (),
            seems_numeric=seems_numeric,
            lengths=lengths,
            listed=is_listed(column),
            numbers=scan_as(Numbers) if numeric else None,
            classes=None
            if is_listed(items)
            else scan_as(Classes, Rows({self.column: distinct}, rows.context)),
        )

    def fit(self, scans: Sequence[LabelScan], context: Context) -> Layout | VocabularyFit:
        if all(scan.lists or scan.listed for scan in scans):
            scans = [scan.lists or scan for scan in scans]
        # A label that was a `category` feature has classes, and its layout does not say so.
        earlier = context.earlier and (context.earlier.layout.get("label") or "classes")
        sparse = [scan.sparse for scan in scans if scan.sparse]
        if len(sparse) == len(scans) and earlier in (None, "sparse"):
            return dataclasses.replace(Sparse(column=self.column).fit(sparse, context), label="sparse")
        one_length = len({(scan.lengths, scan.listed) for scan in scans}) == 1
        numbers = [scan.numbers for scan in scans if scan.numbers]
        # `042` beside `42`, or `01` beside `001`, are codes that a number would merge.
        padded = {length for scan in scans for length in scan.digits[1:]}
        are_codes = (
            not earlier and padded and max(padded) > min(scan.digits[0] for scan in scans if scan.digits)
        )
        if len(numbers) == len(scans) and one_length and not are_codes and earlier in (None, "numbers"):
            return dataclasses.replace(Numbers(column=self.column).layout(numbers, context), label="numbers")
        classes = [scan.classes for scan in scans if scan.classes]
        if len(classes) == len(scans) and earlier in (None, "classes"):
            if not earlier:
                _check_words_among_numbers(scans)
            fit: Any = Classes(column=self.column).fit(classes, context)
            return dataclasses.replace(
                fit, finish=lambda terms: dataclasses.replace(fit.finish(terms), label="classes")
            )
        if earlier:
            refuse_change(f"label {quote(context.name)}", f"its values were {earlier}, and are no longer")
        raise SparsefxValueError(
            f"label {quote(context.name)}: its rows differ in form between files.\n  Save them one way."
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> type[Fitted[Any, Any, Any]]:
        return _INFERRED[from_json(_Inferred, layout).label].fitted_type(layout)

    def decided(self, layout: Json) -> Feature:
        """The kind that its data showed it to be."""
        inferred = from_json(_Inferred, layout)
        whole = {"dtype": "int64"} if inferred.label == "numbers" and inferred.dtype == "int64" else {}
        kind = _INFERRED[inferred.label]
        return kind.parse({"kind": kind.model_fields["kind"].default, "column": self.column} | whole)


def _words(column: Column) -> tuple[np.ndarray, bool]:
    """Which cells are no numbers, and what `LabelScan.seems_numeric` says."""
    if not column.untyped:
        return np.ones(len(column), bool), False
    texts, places = distinct_values(column)
    numbers = parse_numbers(
        ungrouped(split_amounts(texts)[0], column.decimal, column.thousands), column.decimal
    )
    known, words = numbers[~(is_word := np.isnan(numbers))], texts.filter(is_word)
    are_amounts = len(known) > _FEW_CLASSES or (known != np.floor(known)).any()
    return np.append(is_word, False)[places], bool(are_amounts or matches(words, GAP).all())


def _check_words_among_numbers(scans: Sequence[LabelScan]) -> None:
    """A stray word turns a label of numbers into classes. That is an error, unless they were classes."""
    words, numerals = sum(scan.words for scan in scans), sum(scan.numerals for scan in scans)
    if not 0 < 2 * words <= numerals:
        return
    problem = f"{next(scan.first_word for scan in scans if scan.words)}, and most labels are numbers."
    if any(scan.seems_numeric or (scan.numbers and have_fractions([scan.numbers])) for scan in scans):
        raise SparsefxValueError(
            f"{problem}\n  Mend it, or list it in `read.na_values` and set `bad_rows: skip`. If the labels "
            "are classes, make the label a `category` feature."
        )
    warn(f"{problem} It is one more class, and the classes are numbered in the order of their names.")


def _refuse_long_integers(column: Column) -> None:
    if (is_long := beyond_int64(column)).any():
        row = int(is_long.argmax())
        problem = f"holds {quote(as_text(column)[row])}, which is too large for a label of int64."
        column.fail(row, problem, "If its values are classes, also make it a `category` feature.")


def _refuse_unlabelled(column: Column, classes: Callable[[], Collection[str]] = tuple) -> None:
    """Rejects a row whose label is a gap. The `classes` that the config lists are never gaps."""
    skip = "leave such rows out with `read: {bad_rows: skip}`"
    if not (filled := is_filled(column)).all():
        column.reject(
            int(filled.argmin()), "is empty, and it is the label.", f"Give the row a label, or {skip}."
        )
    texts, places = (
        distinct_values(column) if is_text(column.values.type) else (pa.nulls(0, pa.string()), None)
    )
    for place in np.flatnonzero(matches(texts, NO_LABEL)):
        if (word := texts[place].as_py().strip()) not in classes():
            problem = f"holds {quote(word)}, so the row has no label."
            fix = (
                f"Give it one, or {skip}. If that is a class, make the label a `category` feature with a "
                "`vocabulary` that lists it."
            )
            column.reject(int(np.argmax(places == place)), problem, fix)


def _digits(column: Column) -> tuple[int, ...]:
    """The length of the shortest integer, and then the lengths of those that start with 0, as codes do."""
    if not (column.untyped and number_type(column) == "int"):
        return ()
    texts = pc.utf8_trim_whitespace(as_text(column).unique())
    lengths = to_numpy(pc.utf8_length(texts))
    return int(lengths.min()), *np.unique(lengths[matches(texts, r"^0\d")]).tolist()
