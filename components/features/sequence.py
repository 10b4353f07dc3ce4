"""The `sequence` kind: the items of a list, or the words of a text, as ids in their order."""

import dataclasses
from collections.abc import Sequence as Several
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pydantic

from sparsefx.components import limits
from sparsefx.components.columns.arrays import is_number, unnest
from sparsefx.components.columns.categories import as_lists, flattened, is_listed
from sparsefx.components.columns.cells import as_text
from sparsefx.components.columns.numerals import matches
from sparsefx.components.lazy import Tensor, Tensors, tf
from sparsefx.components.ops import Chain
from sparsefx.components.text import counting
from sparsefx.components.text.graph import Terms
from sparsefx.components.text.options import TokenOptions
from sparsefx.components.text.patterns import why_not_in_graph
from sparsefx.components.text.tokens import Tokens
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import CategoryLayout, Form, IdColumn, SequenceLayout, Spelling
from sparsefx.schemas.profiles.values import SequenceProfile
from sparsefx.schemas.record import Json, from_json, record

from .base import Serving
from .category import Category, CategoryScan, CategoryStatistics, FittedCategory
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
    """Whether its texts are all such as `1 14 22`."""


class Sequence(Category):
    """Ids in their order: of the items of a list, or of the words of a text. 0 is padding, and 1 unknown."""

    kind: Literal["sequence"] = "sequence"  # type: ignore[assignment]
    max_length: Annotated[int, pydantic.Field(ge=1, le=limits.SEQUENCE_LENGTH)] | None = None
    """The ids of a row. It defaults to those of the longest row of `train`."""
    truncate: Literal["end", "start"] = "end"
    """Where a longer row is cut."""
    tokens: TokenOptions = pydantic.Field(default_factory=TokenOptions)

    # These are a category's options, and fixed here.
    vocabulary: ClassVar = None  # type: ignore[misc]
    hash_buckets: ClassVar = None  # type: ignore[misc]
    empty: ClassVar = "unseen"  # type: ignore[misc]
    unseen: ClassVar = "own"  # type: ignore[misc]
    output: ClassVar = "id"  # type: ignore[misc]

    scan_type: ClassVar = SequenceScan
    groups_rows: ClassVar = False
    pads: ClassVar = True

    @classmethod
    def propose(cls, column: Any) -> None:
        return None

    @property
    def as_text(self) -> Tokenized:
        return Tokenized.model_construct(kind="text", column=self.column, tokens=self.tokens)

    def id_options(self) -> dict[str, Any]:
        return super().id_options() | self.as_text.id_options()

    def paths(self) -> list[str]:
        return self.tokens.paths()

    def inputs(self, layout: CategoryLayout | None = None) -> Inputs:
        length = layout.size if layout else self.max_length or _USUAL_LENGTH
        return dataclasses.replace(
            self.as_text.inputs(), columns=super().inputs(layout).columns, row_bytes=32 * length
        )

    def scan(self, rows: Rows) -> SequenceScan:
        found, longest = CategoryScan.of(rows.column), 0
        is_text = not (found.listed or found.lists)
        if not self.max_length:
            spelling = Spelling(listed=not is_text, integers=False)
            lengths = np.diff(self.ordered(rows, spelling, IdColumn(whole_words=True)).offsets)
            longest = int(lengths.max(initial=0, where=rows.in_train))
        are_ids = is_text and bool(matches(as_text(rows.column).drop_null(), r"^[\d\s,;|]*$").all())
        return SequenceScan(**vars(found), longest=longest, are_ids=are_ids)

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
            fit, cells = dataclasses.replace(super().fit(plain, context), count=words.count), words.cells
        else:
            fit = super().fit(scans, context)

        def finish(*found: Any) -> SequenceLayout:
            form = {"shape": [length], "dtype": "int64", "sparse": False}
            return SequenceLayout(**vars(fit.finish(*found)) | form, whole_words=cells.whole_words)

        return dataclasses.replace(fit, finish=finish)

    def _length(self, scans: Several[SequenceScan], context: Context) -> int:
        if self.max_length or context.earlier:
            return self.max_length or from_json(SequenceLayout, getattr(context.earlier, "layout", None)).size
        if (longest := max(scan.longest for scan in scans)) > _USUAL_LENGTH:
            problem = f"a row has {longest:,} items, and all rows would be padded to that."
            raise SparsefxValueError(f"{context.where}: {problem}\n  Set `max_length`.")
        return max(longest, 1)

    def ordered(self, rows: Rows, spelling: Spelling, cells: IdColumn) -> Tokens:
        if spelling.listed:
            return self.items(rows, spelling)
        words = Words(self.as_text, rows.context, cells)
        offsets, terms = unnest(counting.analyze(words.batch(rows), words.tokenize.options))
        coded = terms.dictionary_encode()
        return Tokens(coded.dictionary, coded.indices.to_numpy(), offsets)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedSequence]":
        return FittedSequence


