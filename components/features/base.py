"""What a kind of feature provides, in the order in which it is asked.

A `Feature` is the kind's options. It says what it reads, and from scans of that it decides its layout.
With the layout it is a `Fitted`, which encodes raw rows, and gives the ops before and after them.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar, cast

from sparsefx.components.columns.cells import as_text
from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.ops import Chain, Op
from sparsefx.components.options import FlatOptions
from sparsefx.components.records.examples import Encodable
from sparsefx.components.records.values import Refuse
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.options import CountOptions
from sparsefx.components.text.vocabulary import TermStatistics
from sparsefx.schemas.layouts import ColumnType, Form, Layout
from sparsefx.schemas.manifest import Checksum
from sparsefx.schemas.profiles.base import Profile
from sparsefx.schemas.record import Json, record

from .context import Context, Inputs, Rows
from .order import OrderFit
from .recognition import ColumnSummary, Proposal
from .statistics import Statistics

Scope = Literal["train", "all"]
"""The splits whose rows a vocabulary is fitted on."""

F = TypeVar("F", bound="Feature")
L = TypeVar("L", bound=Layout)
S = TypeVar("S", bound=Statistics)


@record
class Scan:
    """What one batch showed of a feature."""

    filled: bool = True
    """Whether any row has a value."""
    files: dict[str, Checksum] | None = None
    """The files that its cells name. ExampleGen runs again when one changes."""


@dataclasses.dataclass(frozen=True)
class VocabularyFit:
    """Asks for the terms of the rows to be counted, since the layout depends on them."""

    count: Callable[[Rows], TermCounts]
    vocabularies: Mapping[Scope, CountOptions]
    finish: Callable[[Mapping[Scope, TermStatistics]], Layout]
    """Gives the layout from the sorted terms of each vocabulary, and writes the feature's files."""
    may_be_empty: bool = False


@dataclasses.dataclass(frozen=True)
class SharedFit:
    """Asks for the terms of `train` to be counted into another feature's vocabulary, which it then takes."""

    owner: str
    count: Callable[[Rows], TermCounts]
    finish: Callable[[Any, Context], Layout]
    """Gives the layout from the owner's layout and context."""


@dataclasses.dataclass(frozen=True)
class Serving:
    """A feature's way from the columns of a request to its raw tensor."""

    inputs: Mapping[str, Form]
    encode: Callable[[Tensors], Tensor]
    """The twin of `Fitted.encode`, in TensorFlow ops."""
    optional: bool = False
    """Whether a tf.Example may lack the columns, which are then empty cells."""
    obstacle: str | None = None
    """Why no graph can repeat the feature, if that is so."""
    remedy: str = "Set `serve_from: counts` on it to serve from counts that you make."


class Feature(FlatOptions):
    kind: str
    column: str = ""
    """The input column. It defaults to the feature's name."""

    scan_type: ClassVar[type[Scan]] = Scan
    groups_rows: ClassVar[bool] = False
    """Whether episodes or means are likely to be asked for by its column, which is therefore kept."""
    may_be_label: ClassVar[bool] = True

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        """What `init` writes for a column that is of this kind."""
        return None

    def raw(self) -> Self:
        """A copy without the options that only Transform reads, whose change does not rerun ExampleGen."""
        return self

    def id_options(self) -> dict[str, Any]:
        """The options that decide what its ids or columns mean, which `extends` lets nobody change."""
        return {}

    def inputs(self, layout: Any = None) -> Inputs:
        """What it reads. A column whose type the data must show is text until there is a `layout`."""
        return Inputs({self.column: ColumnType(kind="text")})

    def scan(self, rows: Rows) -> Scan:
        """Looks at one batch of any split, and gives a `scan_type`. A row that it rejects may be skipped."""
        return Scan()

    def fit(self, scans: Sequence[Any], context: Context) -> Layout | VocabularyFit | SharedFit | OrderFit:
        """The layout, or the statistics that it depends on. The first scan is of `train`'s source."""
        return Layout(shape=[], dtype="string", sparse=False)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[Fitted[Any, Any, Any]]":
        raise NotImplementedError


@dataclasses.dataclass(frozen=True)
class Fitted(Generic[F, L, S]):
    """A feature with what ExampleGen learned: its layout, and the files of its context."""

    name: str
    feature: F
    layout: L
    context: Context

    layout_type: ClassVar[type[Layout]] = Layout
    statistics_type: ClassVar[type[Statistics]] = Statistics
    profile_type: ClassVar[type[Profile[Any]]] = Profile

    def encode(self, rows: Rows) -> tuple[Encodable, S]:
        """The raw rows, as `encode_examples` takes them, and their statistics. By default, the text."""
        return as_text(rows.column).fill_null(""), cast(S, Statistics())

    def profile(self, measured: S, reference: S, is_train: bool) -> Profile[Any]:
        """One split's figures, and its warnings. `reference` is the fitted `train`, where known."""
        return Profile()

    def content(self, raw: Encodable) -> Encodable:
        """The part of the raw rows that came from their cells, by which rows are compared."""
        return raw

    def check(self, raw: Tensor, refuse: Refuse) -> None:
        """Refuses, by its row, a raw value that the transform is not defined for."""

    def transform(self, train: S) -> Op:
        """The ops from the raw tensor to the final one. Ops that give ids must not look at `train`."""
        return Chain()

    def serving(self) -> Serving:
        return Serving({self.feature.column: self.layout.form}, lambda inputs: inputs[self.feature.column])

    @property
    def ids(self) -> int | None:
        """How many ids it can give, if it gives ids or their one-hot rows."""
        return None

    def column_names(self) -> Sequence[str] | None:
        """What each id or element of the final feature stands for, if more than its number says."""
        return None

    def moved_since(self, earlier: L) -> str | None:
        """How its ids differ in meaning from those of an earlier layout, its vocabulary aside."""
        return None


AnyFitted = Fitted[Feature, Layout, Statistics]
