"""The `category` kind: a value, or a list of values, out of a set that `train` or the config decides."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from sparsefx.components.columns import categories
from sparsefx.components.columns.arrays import ABSENT, is_number, offsets_of, to_numpy
from sparsefx.components.columns.categories import INTEGER, as_lists, distinct_values, flattened, is_listed
from sparsefx.components.columns.column import Column
from sparsefx.components.columns.numerals import matches
from sparsefx.components.embeddings.stored import RESERVED
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.ops import (
    Affine,
    Cast,
    Chain,
    CountTerms,
    Guard,
    Hash,
    Lookup,
    LookupNumbers,
    ParseNumerals,
    Spell,
    Take,
)
from sparsefx.components.ops.ids import NUMERAL
from sparsefx.components.options import FilePath
from sparsefx.components.text import counting
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.graph import Terms
from sparsefx.components.text.options import CountOptions, as_terms, terms_in_order
from sparsefx.components.text.tokens import Tokens
from sparsefx.components.text.vocabulary import TermStatistics, read_vocabulary
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import CategoryLayout, ColumnType, Form, Spelling
from sparsefx.schemas.profiles.values import CategoryProfile, HashedCategoryProfile
from sparsefx.schemas.record import Json, from_json, record

from .base import Scan, Scope, Serving, SharedFit, VocabularyFit
from .codes import why_codes
from .context import Context, Inputs, Rows, refuse_change, refuse_empty_column
from .ids import MOST_IDS, FittedIds, IdFeature, profile_values
from .recognition import DISTINCT, FEW_ROWS, ColumnSummary, Proposal
from .spellings import (
    COMPOSE,
    TIME,
    HashedSpellings,
    Spellings,
    are_all,
    as_values_allow,
    in_order,
    known_values,
    new_values,
    with_empty,
)
from .statistics import Frequencies, Statistics

_PRUNING = ("min_frequency", "max_categories")
_UNSEEN = "<unseen>"
_MEASURE = re.compile(r"\s*\d[\d.,]* ?([a-zµ°/²]{1,6}|[KMGB]B?|°[CF])\s*")
_RARE = 5
"""The `min_frequency` that `init` writes."""


@record
class CategoryScan(Scan):
    listed: bool
    integers: bool
    numerals: bool
    times: bool
    lists: "CategoryScan | None" = None
    """If every cell is text that spells a list, the scan of those lists."""

    @classmethod
    def of(cls, column: Column) -> "CategoryScan":
        # The first cells usually show that a column holds words, which spares reading the rest.
        for items in (flattened(column.slice(0, 16))[0], flattened(column)[0]):
            values, _ = distinct_values(items)
            integers = bool(matches(values, INTEGER).all())
            numerals, times = integers or are_all(values, NUMERAL), not integers and are_all(values, TIME)
            if not (numerals or times):
                break
        listed = as_lists(column) if categories.are_lists(column) else column
        lists = None if listed is column else cls.of(listed)
        return cls(
            filled=len(values) > 0,
            listed=is_listed(column),
            integers=integers,
            numerals=numerals,
            times=times or not len(values),
            lists=lists,
        )


def spelled(value: Any) -> str:
    """A value from the config as the vocabulary spells it, so that 2.0 is `2`."""
    return str(value).removesuffix(".0" * isinstance(value, float | np.floating))


def _as_given_values(given: Any) -> Any:
    given = as_terms(given)
    return {spelled(value): id for value, id in given.items()} if isinstance(given, dict) else given


MinFrequency = Annotated[int, pydantic.Field(ge=1)] | Annotated[float, pydantic.Field(gt=0, lt=1)] | None


class Category(IdFeature):
    """An id for each value, or a multi-hot row for a list of values."""

    kind: Literal["category"] = "category"
    min_frequency: MinFrequency = None
    """A value of fewer rows of `train` shares the id of unseen ones: a count if an integer, else a share."""
    max_categories: Annotated[int, pydantic.Field(ge=1)] | None = None
    """The most ids, that of unseen values included. The commonest values keep their own."""
    vocabulary: Annotated[
        FilePath | tuple[str | int | float | bool, ...] | dict[str, int | None] | None,
        pydantic.BeforeValidator(_as_given_values),
    ] = None
    """In place of fitted values: a list in the order of their ids, a file of that, or each value's id."""
    hash_buckets: Annotated[int, pydantic.Field(ge=1, le=MOST_IDS)] | None = None
    """Hashes values to this many ids, as HashingVectorizer does a term, and keeps no vocabulary."""
    separator: Annotated[str, pydantic.Field(min_length=1)] | None = None
    """Each cell is a list, with this between its values."""
    empty: Literal["unseen", "own"] = "unseen"
    """Whether an empty cell shares the id of unseen values, or has its own."""
    unseen: Literal["own", "ignore", "error"] = "own"
    """Whether unseen values share the id after the last, get the id -1 and no column, or are an error."""
    output: Literal["id", "one_hot", "number", "frequency"] = "id"  # type: ignore[assignment]
    """An int64 id, a one-hot SparseTensor, the id as a float32, or the value's share of `train`."""
    ids_of: str | None = None
    """Another `category` or `sequence`. The two share one vocabulary, which is fitted on both columns."""

    scan_type: ClassVar[type[CategoryScan]] = CategoryScan
    groups_rows: ClassVar = True
    scopes: ClassVar[tuple[Scope, ...]] = ("train",)
    pads: ClassVar[bool] = False
    """Whether it needs the id 0 for padding."""

    @pydantic.model_validator(mode="after")
    def check_options(self) -> Self:
        given = [key for key in (*_PRUNING, "vocabulary", "hash_buckets") if getattr(self, key) is not None]
        if len(given) > 1 and given[-1] not in _PRUNING:
            raise ValueError(f"`{given[0]}` has no effect with `{given[-1]}`. Drop one.")
        if self.ids_of and given:
            raise ValueError(f"`{given[0]}` has no effect with `ids_of`. Set it on {quote(self.ids_of)}.")
        if self.empty == "own" and self.max_categories == 1:
            raise ValueError("`empty: own` needs a second id. Raise `max_categories`.")
        if self.unseen != "own" and given and given != ["vocabulary"]:
            raise ValueError(f"`unseen: {self.unseen}` does not go with `{given[0]}`. Drop one.")
        if isinstance(self.vocabulary, tuple | dict):
            try:
                self.listed_values()
            except ValueError as error:
                raise ValueError(f"vocabulary: {error}") from None
        return self

    def listed_values(self) -> list[str]:
        if isinstance(self.vocabulary, str):
            return read_vocabulary(self.vocabulary, stripped=True)
        if isinstance(self.vocabulary, dict):
            firsts = _first_values(self.vocabulary)
            return terms_in_order({value: id for id, value in firsts.items() if id is not None})
        return terms_in_order(map(spelled, self.vocabulary or ()))

    @property
    def has_mapping(self) -> bool:
        return isinstance(self.vocabulary, dict)

    def id_options(self) -> dict[str, Any]:
        shared = {"vocabulary": self.vocabulary if self.has_mapping else None}
        keys = ("hash_buckets", "separator", "empty", "unseen", "ids_of")
        return {key: getattr(self, key) for key in keys} | shared

    def paths(self) -> list[str]:
        return [self.vocabulary] if isinstance(self.vocabulary, str) else []

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        options: dict[str, Any] = {"kind": "category"}
        if column.is_word_lists:
            return Proposal("Lists of values, which become a multi-hot row.", options)
        if column.separator:
            reason = (
                f"Lists of values with {quote(column.separator)} between them, which become a multi-hot row."
            )
            return Proposal(reason, options | {"separator": column.separator})
        if not (why := why_codes(column)) and not column.is_words:
            return None
        measures, note = [cell for cell in column.sample if _MEASURE.fullmatch(cell)], ""
        if len(column.counts) > FEW_ROWS and len(measures) > 0.8 * len(column.sample):
            note = f"Without the units of cells such as {quote(measures[0])}, it could be `dense`."
        if column.filled >= FEW_ROWS and column.distinct_share > 0.9:
            return Proposal(f"nearly all of its values differ. {note}") if note else column.as_id()
        count, rare = len(column.counts), sum(rows < _RARE for rows in column.counts.values())
        reason = f"{count:,} value{'s' * (count != 1)}, each of which gets an id."
        if count > DISTINCT:
            reason = f"Over {DISTINCT:,} values, which are hashed to their ids."
            options["hash_buckets"] = 1 << 17
        elif (
            rare >= 10
            and 10 * sum(rows for rows in column.counts.values() if rows > _RARE) > column.counts.total()
        ):
            reason = f"{count:,} values. The rare ones share an id with unseen ones, so that it is trained."
            options["min_frequency"] = _RARE
        elif rare >= 1000:
            reason = f"{count:,} rare values, which are hashed to their ids."
            options["hash_buckets"] = 1 << 15
        return Proposal(
            reason + (f" {why} For amounts, use `kind: dense`." if why else ""), options, note=note
        )

    def inputs(self, layout: CategoryLayout | None = None) -> Inputs:
        is_list = self.separator or (layout and layout.listed)
        return Inputs({self.column: ColumnType(kind="list" if is_list else "text", separator=self.separator)})

    def scan(self, rows: Rows) -> CategoryScan:
        return CategoryScan.of(rows.column)

    def fit(self, scans: Sequence[CategoryScan], context: Context) -> Any:
        # One cell that is no list, in any file, keeps the column plain.
        if all(scan.lists or scan.listed or not scan.filled for scan in scans):
            scans = [scan.lists or scan for scan in scans]
        earlier = context.earlier and from_json(CategoryLayout, context.earlier.layout)
        if not (filled := any(scan.filled for scan in scans)) and not earlier:
            refuse_empty_column(context)
        listed, integers = any(scan.listed for scan in scans), all(scan.integers for scan in scans)
        if earlier:
            if filled and listed != earlier.listed:
                refuse_change(context.where, "its cells were " + ("lists" if earlier.listed else "no lists"))
            listed, integers = earlier.listed, integers and earlier.integers
        # A vocabulary's values show later whether they are numerals or times.
        spelling = Spelling(listed=listed, integers=integers, is_tidy=True, numerals=True, times=True)
        if spelling.listed and (self.has_mapping or self.unseen != "own"):
            self.refuse_lists(context)
        if self.ids_of:
            adopt = functools.partial(self._with_ids_of, spelling, context)
            return SharedFit(self.ids_of, lambda rows: self.count(rows, spelling), adopt)
        if self.hash_buckets:
            ids = self.hash_buckets + (self.empty == "own")
            numerals, times = all(scan.numerals for scan in scans), all(scan.times for scan in scans)
            like = earlier or dataclasses.replace(spelling, numerals=numerals, times=times)
            spelling = dataclasses.replace(
                spelling, is_tidy=like.is_tidy, numerals=like.numerals, times=like.times
            )
            layout = dataclasses.replace(self.layout(spelling, ids, ids), hashed=True)
            return layout if layout.listed else dataclasses.replace(layout, dtype="string")
        if self.vocabulary is not None:
            values = self.listed_values()
            named = _first_values(self.vocabulary).values() if isinstance(self.vocabulary, dict) else values
            integers = spelling.integers and all(re.match(INTEGER, value) for value in named if value)
            return self.with_values(values, dataclasses.replace(spelling, integers=integers), context)
        return VocabularyFit(
            lambda rows: self.count(rows, spelling),
            dict.fromkeys(self.scopes, CountOptions()),
            lambda fitted: self.number_values(fitted, spelling, context),
            may_be_empty=bool(earlier),
        )

    def refuse_lists(self, context: Context) -> NoReturn:
        raise SparsefxValueError(
            f"{context.where}: column {quote(self.column)} holds lists, which become multi-hot rows.\n"
            "  Leave out `unseen` and `output`, and give a `vocabulary` as a list."
        )

    def _with_ids_of(
        self, spelling: Spelling, context: Context, owner: CategoryLayout, owner_context: Context
    ) -> CategoryLayout:
        files.link(owner_context.vocabulary_path, context.vocabulary_path)
        spelling = dataclasses.replace(spelling, numerals=owner.numerals, times=owner.times)
        layout = self.layout(spelling, owner.values, owner.values + 1)
        return dataclasses.replace(
            layout, rare=owner.rare, unseen_at=owner.unseen_at, is_padded=owner.is_padded
        )

    def _is_padded(self, context: Context) -> bool:
        is_needed = any(feature.pads for feature in (self, *context.sharers))
        if not context.earlier:
            return is_needed
        if not (was_padded := from_json(CategoryLayout, context.earlier.layout).is_padded) and is_needed:
            refuse_change(context.where, "a `sequence` now shares them, and needs the ids 0 and 1")
        return was_padded

    def count(self, rows: Rows, spelling: Spelling) -> TermCounts:
        return counting.count(self.items(rows, spelling))

    def items(self, rows: Rows, spelling: Spelling) -> Tokens:
        """Each row's values. With `empty: own`, the empty text stands for an empty cell."""
        column = as_lists(rows.column) if spelling.listed else rows.column
        if is_listed(column) and not spelling.listed:
            problem = f"holds lists, and {rows.context.where} was fitted on single values."
            column.fail(0, problem, "Give one a row.")
        items, row_of_item = flattened(column)
        terms, ids = self.distinct(items, spelling)
        ids, lengths = ids[ids >= 0], np.bincount(row_of_item[ids >= 0], minlength=len(column))
        if self.empty == "own":
            ids = np.insert(ids, offsets_of(lengths)[:-1][lengths == 0], len(terms))
            terms, lengths = with_empty(terms), np.maximum(lengths, 1)
        return Tokens(terms, ids, offsets_of(lengths))

    def distinct(self, items: Column, spelling: Spelling) -> tuple[pa.Array, np.ndarray]:
        return distinct_values(items, spelling.integers)

    def number_values(
        self, fitted: Mapping[Scope, TermStatistics], spelling: Spelling, context: Context
    ) -> CategoryLayout:
        train, known = fitted["train"], known_values(context)
        reserved = RESERVED * (is_padded := self._is_padded(context))
        seen = [value for value in to_numpy(train.terms) if value and value not in reserved]
        # A feature that shares its ids may have brought words.
        are_integers = spelling.integers and (not context.sharers or all(re.match(INTEGER, x) for x in seen))
        values = new_values(
            in_order(seen, dataclasses.replace(spelling, integers=are_integers)), context, context.where
        )
        is_pruned = self.min_frequency or self.max_categories
        frequent = self._frequent(values, train, len(known) + is_padded) if is_pruned else values
        if values and not frequent and not known:
            warn(
                f"{context.where}: none of its {len(values):,} values is frequent enough for an id. "
                "Lower `min_frequency`, raise `max_categories`, or use `hash_buckets`."
            )
        layout = self.with_new_values(frequent, as_values_allow(spelling, values), context)
        return dataclasses.replace(layout, rare=len(values) - len(frequent))

    def _frequent(self, values: list[str], train: TermStatistics, ids_taken: int) -> list[str]:
        """The values that keep an id, as OneHotEncoder chooses them: of those that tie, the later ones."""
        vocabulary = pa.array(values, pa.large_string())
        ids = Lookup(COMPOSE.batch(vocabulary), by_value=ParseNumerals()).batch(COMPOSE.batch(train.terms))
        rows, least = np.bincount(ids[ids >= 0], train.df[ids >= 0], len(values)), self.min_frequency or 0
        kept = rows >= (least if isinstance(least, int) else least * train.rows)
        if self.max_categories:
            room = self.max_categories - 1 - (self.empty == "own") - ids_taken
            kept[np.argsort(rows, kind="stable")[: max(len(values) - room, 0)]] = False
        return vocabulary.filter(pa.array(kept, pa.bool_())).to_pylist()

    @property
    def has_unseen_id(self) -> bool:
        return self.unseen == "own"

    def with_new_values(self, values: list[str], spelling: Spelling, context: Context) -> CategoryLayout:
        """Writes the vocabulary, in which `values` follow any earlier ones and the id of unseen values."""
        if not context.earlier:
            return self.with_values(values, spelling, context)
        spelling = as_values_allow(spelling, known_values(context) + values)
        terms, unseen_at = context.earlier.terms, from_json(CategoryLayout, context.earlier.layout).unseen_at
        if values and unseen_at is None and self.has_unseen_id:
            taken = {*terms, *values}
            stand_in = next(name for n in itertools.count() if (name := _UNSEEN + "_" * n) not in taken)
            terms, unseen_at = [*terms, stand_in], len(terms)
        context.write_vocabulary(terms := terms + values)
        count = len(terms) - (unseen_at is not None)
        layout = self.layout(spelling, count, count + 1)
        return dataclasses.replace(layout, unseen_at=unseen_at, is_padded=self._is_padded(context))

    def with_values(self, values: list[str], spelling: Spelling, context: Context) -> CategoryLayout:
        given = self.vocabulary if isinstance(self.vocabulary, dict) else values
        if self.empty != "own" and "" in given:
            raise SparsefxValueError(
                f"{context.where}: its `vocabulary` has an empty value.\n  Remove that, or set `empty: own`."
            )
        values = values + [""] * (self.empty == "own" and "" not in given)
        if not self._is_padded(context):
            context.write_vocabulary(values)
            return self.layout(as_values_allow(spelling, list(given)), len(values), len(values) + 1)
        context.write_vocabulary([*RESERVED, *(values := [x for x in values if x not in RESERVED])])
        layout = self.layout(as_values_allow(spelling, values), len(values) + 1, len(values) + 2)
        return dataclasses.replace(layout, unseen_at=1, is_padded=True)

    def layout(self, spelling: Spelling, values: int, ids: int) -> CategoryLayout:
        return CategoryLayout(
            **vars(spelling),
            shape=[ids] if spelling.listed else [],
            dtype="float32" if spelling.listed else "int64" if spelling.integers else "string",
            sparse=spelling.listed,
            values=values,
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedCategory]":
        return FittedHashed if from_json(CategoryLayout, layout).hashed else FittedCategory