@dataclasses.dataclass(frozen=True)
class SequenceStatistics(CategoryStatistics):
    lengths: np.ndarray
    """The rows of each length up to `max_length`, and then the longer ones."""


class FittedSequence(FittedCategory):
    feature: Sequence
    layout: SequenceLayout

    layout_type: ClassVar = SequenceLayout
    statistics_type: ClassVar = SequenceStatistics
    profile_type: ClassVar = SequenceProfile

    @property
    def _words(self) -> Words:
        return Words(self.feature.as_text, self.context, IdColumn(whole_words=self.layout.whole_words))

    def encode(self, rows: Rows) -> tuple[np.ndarray, SequenceStatistics]:
        found, length = self.feature.ordered(rows, self.layout, self._words.cells), self.layout.size
        are_numbers = is_listed(cell := as_lists(rows.column.slice(0, 1))) and is_number(
            flattened(cell)[0].values.type
        )
        ids, _ = self.spellings.look_up(found.terms, are_numbers)
        kept = np.minimum(lengths := np.diff(found.offsets), length)
        starts = found.offsets[:-1] if self.feature.truncate == "end" else found.offsets[1:] - kept
        padded, (row, place) = (
            np.zeros((len(kept), length), np.int64),
            np.nonzero(np.arange(length) < kept[:, None]),
        )
        padded[row, place] = ids[found.ids[starts[row] + place]]
        present = counting.move_columns(counting.count(found).matrix, ids, self.id_count, binary=True).indices
        by_length = np.bincount(np.minimum(lengths, length + 1), minlength=length + 2)
        return padded, SequenceStatistics(Frequencies.of(present), by_length[0], by_length)

    def profile(self, found: Any, reference: Any, is_train: bool) -> SequenceProfile:
        *lengths, cut = found.lengths.tolist()
        lengths[-1] += cut
        return SequenceProfile(
            **vars(super().profile(found, reference, is_train)), lengths=lengths, cut_rows=cut
        )

    def transform(self, train: Any) -> Chain:
        return Chain()

    def serving(self) -> Serving:
        feature, layout = self.feature, self.layout

        def encode(inputs: Tensors) -> Tensor:
            if layout.listed:
                items = self.items_in_graph(inputs[feature.column])
            else:
                words = self._words.tokenize.graph(inputs[feature.column])
                items = Terms(self.spellings.in_graph(words.values), words.splits)
            rows = tf.RaggedTensor.from_row_splits(
                self.to_ids().graph(items.values), items.splits, validate=False
            )
            rows = rows[:, -layout.size :] if feature.truncate == "start" else rows
            return rows.to_tensor(0, shape=[None, layout.size])

        form = Form(
            shape=[None] if layout.listed and not feature.separator else [], dtype="string", sparse=False
        )
        obstacle, remedy = (
            None if layout.listed else why_not_in_graph(feature.tokens),
            "Give it lists of its words.",
        )
        return Serving({feature.column: form}, encode, optional=True, obstacle=obstacle, remedy=remedy)
