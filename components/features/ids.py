"""For the kinds that give one id a row, as a number or as a one-hot row."""

from typing import Literal, TypeVar

import numpy as np

from sparsefx.components.columns.column import Batch

from .base import Feature, Fitted, L, S, Tensor, Tensors, Transform

MOST_IDS = 2**31 - 3

I = TypeVar("I", bound="IdFeature")  # noqa: E741


class IdFeature(Feature):
    output: Literal["id", "one_hot", "number"] = "id"
    """An int64 id, a SparseTensor with a 1 in the id's column, or the id as a float32."""

    def transform_keys(self) -> set[str]:
        return {"output"}


class FittedIds(Fitted[I, L, S]):
    @property
    def id_count(self) -> int:
        raise NotImplementedError

    @property
    def ids(self) -> int | None:
        return None if self.feature.output == "number" else self.id_count

    def ids_of(self, batch: Batch) -> np.ndarray:
        """-1 is no id, and an empty one-hot row."""
        raise NotImplementedError

    def ids_in_graph(self, raw: Tensor) -> Tensor:
        """The twin of `ids_of`, from the raw tensor."""
        return raw

    def transform(self) -> Transform[S]:
        return Transform(self._apply)

    def _apply(self, raw: Tensor, constants: Tensors) -> Tensor:
        import tensorflow as tf

        ids = tf.ensure_shape(self.ids_in_graph(raw), [None])
        if self.feature.output != "one_hot":
            return ids if self.feature.output == "id" else tf.cast(ids, tf.float32)
        rows = tf.where(ids >= 0)[:, 0]
        shape = [tf.size(ids, tf.int64), self.id_count]
        return tf.SparseTensor(
            tf.stack([rows, tf.gather(ids, rows)], 1), tf.ones_like(rows, tf.float32), shape
        )
