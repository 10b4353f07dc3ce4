"""The `category` kind: a value, or a list of values, out of a set that `train` or the config decides."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
import pydantic
import scipy.sparse

from sparsefx.components.columns.categories import as_lists, flattened, is_listed, spell, split_cells
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.options import FilePath
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.options import CountOptions, as_terms, terms_in_order
from sparsefx.components.text.vocabulary import TermStatistics, read_vocabulary
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import CategoryLayout, Spelling
from sparsefx.schemas.record import Json, from_json

from .base import Scope, VocabularyFit
from .category_ids import FittedCategory, FittedHashed
from .context import Context, refuse_change
from .given_ids import GivenIds
from .ids import MOST_IDS, IdFeature
from .recognition import DISTINCT, FEW_ROWS, ColumnSummary, Proposal
from .spellings import Spellings
from .values import INTEGER, CategoryScan, in_order, known_values, new_values

PRUNING = ("min_frequency", "max_categories")
UNSEEN = "<unseen>"
_RARE = 5
"""The `min_frequency` that `init` writes."""


def _spelled(value: Any) -> str:
    return str(value).removesuffix(".0" * (type(value) is float))


def _as_given_values(given: Any) -> Any:
    given = as_terms(given)
    return {_spelled(value): id for value, id in given.items()} if isinstance(given, dict) else given


class Category(IdFeature):
    """An id for each value, or a multi-hot row for a list of values."""

    kind: Literal["category"] = "category"
    min_frequency: (
        Annotated[int, pydantic.Field(ge=1)] | Annotated[float, pydantic.Field(gt=0, lt=1)] | None
    ) = None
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

    scan_type: ClassVar = CategoryScan
    groups_rows: ClassVar = True
    scopes: ClassVar[tuple[Scope, ...]] = ("train",)

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        given = [key for key in (*PRUNING, "vocabulary", "hash_buckets") if getattr(self, key) is not None]
        if len(given) > 1 and given[-1] not in PRUNING:
            raise ValueError(f"`{given[0]}` has no effect with `{given[-1]}`. Drop one.")
        if self.empty == "own" and self.max_categories == 1:
            raise ValueError("`empty: own` needs a second id. Raise `max_categories`.")
        if self.unseen != "own" and given and given != ["vocabulary"]:
            raise ValueError(f"`unseen: {self.unseen}` does not go with `{given[0]}`. Drop one.")
        if isinstance(self.vocabulary, tuple | dict):
            try:
                self._listed_values()
            except ValueError as error:
                raise ValueError(f"vocabulary: {error}") from None
        return self

    def _listed_values(self) -> list[str]:
        if isinstance(self.vocabulary, str):
            return read_vocabulary(self.vocabulary, stripped=True)
        if isinstance(self.vocabulary, dict):
            firsts = {id: value for value, id in reversed(self.vocabulary.items()) if id is not None}
            return terms_in_order({value: id for id, value in firsts.items()})
        return terms_in_order(map(_spelled, self.vocabulary or ()))

    @property
    def has_mapping(self) -> bool:
        return isinstance(self.vocabulary, dict)

    def id_options(self) -> dict[str, Any]:
        shared = {"vocabulary": self.vocabulary if self.has_mapping else None}
        return {key: getattr(self, key) for key in ("hash_buckets", "separator", "empty", "unseen")} | shared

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
        if not (why := column.why_codes()) and not column.is_words:
            return None
        if column.filled >= FEW_ROWS and column.distinct_share > 0.9:
            return column.as_id()
        count, rare = len(column.counts), sum(rows < _RARE for rows in column.counts.values())
        reason = f"{count:,} value{'s' * (count != 1)}, each of which gets an id."
        if count > DISTINCT:
            reason, options["hash_buckets"] = (
                f"Over {DISTINCT:,} values, which are hashed to their ids.",
                1 << 17,
            )
        elif rare >= 10 and rare < count:
            reason = f"{count:,} values. The rare ones share an id with unseen ones, so that it is trained."
            options["min_frequency"] = _RARE
        elif rare >= 1000:
            reason, options["hash_buckets"] = (
                f"{count:,} rare values, which are hashed to their ids.",
                1 << 15,
            )
        return Proposal(reason + (f" {why} For amounts, use `kind: dense`." if why else ""), options)

    def _cells(self, batch: Batch) -> Column:
        return split_cells(batch[self.column], self.separator) if self.separator else batch[self.column]

    def scan(self, batch: Batch, context: Context) -> CategoryScan:
        return CategoryScan.of(self._cells(batch))

    def infer(self, scans: Sequence[CategoryScan], context: Context) -> CategoryLayout | VocabularyFit:
        # One cell that is no list, in any file, keeps the column plain.
        if all(scan.lists or scan.listed or not scan.filled for scan in scans):
            scans = [scan.lists or scan for scan in scans]
        earlier = context.earlier and from_json(CategoryLayout, context.earlier.layout)
        if not (filled := any(scan.filled for scan in scans)) and not earlier:
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} is empty in every row.\n  Leave it out."
            )
        spelling = Spelling(listed=any(s.listed for s in scans), integers=all(s.integers for s in scans))
        if earlier:
            if filled and spelling.listed != earlier.listed:
                refuse_change(context.where, "its cells were " + ("lists" if earlier.listed else "no lists"))
            spelling = Spelling(listed=earlier.listed, integers=spelling.integers and earlier.integers)
        if spelling.listed and (self.has_mapping or self.unseen != "own" or self.output == "number"):
            raise SparsefxValueError(
                f"{context.where}: column {quote(self.column)} holds lists, which become multi-hot rows.\n"
                "  Leave out `unseen` and `output`, and give a `vocabulary` as a list."
            )
        if self.hash_buckets:
            ids = self.hash_buckets + (self.empty == "own")
            layout = dataclasses.replace(self.layout(spelling, ids, ids), hashed=True)
            dtype, numerals = "float32" if layout.listed else "string", all(s.numerals for s in scans)
            return dataclasses.replace(
                layout, dtype=dtype, numerals=earlier.numerals if earlier else numerals
            )
        if self.vocabulary is not None:
            values = self._listed_values()
            named = (
                GivenIds.of(self.vocabulary).firsts.to_pylist()
                if isinstance(self.vocabulary, dict)
                else values
            )
            integers = spelling.integers and all(re.match(INTEGER, value) for value in named if value)
            return self.with_values(values, dataclasses.replace(spelling, integers=integers), context)
        return VocabularyFit(
            lambda batch: self.count(batch, spelling, context),
            dict.fromkeys(self.scopes, CountOptions()),
            lambda fitted: self.number_values(fitted, spelling, context),
            may_be_empty=bool(earlier),
        )

    def count(self, batch: Batch, spelling: Spelling, context: Context) -> TermCounts:
        """With `empty: own`, the empty text stands for an empty cell."""
        column = as_lists(self._cells(batch)) if spelling.listed else self._cells(batch)
        if is_listed(column) and not spelling.listed:
            column.fail(
                0, f"holds lists, and {context.where} was fitted on single values.", "Give one a row."
            )
        items, rows = flattened(column)
        coded = spell(items, spelling.integers).dictionary_encode()
        terms, ids = coded.dictionary, coded.indices.fill_null(-1).to_numpy()
        rows, ids = rows[ids >= 0], ids[ids >= 0]
        if self.empty == "own":
            empty = np.flatnonzero(np.bincount(rows, minlength=len(column)) == 0)
            rows, ids = np.append(rows, empty), np.append(ids, np.full(len(empty), len(terms)))
            terms = pa.concat_arrays([terms, pa.array([""], terms.type)])
        entries = np.ones(len(ids), np.int64), (rows, ids)
        return TermCounts(terms, scipy.sparse.csr_array(entries, shape=(len(column), len(terms))))

    def number_values(
        self, fitted: Mapping[Scope, TermStatistics], spelling: Spelling, context: Context
    ) -> CategoryLayout:
        train = fitted["train"]
        known = known_values(context)
        values = new_values(in_order(filter(None, train.terms.to_pylist()), spelling), known, context.where)
        is_pruned = self.min_frequency or self.max_categories
        frequent = self._frequent(values, train, len(known)) if is_pruned else values
        if values and not frequent and not known:
            warn(
                f"{context.where}: none of its {len(values):,} values is frequent enough for an id. "
                "Lower `min_frequency`, raise `max_categories`, or use `hash_buckets`."
            )
        return dataclasses.replace(
            self.with_new_values(frequent, spelling, context), rare=len(values) - len(frequent)
        )

    def _frequent(self, values: list[str], train: TermStatistics, taken: int) -> list[str]:
        """As OneHotEncoder chooses them: of values that tie, the later ones stay."""
        vocabulary = pa.array(values, pa.large_string())
        ids = Spellings.of(vocabulary).ids_of(train.terms)
        rows, least = np.bincount(ids[ids >= 0], train.df[ids >= 0], len(values)), self.min_frequency or 0
        kept = rows >= (least if isinstance(least, int) else least * train.rows)
        if self.max_categories:
            room = self.max_categories - 1 - (self.empty == "own") - taken
            kept[np.argsort(rows, kind="stable")[: max(len(values) - room, 0)]] = False
        return vocabulary.filter(pa.array(kept, pa.bool_())).to_pylist()

    @property
    def has_unseen_id(self) -> bool:
        return self.unseen == "own"

    def with_new_values(self, values: list[str], spelling: Spelling, context: Context) -> CategoryLayout:
        """They follow the earlier ones, and the id that unseen values had."""
        if not context.earlier:
            return self.with_values(values, spelling, context)
        terms, unseen_at = context.earlier.terms, from_json(CategoryLayout, context.earlier.layout).unseen_at
        if values and unseen_at is None and self.has_unseen_id:
            taken = {*terms, *values}
            stand_in = next(own for n in itertools.count() if (own := UNSEEN + "_" * n) not in taken)
            terms, unseen_at = [*terms, stand_in], len(terms)
        context.write_vocabulary(terms := terms + values)
        count = len(terms) - (unseen_at is not None)
        return dataclasses.replace(self.layout(spelling, count, count + 1), unseen_at=unseen_at)

    def with_values(self, values: list[str], spelling: Spelling, context: Context) -> CategoryLayout:
        given = self.vocabulary if isinstance(self.vocabulary, dict) else values
        if self.empty != "own" and "" in given:
            raise SparsefxValueError(
                f"{context.where}: its `vocabulary` has an empty value.\n  Remove that, or set `empty: own`."
            )
        values = values + [""] * (self.empty == "own" and "" not in given)
        context.write_vocabulary(values)
        return self.layout(spelling, len(values), len(values) + 1)

    def layout(self, spelling: Spelling, values: int, ids: int) -> CategoryLayout:
        return CategoryLayout(
            **vars(spelling),
            shape=[ids] if spelling.listed else [],
            dtype="float32" if spelling.listed else "int64" if spelling.integers else "string",
            sparse=spelling.listed,
            values=values,
        )

    @classmethod
    def fitted_type(cls, layout: Json) -> type[FittedCategory]:
        return FittedHashed if from_json(CategoryLayout, layout).hashed else FittedCategory
