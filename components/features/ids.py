"""For the kinds that give one id a row, as a number or as a one-hot row."""

from collections.abc import Callable
from typing import Any, Literal, Self, TypeVar

import numpy as np

from sparsefx.components.ops import Cast, Chain, OneHot
from sparsefx.schemas.profiles.values import ValuesProfile

from .base import Feature, Fitted, L, S
from .statistics import Frequencies

MOST_IDS = 2**31 - 3

I = TypeVar("I", bound="IdFeature")  # noqa: E741


class IdFeature(Feature):
    output: Literal["id", "one_hot", "number"] = "id"
    """An int64 id, a SparseTensor with a 1 in the id's column, or the id as a float32."""

    def raw(self) -> Self:
        return self.without("output")


class FittedIds(Fitted[I, L, S]):
    @property
    def id_count(self) -> int:
        raise NotImplementedError

    def to_ids(self) -> Chain:
        """The ops from the raw values to their ids. -1 is no id, and an empty one-hot row."""
        return Chain()

    @property
    def ids(self) -> int | None:
        return self.id_count if self.feature.output in ("id", "one_hot") else None

    def transform(self, train: Any) -> Chain:
        outputs: dict[str, Any] = {"one_hot": OneHot(self.id_count), "number": Cast("float32")}
        return Chain(self.to_ids(), outputs.get(self.feature.output))


def profile_values(
    measured: Frequencies, reference: Frequencies, spell: Callable[[np.ndarray], list[str]] | None = None
) -> ValuesProfile:
    """`spell` gives the values that ids stand for."""
    top = reference.commonest(200)
    names = spell(top) if spell else [f"id {id}" for id in top]
    return ValuesProfile(
        values=list(zip(names, measured.rows_of(top).tolist(), strict=True)),
        distinct=len(measured.columns),
        unseen=int(measured.rows[~np.isin(measured.columns, reference.columns)].sum()),
        singles=int((measured.rows == 1).sum()),
    )
