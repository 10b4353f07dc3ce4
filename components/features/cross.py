"""The `cross` kind: one id for each combination of other features' ids."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.hashing import SPLITMIX_ROUNDS, SPLITMIX_STEP, splitmix64
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import Layout
from sparsefx.schemas.profiles.values import HashedProfile
from sparsefx.schemas.record import Json

from .base import Feature, Serving, Tensor, Tensors
from .context import Context
from .ids import MOST_IDS, FittedIds, IdFeature
from .statistics import Frequencies
from .values import profile_values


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

    def columns(self) -> list[str]:
        return []

    def id_options(self) -> dict[str, Any]:
        return {"of": self.of, "hash_buckets": self.hash_buckets}

    def made_of(self) -> list[str]:
        return self.of

    def check_parts(self, parts: Mapping[str, Feature]) -> None:
        for name, part in parts.items():
            if isinstance(part, Cross):
                raise ValueError(f"{quote(name)} is a cross itself. List its features in its place.")
            if not isinstance(part, IdFeature):
                fix = "Add a `category` or `bucket` feature of its column, and name that."
                raise ValueError(f"{quote(name)} is a `{part.kind}`, which gives no id. {fix}")

    def infer(self, scans: Sequence[Any], context: Context) -> Layout:
        return Layout(shape=[], dtype="int64", sparse=False)

    @classmethod
    def fitted_type(cls, layout: Json) -> "type[FittedCross]":
        return FittedCross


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

    def ids_of(self, batch: Batch) -> np.ndarray:
        mixed = np.zeros(1, np.uint64)
        for part in self.context.parts:
            mixed = splitmix64(mixed + part.ids_of(batch).astype(np.uint64))
        return (mixed % np.uint64(self.id_count)).astype(np.int64)

    def encode(self, batch: Batch, counts: object) -> tuple[np.ndarray, Frequencies]:
        return (ids := self.ids_of(batch)), Frequencies.of(ids)

    def profile(self, found: Frequencies, reference: Frequencies, is_train: bool) -> HashedProfile:
        return HashedProfile(**vars(profile_values(found, reference)))

    def serving(self) -> Serving:
        parts: list[Serving] = [part.serving() for part in self.context.parts]

        def encode(inputs: Tensors) -> Tensor:
            import tensorflow as tf

            mixed = tf.constant(0, tf.uint64)
            for fitted, part in zip(self.context.parts, parts, strict=True):
                mixed += tf.cast(fitted.ids_in_graph(part.encode(inputs)), tf.uint64) + np.uint64(
                    SPLITMIX_STEP
                )
                for shift, factor in np.array(SPLITMIX_ROUNDS, np.uint64):
                    mixed = tf.bitwise.bitwise_xor(mixed, tf.bitwise.right_shift(mixed, shift)) * factor
            return tf.cast(mixed % np.uint64(self.id_count), tf.int64)

        # Of a column that is read as floats and as integers, the integers are served.
        forms = sorted((item for part in parts for item in part.inputs.items()), key=lambda own: own[1].dtype)
        return Serving(dict(forms), encode, optional=True)
