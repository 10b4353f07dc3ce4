"""The `sequence` kind: the items of a list, or the words of a text, as ids in their order."""

import dataclasses
from collections.abc import Sequence as Several
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.arrays import is_number, unnest
from sparsefx.components.columns.categories import as_lists, flattened, is_listed
from sparsefx.components.columns.cells import as_text
from sparsefx.components.columns.numerals import matches
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.text import counting
from sparsefx.components.text.graph import Terms
from sparsefx.components.text.options import TokenOptions
from sparsefx.components.text.patterns import why_not_in_graph
from sparsefx.components.text.tokens import Tokens
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import CategoryLayout, Form, IdColumn, SequenceLayout, Spelling
from sparsefx.schemas.profiles.values import SequenceProfile
from sparsefx.schemas.record import Json, from_json, record

from .base import Feature, Fitted, Serving
from .category import Category, CategoryScan, CategoryStatistics, FittedCategory, MinFrequency
from .context import Context, Inputs, Rows
from .statistics import Frequencies
from .tokenizing import Tokenized, Words, WordsScan

_USUAL_LENGTH = 1000
"""Where `max_length` is left out, rows that are longer than this are refused."""


@record
class SequenceScan(CategoryScan):
    longest: int
    """The most items of a row of `train`. It is 0 where the config says how many to keep."""
    are_ids: bool
    """Whether all of its texts look like lists of ids, such as `1 14 22`."""


class _Items(Category):
    """The category that numbers a sequence's items."""

    pads: ClassVar = True


class Sequence(Feature):
    """Ids in their order: of the items of a list, or of the words of a text. 0 is padding, and 1 unknown."""

    kind: Literal["sequence"] = "sequence"
    max_length: Annotated[int, pydantic.Field(ge=1, le=limits.SEQUENCE_LENGTH)] | None = None
    """How many ids a row has. It defaults to the length of the longest row of `train`."""
    truncate: Literal["end", "start"] = "end"
    """Where a longer row is cut."""
    separator: Annotated[str, pydantic.Field(min_length=1)] | None = None
    """Each cell is a list, with this between its items."""
    min_frequency: MinFrequency = None
    """An item of fewer rows of `train` is unknown: a count if an integer, else a share."""
    max_categories: Annotated[int, pydantic.Field(ge=1)] | None = None
    """The most ids, 0 and 1 included. The commonest items keep their own."""
    ids_of: str | None = None
    """Another `category` or `sequence`. The two share one vocabulary, which is fitted on both columns."""
    tokens: TokenOptions = pydantic.Field(default_factory=TokenOptions)

    scan_type: ClassVar = SequenceScan
    may_be_label: ClassVar = False
    pads: ClassVar = True

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        self.as_category.check_options()  # type: ignore[operator]
        return self

    @property
    def as_category(self) -> Category:
        shared = ("column", "separator", "min_frequency", "max_categories", "ids_of")
        return _Items.model_construct(**{key: getattr(self, key) for key in shared})

    @property
    def as_text(self) -> Tokenized:
        return Tokenized.model_construct(kind="text", column=self.column, tokens=self.tokens)

    def id_options(self) -> dict[str, Any]:
        return self.as_category.id_options() | self.as_text.id_options()

    def inputs(self, layout: CategoryLayout | None = None) -> Inputs:
        length = layout.size if layout else self.max_length or _USUAL_LENGTH
        return dataclasses.replace(
            self.as_text.inputs(), columns=self.as_category.inputs(layout).columns, row_bytes=32 * length
        )

    def scan(self, rows: Rows) -> SequenceScan:
        as_category, longest = CategoryScan.of(rows.column), 0
        is_text = not (as_category.listed or as_category.lists)
        if not self.max_length:
            spelling = Spelling(listed=not is_text, integers=False)
            lengths = np.diff(self.ordered(rows, spelling, IdColumn(whole_words=True)).offsets)
            longest = int(lengths.max(initial=0, where=rows.in_train))
        are_ids = is_text and bool(matches(as_text(rows.column).drop_null(), r"^[\d\s,;|]*$").all())
        return SequenceScan(**vars(as_category), longest=longest, are_ids=are_ids)

    def fit(self, scans: Several[Any], context: Context) -> Any:
        is_text = not all(scan.lists or scan.listed or not scan.filled for scan in scans)
        option, cells = min(self.tokens.model_fields_set, default=None), IdColumn()
        if option and not is_text:
            problem = f"column {quote(self.column)} holds lists, on which `{option}` has no effect."
            raise SparsefxValueError(f"{context.where}: {problem}\n  Leave it out.")
        if is_text and not option and all(scan.are_ids for scan in scans):
            problem = f"column {quote(self.column)} holds ids, of which a text would lose those of one digit."
            raise SparsefxValueError(
                f'{context.where}: {problem}\n  Give what stands between them, as in `separator: " "`.'
            )
        length = self._length(scans, context)
        if is_text:
            words = self.as_text.words([WordsScan(cells=cells)], context)
            plain = [dataclasses.replace(scan, integers=False, listed=False, lists=None) for scan in scans]
            fit = dataclasses.replace(self.as_category.fit(plain, context), count=words.count)
            cells = words.cells
        else:
            fit = self.as_category.fit(scans, context)

        def finish(*fitted: Any) -> SequenceLayout:
            form = {"shape": [length], "dtype": "int64", "sparse": False}
            return SequenceLayout(**vars(fit.finish(*fitted)) | form, whole_words=cells.whole_words)

        return dataclasses.replace(fit, finish=finish)

    def _length(self, scans: Several[SequenceScan], context: Context) -> int:
        if self.max_length or context.earlier:
            return self.max_length or from_json(SequenceLayout, getattr(context.earlier, "layout", None)).size
        if (longest := max(scan.longest for scan in scans)) > _USUAL_LENGTH:
            problem = f"a row has {longest:,} items, and all rows would be padded to that."
            raise SparsefxValueError(f"{context.where}: {problem}\n  Set `max_length`.")
        return max(longest, 1)

    def ordered(self, rows: Rows, spelling: Spelling, cells: IdColumn) -> Tokens:
        """Each row's items or words, in their order."""
        if spelling.listed:
            return self.as_category.items(rows, spelling)
        words = Words(self.as_text, rows.context, cells)
        offsets, terms = unnest(counting.analyze(words.batch(rows), words.tokenize.options))
        coded = terms.dictionary_encode()
        return Tokens(coded.dictionary, coded.indices.to_numpy(), offsets)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedSequence]":
        return FittedSequence


