"""Layouts: what the data decided about a raw feature. A kind uses one of these, or extends `Layout`."""

import math
from typing import TYPE_CHECKING, Literal

from .record import record

if TYPE_CHECKING:
    from .spec import ExtendedTensorSpec


@record
class Form:
    """The shape, dtype and sparseness of one row of a tensor. None in `shape` is a size that varies."""

    shape: list[int | None]
    dtype: str
    sparse: bool

    @staticmethod
    def of(spec: "ExtendedTensorSpec") -> "Form":
        return Form(shape=spec.shape.as_list(), dtype=spec.dtype.name, sparse=spec.is_sparse)

    def spec(self, name: str) -> "ExtendedTensorSpec":
        from .spec import ExtendedTensorSpec

        return ExtendedTensorSpec(self.shape, self.dtype, name, is_sparse=self.sparse)

    def __str__(self) -> str:
        """Describes a batch of such rows, as in `sparse float32 [batch, 2320]`."""
        return f"{'sparse ' * self.sparse}{self.dtype} [{', '.join(['batch', *map(str, self.shape)])}]"


@record
class ColumnType:
    """How a column's cells are read."""

    kind: Literal["text", "number", "time", "list", "ids", "sparse"]
    gaps: Literal["none", "empty", "words", "any"] = "empty"
    """Which cells are gaps among numbers or times: none, empty ones, also `NA`, or any without a digit."""
    format: str | tuple[str, ...] | None = None
    """The format of a time, or the unit of a Unix time. Several formats are tried in order."""
    last_year: int = 2068
    """The latest year that a year of two digits can mean."""
    timezone: str | None = None
    """The zone to whose clock a time with an offset is turned. Without one, it keeps its own clock."""
    fitted_zone: str | None = None
    """The zone of the fitted column's Arrow type, which is used where `timezone` is not set."""
    separator: str | None = None
    """What stands between the values of a list."""
    decimal: str | None = None
    thousands: str | None = None
    """The decimal and thousands marks of the fitted files, assumed for a file that does not show its own."""
    unit: str | None = None
    """The unit of the fitted numbers: a currency, `%`, `seconds`, or "" for none. None accepts any unit."""
    na_values: tuple[str, ...] = ()
    """The cells that `read` named as gaps."""


@record
class Layout:
    """One raw row, as ExampleGen stores it."""

    shape: list[int]
    dtype: str
    sparse: bool
    types: dict[str, ColumnType] | None = None
    """The types of the columns that the feature reads. A fit of format 1 has none."""

    @property
    def form(self) -> Form:
        return Form(shape=[*self.shape], dtype=self.dtype, sparse=self.sparse)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def width(self) -> int:
        """The number of columns that a row's entries can fall in."""
        return self.shape[0]

    @property
    def vocabulary_size(self) -> int:
        return self.width

    @property
    def holds_ids(self) -> bool:
        """Whether a raw row's numbers are places in the feature's vocabulary, if it has one."""
        return True

    def remark(self) -> str:
        """What a run's summary adds after the feature's shape."""
        return ""

    def notes(self, name: str) -> list[str]:
        """Lines for a run's summary."""
        return []


@record
class SparseLayout(Layout):
    index_base: int
    """What is subtracted from the indices of a file that does not say where they start."""
    label: Literal["sparse"] | None = None


@record
class DenseLayout(Layout):
    """A dense row. Where float32 would be wrong, `columns` are float64 and are stored as their digits."""

    columns: dict[str, Layout]
    range: tuple[float, float]
    """The lowest and the highest value of any split."""
    label: Literal["numbers"] | None = None
    takes_fractions: bool = False
    """Whether new data may have fractions, although the fitted rows and a request have int64."""


@record
class BucketLayout(DenseLayout):
    boundaries: list[float]
    is_exact: bool = False
    """Whether a value that float32 would round across a boundary is stored on its own side."""

    def remark(self) -> str:
        return f", {len(self.boundaries) + 1:,} buckets"


@record
class RawLayout(DenseLayout):
    gaps: bool
    """Whether any split has an empty cell."""


@record
class TimeLayout(Layout):
    """A raw value is microseconds since 1970: on the time's own clock, in UTC, or both, as the parts need."""

    range: tuple[int, int]
    """The earliest and the latest time of any split."""
    integers: bool
    """Whether a request brings a Unix time as an integer, and not as text."""


@record
class ImageLayout(Layout):
    as_shown: bool = False
    """Whether images are turned upright, put on white, and shrunk with antialiasing."""


@record
class Spelling:
    """How a category's cells are read."""

    listed: bool
    integers: bool
    label: Literal["classes"] | None = None
    is_tidy: bool = False
    """Whether a lookup ignores surrounding spaces and the Unicode form. In format 1 it did not."""
    numerals: bool = False
    times: bool = False
    """Whether all values are numbers or truth values, or else ISO times, and so are found by their value."""


@record
class CategoryLayout(Layout, Spelling):
    values: int
    """The size of the vocabulary, or the number of ids of a hashed feature."""
    rare: int = 0
    """How many values of `train` are so rare that they share the id of unseen ones."""
    hashed: bool = False
    unseen_at: int | None = None
    """The id of unseen values, where `extends` added others after it. The vocabulary has a stand-in there."""
    is_padded: bool = False
    """Whether its ids are those of a sequence: 0 is padding, which counts among `values`, and 1 is unseen."""

    @property
    def vocabulary_size(self) -> int:
        return self.values

    @property
    def unseen_id(self) -> int:
        return self.values if self.unseen_at is None else self.unseen_at

    @property
    def holds_ids(self) -> bool:
        return self.listed

    def remark(self) -> str:
        if self.hashed:
            return f", hashed to {self.values:,} ids"
        return f", {self.values - self.is_padded:,} values" + (
            f" and {self.rare:,} rare ones" if self.rare else ""
        )


@record
class SequenceLayout(CategoryLayout):
    whole_words: bool = False
    """Whether combining marks continue a word of a text, as in `IdColumn`."""

    @property
    def holds_ids(self) -> bool:
        return True


@record
class IdColumn:
    """How a column holds its words: as text, as lists of tokens, or as lists of word ids."""

    listed: bool | None = None
    first_row: list[str | None] | None = None
    """Whether cells are lists, and the first row's words. Both are None for a column of text."""
    whole_words: bool = False
    """Whether combining marks continue a word, whatever `token_pattern` says."""


@record
class WordsLayout(Layout, IdColumn):
    def notes(self, name: str) -> list[str]:
        if self.first_row is None:
            return []
        words = " ".join("<unknown>" if word is None else word for word in self.first_row)
        return [f"{name}, first row as words: {words}"]


@record
class EmbeddingLayout(WordsLayout):
    table: tuple[int, int]
    terms: int
    """The distinct terms of `train`, with a vector or without."""
    beyond_train: bool = False
    """Whether the table also has the file's words that `train` lacks."""

    @property
    def width(self) -> int:
        return self.table[0]
