"""What a kind of feature provides, by the stage that asks for it.

A `Feature` is the kind's options, and scans the data for its layout. With that layout it is a `Fitted`,
which encodes rows and declares its `Transform` and its `Serving`.

Modules of kinds import TensorFlow inside functions: a config must be checked, and ExampleGen run, without it.
"""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

import numpy as np

from sparsefx.components.columns.column import Batch
from sparsefx.components.options import FlatOptions
from sparsefx.components.records.examples import Encodable
from sparsefx.components.records.values import Refuse
from sparsefx.components.text.counting import TermCounts
from sparsefx.components.text.options import CountOptions
from sparsefx.components.text.vocabulary import TermStatistics
from sparsefx.schemas.layouts import Form, Layout
from sparsefx.schemas.manifest import Checksum
from sparsefx.schemas.profiles.base import Profile
from sparsefx.schemas.record import Json, from_json, record

from .context import Context
from .order import OrderFit
from .places import same_columns, same_ids
from .recognition import ColumnSummary, Proposal
from .statistics import Statistics

Tensor = Any
"""A dense or a sparse tensor of TensorFlow's."""
Tensors = Mapping[str, Tensor]
Scope = Literal["train", "all"]
"""The splits whose rows a vocabulary is fitted on."""

F = TypeVar("F", bound="Feature")
L = TypeVar("L", bound=Layout)
S = TypeVar("S", bound=Statistics)


@record
class Scan:
    """What one batch showed of a feature."""

    def files_read(self) -> dict[str, Checksum]:
        """The files that its cells name. ExampleGen runs again when one changes."""
        return {}


@dataclasses.dataclass(frozen=True)
class VocabularyFit:
    """Asks for a pass that counts terms, since the layout depends on them."""

    count: Callable[[Batch], TermCounts]
    vocabularies: Mapping[Scope, CountOptions]
    finish: Callable[[Mapping[Scope, TermStatistics]], Layout]
    """From the sorted terms of each vocabulary. It also writes the feature's files."""
    may_be_empty: bool = False


@dataclasses.dataclass(frozen=True)
class Transform(Generic[S]):
    """A feature's way from its raw tensor to its final one. By default, they are the same."""

    apply: Callable[[Tensor, Tensors], Tensor] = lambda raw, constants: raw
    shapes: Mapping[str, list[int]] = dataclasses.field(default_factory=dict)
    """Those of the constants that `apply` gets."""
    constants: Callable[[S], Mapping[str, np.ndarray]] = lambda train: {}
    """Their float64 values, from the statistics of `train`."""
    needs_rows: bool = False
    """Whether `apply` calls an analyzer of tf.Transform, which must then see every row of `train`."""
    validate: Callable[[Sequence[Any]], object] = lambda profiles: None
    """Before the analysis: refuses, or warns of, options that do not suit the splits' profiles."""
    check: Callable[[Tensor, Refuse], None] = lambda raw, refuse: None
    """For each batch: refuses, by its row, a raw value that `apply` is not defined for."""
    feed: Callable[[Tensor], Tensor] = lambda raw: raw
    """For each batch: what the graph takes, where new data has raw values that the fitted data had not."""
    unlabelled: Callable[[Tensor], np.ndarray] | None = None
    """For each batch of new data, where only labels read the feature: which raw values are empty cells."""
    no_label: int = -1
    """What stands there in a label of integers."""

    def with_unlabelled(self, is_empty: Callable[[Tensor], np.ndarray], stand_in: object) -> Self:
        """For new data whose empty cells are unlabelled rows. The graph gets `stand_in` in their place."""

        def feed(raw: Tensor) -> Tensor:
            import tensorflow as tf

            return self.feed(tf.where(is_empty(raw), tf.constant(stand_in, raw.dtype), raw))

        return dataclasses.replace(self, feed=feed, unlabelled=is_empty)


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

    # The config

    def columns(self) -> list[str]:
        return [self.column]

    def made_of(self) -> list[str]:
        """The other features that it is computed from. Its context then has them, fitted."""
        return []

    def check_parts(self, parts: Mapping[str, "Feature"]) -> None:
        """Raises ValueError if one of those does not suit it."""

    def transform_keys(self) -> set[str]:
        """The fields that only Transform reads. Changing one does not run ExampleGen again."""
        return set()

    def id_options(self) -> dict[str, Any]:
        """The options that decide what its ids or columns mean, which `extends` lets nobody change."""
        return {}

    def raw(self) -> Self:
        """The feature as ExampleGen sees it."""
        kept = self.model_fields_set - self.transform_keys()
        return self.model_construct(**{key: value for key, value in self if key in kept})

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind} | super().to_dict()

    def assets(self) -> dict[str, str]:
        """By option, the files that encoding reads. The output keeps a copy of each, for new data."""
        return {}

    @classmethod
    def propose(cls, column: ColumnSummary) -> Proposal | None:
        """What `init` writes for a column that is of this kind."""
        return None

    # Fitting

    def row_bytes(self, batch: Batch) -> int | np.ndarray:
        """What each row can take in memory beyond its cells. It bounds the rows of a shard."""
        return 0

    def scan(self, batch: Batch, context: Context) -> Scan:
        """Looks at one batch of any split, and gives a `scan_type`."""
        return Scan()

    def check_rows(self, batch: Batch, context: Context) -> None:
        """Raises `BadRow` for a cell that no layout could hold. Asked only where bad rows are skipped."""
        self.scan(batch, context)

    def warn_of(self, scans: Sequence[Any], context: Context) -> None:
        """Warns once of what the scans of all batches show, for new data too."""

    def infer(self, scans: Sequence[Any], context: Context) -> Layout | VocabularyFit | OrderFit:
        """The layout, from the scans of all batches. The first is of `train`."""
        raise NotImplementedError

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[Fitted[Any, Any, Any]]":
        raise NotImplementedError

    def fitted(self, layout: Json, context: Context) -> "AnyFitted":
        kind = self.fitted_type(layout)
        return kind(self, from_json(kind.layout_type, layout), context)


