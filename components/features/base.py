"""What every kind of feature provides. The steps call these methods in the order in which they stand.

Modules of kinds import TensorFlow inside methods: a config must be checked, and ExampleGen run, without it.
"""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.column import Batch
from sparsefx.components.io import files
from sparsefx.components.options import Options
from sparsefx.components.records.values import Refuse
from sparsefx.components.records.vocabulary import read_terms, write_terms
from sparsefx.components.text.options import CountOptions
from sparsefx.schemas.errors import quote

from .statistics import Tally

if TYPE_CHECKING:
    from sparsefx.components.text.counting import TermCounts

Layout = dict[str, Any]
"""What the data decided about a feature, as JSON. `shape`, `dtype` and `sparse` describe one raw row."""

Tensors = Mapping[str, Any]
T = TypeVar("T")


def form(shape: list[Any], dtype: str, *, sparse: bool = False) -> Layout:
    return {"shape": shape, "dtype": dtype, "sparse": sparse}


class Feature(Options):
    kind: str
    column: str = ""
    """The input column. It defaults to the feature's name."""

    transform_keys: ClassVar[frozenset[str]] = frozenset()
    """The options that only Transform reads. Changing one does not run ExampleGen again."""

    def to_dict(self) -> dict[str, Any]:
        return {"kind": self.kind} | {key: value for key, value in self if key in self.model_fields_set}

    def raw_options(self) -> dict[str, Any]:
        """The options that ExampleGen reads."""
        return {key: value for key, value in self.to_dict().items() if key not in self.transform_keys}

    def columns(self) -> list[str]:
        return [self.column]

    def assets(self) -> dict[str, str]:
        """By option, the files that encoding reads. The output keeps a copy of each, for new data."""
        return {}

    def row_bytes(self) -> int:
        """What a row can take in memory beyond its cells. It bounds the rows of a shard."""
        return 0

    # ExampleGen

    def survey(self, batch: Batch, fitted: "Fitted") -> dict[str, Any]:
        """Facts about one batch of any split, as JSON."""
        return {}

    def settle(self, facts: list[dict[str, Any]], fitted: "Fitted") -> Layout:
        """The layout, as far as the facts of all batches decide it. The first batch is of `train`."""
        return {}

    def resolved(self, layout: Layout) -> "Feature":
        """The feature that does the work from here on, where the data decides the kind."""
        return self

    def vocabularies(self) -> dict[str, CountOptions]:
        """The vocabularies to fit on what `count` gives: over the rows of `train`, or of `all` splits."""
        return {}

    def count(self, batch: Batch, fitted: "Fitted") -> "TermCounts":
        raise NotImplementedError

    def fit(self, vocabularies: dict[str, pa.Array], fitted: "Fitted") -> Layout:
        """Writes the feature's files, and returns the rest of its layout."""
        return {}

    def encode(self, batch: Batch, counts: "TermCounts | None", fitted: "Fitted") -> tuple[Any, Tally]:
        """The raw rows, as `encode_examples` takes them. `counts` is what `count` gave, if that was kept."""
        raise NotImplementedError

    def describe(self, tally: Tally, train: Tally, fitted: "Fitted") -> dict[str, Any]:
        """One split's profile, as JSON. Warns of what looks wrong.

        For the split that was fitted on, `tally is train`. For new data, `train` is a copy of `tally`.
        """
        return {}

    # Transform

    def review(self, profiles: list[dict[str, Any]], fitted: "Fitted") -> None:
        """Refuses, or warns of, a transform that does not suit the data."""

    def statistic_shapes(self, fitted: "Fitted") -> dict[str, list[int]]:
        return {}

    def statistics(self, train: Tally, fitted: "Fitted") -> dict[str, np.ndarray]:
        """The float64 constants of the transform, with the shapes that `statistic_shapes` states."""
        return {}

    def check(self, raw: Any, refuse: Refuse) -> None:
        """Refuses, by its row, a raw value that the transform is not defined for."""

    def transform(self, raw: Any, statistics: Tensors, fitted: "Fitted") -> Any:
        return raw

    # Serving

    def why_not_served(self) -> str | None:
        return None

    def may_be_absent(self) -> bool:
        """Whether a tf.Example may lack the column, which is then an empty cell."""
        return False

    def serving_inputs(self, fitted: "Fitted") -> dict[str, Layout]:
        """The `form` of one row of each column that `serve` takes."""
        return {self.column: fitted.raw_form}

    def serve(self, inputs: Tensors, fitted: "Fitted") -> Any:
        """The twin of `encode`, in TensorFlow ops."""
        return inputs[self.column]


@dataclasses.dataclass
class Fitted:
    """A feature with what ExampleGen learned: its layout, and its files under `folder`."""

    name: str
    options: Feature
    folder: str
    layout: Layout = dataclasses.field(default_factory=dict)
    _loaded: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_loaded": {}}

    def once(self, key: str, load: Callable[[], T]) -> T:
        """What `load` gives, kept for this worker's later batches."""
        if key not in self._loaded:
            self._loaded[key] = load()
        return self._loaded[key]

    def with_layout(self, more: Layout) -> "Fitted":
        return Fitted(self.name, self.options, self.folder, self.layout | more)

    @functools.cached_property
    def feature(self) -> Any:
        """The feature, reading its copies of the files that its options name."""
        copies = {key: self.asset_path(key, path) for key, path in self.options.assets().items()}
        return self.options.model_copy(update=copies).resolved(self.layout)

    @property
    def where(self) -> str:
        return f"feature {quote(self.name)}"

    @property
    def raw_form(self) -> Layout:
        return {key: self.layout[key] for key in ("shape", "dtype", "sparse")}

    @property
    def vocabulary(self) -> pa.LargeStringArray:
        return self.once("vocabulary", lambda: pa.array(read_terms(self._vocabulary_path), pa.large_string()))

    def write_vocabulary(self, terms: list[str]) -> None:
        write_terms(self._vocabulary_path, terms)

    def asset_path(self, key: str, original: str) -> str:
        return files.join(self.folder, "assets", self.name, key + os.path.splitext(original)[1])

    @property
    def _vocabulary_path(self) -> str:
        return files.join(self.folder, "vocabulary", f"{self.name}.txt")
