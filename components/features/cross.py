"""The `cross` kind: one id for each combination of other features' ids."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.ops import Combine
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import Layout
from sparsefx.schemas.profiles.values import HashedProfile
from sparsefx.schemas.record import Json

from .base import Feature, Serving
from .context import Context, Inputs, Rows
from .ids import MOST_IDS, FittedIds, IdFeature, profile_values
from .statistics import Frequencies


class Cross(IdFeature):
    """A hashed id for each combination of other features' ids."""

    kind: Literal["cross"] = "cross"
    of: Annotated[list[str], pydantic.Field(min_length=2)]
    """Features of the kinds `category` and `bucket`."""
    hash_buckets: Annotated[int, pydantic.Field(ge=1, le=MOST_IDS)]
    """The number of ids."""

    @pydantic.model_validator(mode="after")
    def _check_of(self) -> Self:
        if len(set(self.of)) < len(self.of):
            raise ValueError("of: lists a feature twice. List each once.")
        return self

    def id_options(self) -> dict[str, Any]:
        return {"of": self.of, "hash_buckets": self.hash_buckets}

    def inputs(self, layout: Any = None) -> Inputs:
        return Inputs({}, features=self.of)

    def fit(self, scans: Sequence[Any], context: Context) -> Layout:
        return Layout(shape=[], dtype="int64", sparse=False)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedCross]":
        return FittedCross


def check_part(name: str, part: Feature) -> None:
    if isinstance(part, Cross):
        raise ValueError(f"{quote(name)} is a cross itself. List its features in its place.")
    if not isinstance(part, IdFeature):
        fix = "Add a `category` or `bucket` feature of its column, and name that."
        raise ValueError(f"{quote(name)} is a `{part.kind}`, which does not give one id. {fix}")


@dataclasses.dataclass(frozen=True)
class FittedCross(FittedIds[Cross, Layout, Frequencies]):
    statistics_type, profile_type = Frequencies, HashedProfile

    def __post_init__(self) -> None:
        for part in self.context.parts:
            if part.layout.sparse:
                raise SparsefxValueError(
                    f"{self.context.where}: {quote(part.name)} has a list in each row, and a cross takes one "
                    "id.\n  Leave it out of `of`."
                )

    @property
    def id_count(self) -> int:
        return self.feature.hash_buckets

    def encode(self, rows: Rows) -> tuple[np.ndarray, Frequencies]:
        parts = [part.to_ids().batch(raw) for part, raw in zip(self.context.parts, rows.parts, strict=True)]
        return (ids := Combine(self.id_count).batch(parts)), Frequencies.of(ids)

    def profile(self, measured: Frequencies, reference: Frequencies, is_train: bool) -> HashedProfile:
        return HashedProfile(**vars(profile_values(measured, reference)))

    def serving(self) -> Serving:
        parts = [(part.to_ids(), part.serving()) for part in self.context.parts]

        def encode(inputs: Tensors) -> Tensor:
            ids = [to_ids.graph(served.encode(inputs)) for to_ids, served in parts]
            return Combine(self.id_count).graph(ids)

        # Of a column that is read as floats and as integers, the integers are served.
        forms = [item for _, served in parts for item in served.inputs.items()]
        return Serving(dict(sorted(forms, key=lambda item: item[1].dtype)), encode, optional=True)