@dataclasses.dataclass(frozen=True)
class Fitted(Generic[F, L, S]):
    """A feature with what ExampleGen learned: its layout, and the files of its context."""

    feature: F
    layout: L
    context: Context

    layout_type: ClassVar[type[Layout]] = Layout
    statistics_type: ClassVar[type[Statistics]] = Statistics
    profile_type: ClassVar[type[Profile[Any]]] = Profile

    @property
    def name(self) -> str:
        return self.context.name

    @property
    def ids(self) -> int | None:
        """How many ids it can give, if it gives ids or their one-hot rows."""
        return None

    def moved_since(self, earlier: L) -> str | None:
        """How its ids differ in meaning from those of an earlier layout, its vocabulary aside."""
        return None

    def column_names(self) -> Sequence[str] | None:
        """What each id or element of the final feature stands for, if more than its number says."""
        return None

    def for_new_data(self, scans: Sequence[Any]) -> Self | None:
        """The feature for new data that showed these scans. None leaves out a label that no row has."""
        return self

    def encode(self, batch: Batch, counts: TermCounts | None) -> tuple[Encodable, S]:
        """The raw rows, as `encode_examples` takes them. `counts` is what a `VocabularyFit` counted."""
        raise NotImplementedError

    def profile(self, found: S, reference: S, is_train: bool) -> Profile[Any]:
        """One split's figures, and its warnings. `reference` is the fitted `train`, where known."""
        return Profile()

    def transform(self) -> Transform[S]:
        return Transform()

    def keeps_vocabulary(self, raw: Tensor, final: Tensor, empty: Tensor | None) -> bool:
        """Whether the vocabulary, if there is one, still names what a user's function made of a batch.

        By default it names a sparse row's columns, or else the ids that `transform` gives; a kind that
        needs constants for those overrides this. `empty` is what the function makes of an empty sparse row.
        """
        if self.layout.sparse:
            return same_columns(raw, final, empty)
        if (transform := self.transform()).shapes or transform.needs_rows:
            return False
        import tensorflow as tf

        def trace() -> Any:
            apply, spec = transform.apply, tf.TensorSpec([None, *self.layout.shape], raw.dtype)
            return tf.function(lambda batch: apply(batch, {}), autograph=False).get_concrete_function(spec)

        return same_ids(self.context.once("ids", trace)(raw), final)

    def serving(self) -> Serving:
        (column,) = self.feature.columns()
        return Serving({column: self.layout.form}, lambda inputs: inputs[column])


AnyFitted = Fitted[Feature, Layout, Statistics]


def fitted_features(
    features: Mapping[str, Feature],
    layouts: Mapping[str, Json],
    folder: str,
    new_labels: Collection[str] = (),
) -> dict[str, AnyFitted]:
    """Those of `features` that have a layout. `folder` and `new_labels` are for their contexts."""
    found: dict[str, AnyFitted] = {}

    def fitted(name: str) -> AnyFitted:
        if name not in found:
            parts = [fitted(part) for part in features[name].made_of()]
            found[name] = features[name].fitted(
                layouts[name], Context(name, folder, name in new_labels, parts)
            )
        return found[name]

    return {name: fitted(name) for name in features if name in layouts}