def check_shared_ids(feature: Category | Sequence, owner: Feature) -> None:
    """Refuses the `owner` that a feature's `ids_of` names, if the two cannot have one vocabulary."""
    name = quote(feature.ids_of)
    if not isinstance(owner, Category | Sequence):
        raise ValueError(f"ids_of: {name} is a `{owner.kind}`. Name a `category` or a `sequence`.")
    if owner.ids_of:
        raise ValueError(f"ids_of: {name} has `ids_of` too. Name a feature that has ids of its own.")
    for side in (side for side in (feature, owner) if isinstance(side, Category)):
        if side.hash_buckets or side.has_mapping or (side.empty, side.unseen) != ("unseen", "own"):
            raise ValueError(
                "features that share ids take no `hash_buckets`, `empty` or `unseen`, and no mapping as "
                "their `vocabulary`. Leave that out."
            )


@dataclasses.dataclass(frozen=True)
class SequenceStatistics(CategoryStatistics):
    lengths: np.ndarray
    """How many rows have each length up to `max_length`, and then the longer ones."""


class FittedSequence(Fitted[Sequence, SequenceLayout, SequenceStatistics]):
    layout_type, statistics_type, profile_type = SequenceLayout, SequenceStatistics, SequenceProfile

    @property
    def _category(self) -> FittedCategory:
        """The category that gives an item its id."""
        return FittedCategory(self.name, self.feature.as_category, self.layout, self.context)

    @property
    def _words(self) -> Words:
        return Words(self.feature.as_text, self.context, IdColumn(whole_words=self.layout.whole_words))

    @property
    def ids(self) -> int:
        return self._category.id_count

    def encode(self, rows: Rows) -> tuple[np.ndarray, SequenceStatistics]:
        items, length = self.feature.ordered(rows, self.layout, self._words.cells), self.layout.size
        first = as_lists(rows.column.slice(0, 1))
        are_numbers = is_listed(first) and is_number(flattened(first)[0].values.type)
        ids, _ = self._category.spellings.look_up(items.terms, are_numbers)
        kept = np.minimum(lengths := np.diff(items.offsets), length)
        starts = items.offsets[:-1] if self.feature.truncate == "end" else items.offsets[1:] - kept
        row, place = np.nonzero(np.arange(length) < kept[:, None])
        padded = np.zeros((len(kept), length), np.int64)
        padded[row, place] = ids[items.ids[starts[row] + place]]
        present = counting.move_columns(counting.count(items).matrix, ids, self.ids, binary=True).indices
        by_length = np.bincount(np.minimum(lengths, length + 1), minlength=length + 2)
        return padded, SequenceStatistics(Frequencies.of(present), by_length[0], by_length)

    def profile(self, measured: Any, reference: Any, is_train: bool) -> SequenceProfile:
        *lengths, cut = measured.lengths.tolist()
        lengths[-1] += cut
        values = self._category.profile(measured, reference, is_train)
        return SequenceProfile(**vars(values), lengths=lengths, cut_rows=cut)

    def serving(self) -> Serving:
        feature, layout, category = self.feature, self.layout, self._category

        def encode(inputs: Tensors) -> Tensor:
            if layout.listed:
                items = category.items_in_graph(inputs[feature.column])
            else:
                words = self._words.tokenize.graph(inputs[feature.column])
                items = Terms(category.spellings.in_graph(words.values), words.splits)
            ids = category.to_ids().graph(items.values)
            rows = tf.RaggedTensor.from_row_splits(ids, items.splits, validate=False)
            rows = rows[:, -layout.size :] if feature.truncate == "start" else rows
            return rows.to_tensor(0, shape=[None, layout.size])

        shape: list[int | None] = [None] if layout.listed and not feature.separator else []
        forms = {feature.column: Form(shape=shape, dtype="string", sparse=False)}
        obstacle = None if layout.listed else why_not_in_graph(feature.tokens)
        return Serving(forms, encode, optional=True, obstacle=obstacle, remedy="Give it lists of its words.")

    def column_names(self) -> list[str] | None:
        return self._category.column_names()

    def moved_since(self, earlier: SequenceLayout) -> str | None:
        return self._category.moved_since(earlier)