def _first_values(mapping: Mapping[str, int | None]) -> dict[int | None, str]:
    """For each id, the value that stands for all that have it."""
    return {id: value for value, id in reversed(list(mapping.items()))}


@dataclasses.dataclass(frozen=True)
class CategoryStatistics(Statistics):
    frequencies: Frequencies
    """How many rows have each id, the id of unseen values included."""
    empty: int


class FittedCategory(FittedIds[Category, CategoryLayout, CategoryStatistics]):
    layout_type: ClassVar[type[CategoryLayout]] = CategoryLayout
    statistics_type: ClassVar[type[CategoryStatistics]] = CategoryStatistics
    profile_type: ClassVar[type[CategoryProfile]] = CategoryProfile

    @property
    def id_count(self) -> int:
        return self.layout.values + (self.feature.unseen == "own")

    @property
    def _listed(self) -> tuple[pa.Array, np.ndarray | None]:
        """The terms, and their ids where those are not their positions."""
        if not isinstance(mapping := self.feature.vocabulary, dict):
            return self.context.vocabulary, None
        if self.feature.empty == "own" and "" not in mapping:
            mapping = mapping | {"": self.layout.values - 1}
        ids = np.array([-1 if id is None else id for id in mapping.values()], np.int64)
        return pa.array(list(mapping), pa.large_string()), ids

    @property
    def spellings(self) -> Spellings:
        return self.context.once("spellings", lambda: Spellings(*self._listed, self.layout))

    def to_ids(self) -> Chain:
        layout, unseen = self.layout, self.feature.unseen
        # An int64 has only one spelling.
        by_value = self.spellings.lookup.by_value if layout.dtype != "int64" or layout.shape else None
        unknown = -1 if unseen == "ignore" else layout.unseen_id
        lookup = self.context.once(
            "ids", lambda: dataclasses.replace(self.spellings.lookup, unknown=unknown, by_value=by_value)
        )
        guard = Guard(lambda ids: ids == unknown, f"{self.context.where} has no id for a value")
        spelling = Spell([categories.WHOLE_NUMBER] if layout.integers else ())
        return Chain(spelling, lookup, guard if unseen == "error" else None)

    def encode(self, rows: Rows) -> tuple[Any, CategoryStatistics]:
        counts = rows.counts or self.feature.count(rows, self.layout)
        ids, terms = self.spellings.look_up(
            counts.terms, is_number(flattened(rows.column.slice(0, 1))[0].values.type)
        )
        width = self.layout.values + (not self.layout.hashed)
        hot = counting.move_columns(counts.matrix, ids, width, binary=True).astype(np.float32)
        if self.feature.unseen == "error":
            self._refuse_unseen(rows.column, np.append(ids, self.layout.unseen_id)[_term_of_rows(counts)])
        empty = (np.diff(counts.matrix.indptr) == 0).sum()
        statistics = CategoryStatistics(Frequencies.of(hot.indices), empty)
        return self.stored(rows, TermCounts(terms, counts.matrix), hot), statistics

    def _refuse_unseen(self, column: Column, ids: np.ndarray) -> None:
        if (unseen := ids == self.layout.unseen_id).any():
            value = categories.spell(column)[row := int(unseen.argmax())].as_py() or ""
            problem = f"holds {quote(value)}, which {self.context.where} has no id for."
            column.fail(row, problem, "Mend the cell, or set `unseen: ignore`.")

    def stored(self, rows: Rows, counts: TermCounts, hot: Any) -> Any:
        """Lists as their multi-hot rows, and single values as the vocabulary spells them."""
        if self.layout.listed:
            return hot
        terms = with_empty(counts.terms)
        if self.layout.dtype == "string":
            return pa.DictionaryArray.from_arrays(_term_of_rows(counts), terms)
        numbers = pc.if_else(matches(terms, INTEGER), terms, None).cast(pa.int64())
        # What is no integer is unseen, and must not pass for an empty cell that has its own id.
        other = ABSENT + (self.feature.empty == "own")
        stored = pc.if_else(pc.equal(terms, ""), ABSENT, numbers.fill_null(other))
        return stored.to_numpy()[_term_of_rows(counts)]

    def profile(
        self, measured: CategoryStatistics, reference: CategoryStatistics, is_train: bool
    ) -> CategoryProfile:
        known = reference.frequencies.without(self.layout.unseen_id)
        values = profile_values(
            measured.frequencies, known, lambda ids: self.context.vocabulary.take(ids).to_pylist()
        )
        if self.feature.ids_of or self.layout.is_padded:  # Another column of `train` may have had the value.
            unseen = measured.frequencies.rows_of(np.array([self.layout.unseen_id]))[0]
            values = dataclasses.replace(values, unseen=int(unseen))
        self.warn_of_unseen(measured, values.unseen)
        return CategoryProfile(**vars(values), empty_rows=int(measured.empty))

    def warn_of_unseen(self, measured: CategoryStatistics, unseen: int) -> None:
        if 2 * unseen > measured.frequencies.rows.sum() and not self.layout.rare:
            known = "`train`" if self.feature.vocabulary is None else "its `vocabulary`"
            warn(
                f"{self.context.where}: most values of a split are not in {known}, which has for example "
                f"{quote(self.context.vocabulary[-1 if self.layout.is_padded else 0].as_py())}. "
                "They all get one id. Check how they are spelled."
            )

    def transform(self, train: Any) -> Chain:
        if self.layout.listed and self.feature.output in ("number", "frequency"):
            self.feature.refuse_lists(self.context)
        if self.feature.output != "frequency":
            return Chain() if self.layout.listed else super().transform(train)
        known = train.frequencies.without(self.layout.unseen_id)
        rows = train.frequencies.rows.sum() + train.empty
        # The first place is for all other ids, which `LookupNumbers` calls -1.
        shares = np.append(0, known.rows / rows).astype(np.float32)
        return Chain(self.to_ids(), LookupNumbers(known.columns), Affine(offset=1), Take(shares))

    def serving(self) -> Serving:
        column, layout = self.feature.column, self.layout

        def encode(inputs: Tensors) -> Tensor:
            if layout.listed:
                multi_hot = Chain(CountTerms(self.to_ids(), layout.width, binary=True), Cast("float32"))
                return multi_hot.graph(self.items_in_graph(inputs[column]))
            if layout.integers:
                return inputs[column] if layout.dtype == "int64" else Spell().graph(inputs[column])
            return self.spellings.in_graph(inputs[column])

        dtype = "int64" if layout.integers and not layout.listed else "string"
        is_padded = layout.listed and not self.feature.separator
        form = Form(shape=[None] if is_padded else [], dtype=dtype, sparse=False)
        return Serving({column: form}, encode, optional=True)

    def items_in_graph(self, cells: Tensor) -> Terms:
        """The twin of `Category.items`, from cells with separators, or from lists that are padded with ""."""
        if separator := self.feature.separator:
            items = tf.strings.strip(tf.strings.split(cells, separator))
        else:
            items = tf.RaggedTensor.from_tensor(cells)
        items = tf.ragged.boolean_mask(items, tf.not_equal(items, ""))
        if self.feature.empty == "own":
            is_empty = items.row_lengths()[:, None] == 0
            items = tf.concat(
                [items, tf.ragged.boolean_mask(tf.zeros_like(is_empty, tf.string), is_empty)], 1
            )
        return Terms(self.spellings.in_graph(items.values), items.row_splits)

    def column_names(self) -> list[str] | None:
        if self.ids is None or self.layout.hashed:
            return None
        names = [value or "(empty)" for value in self.context.vocabulary.to_pylist()]
        if (ids := self._listed[1]) is not None:
            for id in np.flatnonzero(np.bincount(ids[ids >= 0]) > 1):
                names[id] += " and others"
        return [*names[: self.layout.unseen_id], "(unseen)", *names[self.layout.unseen_id + 1 :]][: self.ids]

    def moved_since(self, earlier: CategoryLayout) -> str | None:
        before, now = earlier.unseen_id, self.layout.unseen_id
        has_moved = self.id_count > self.layout.values and before != now
        return f"the id of unseen values moved from {before:,} to {now:,}" if has_moved else None


class FittedHashed(FittedCategory):
    profile_type: ClassVar = HashedCategoryProfile

    @property
    def id_count(self) -> int:
        return self.layout.values

    @property
    def spellings(self) -> HashedSpellings:  # type: ignore[override]
        buckets = self.feature.hash_buckets or 0
        return HashedSpellings(
            Hash(buckets, empty=buckets if self.feature.empty == "own" else 0), self.layout
        )

    def to_ids(self) -> Chain:
        return self.spellings.to_ids

    def profile(
        self, measured: CategoryStatistics, reference: CategoryStatistics, is_train: bool
    ) -> HashedCategoryProfile:
        values = profile_values(measured.frequencies, reference.frequencies)
        return HashedCategoryProfile(**vars(values), empty_rows=int(measured.empty))


def _term_of_rows(counts: TermCounts) -> np.ndarray:
    """Each row's only term, by its position. An empty row gets the position after the last."""
    rows = np.full(counts.matrix.shape[0], len(counts.terms), np.int32)
    rows[np.diff(counts.matrix.indptr) > 0] = counts.matrix.indices
    return rows
