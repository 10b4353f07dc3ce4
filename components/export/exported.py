"""An exported model, loaded to answer for the rows of a source."""

import codecs
import contextlib
import re
from collections.abc import Collection, Iterator
from typing import Any

import tensorflow as tf

from sparsefx.components.columns.alignment import count_rows, cut
from sparsefx.components.columns.column import Batch
from sparsefx.components.config.loading import refuse_callables
from sparsefx.components.config.stored import marked_callables
from sparsefx.components.features.base import Tensors
from sparsefx.components.io import files
from sparsefx.components.runtime.isolation import loadable
from sparsefx.schemas.errors import SparsefxValueError, printable

from .description import EXTRA, read_description
from .feeds import ColumnFeed, FeatureFeed, Feed
from .new_rows import NewRows, new_rows

CALL_ROWS = 4096
CALL_BYTES = 1 << 19
"""Of cells, in one call of the model. Character n-grams take hundreds of times their text."""
GROWN_BYTES = 64 << 20


class ExportedModel:
    def __init__(self, path: str) -> None:
        self.description = description = read_description(path)
        self.feed: Feed = ColumnFeed(description.inputs)
        if description.features:
            refuse_callables(marked_callables(description.features.options), "an exported model")
            self.feed = FeatureFeed(description.features.fitted(files.join(path, EXTRA)))
        try:
            with loadable(path) as plain:
                self._saved = tf.saved_model.load(plain)
        except (OSError, tf.errors.OpError) as error:
            cause = printable(str(error).strip().split("\n")[0][:200])
            raise SparsefxValueError(
                f"{path} cannot be loaded: {cause}\n  Copy or export it again."
            ) from None

    def rows_of(self, data: Any) -> contextlib.AbstractContextManager[NewRows]:
        return new_rows(data, self.feed.columns(), self.description)

    def answer(self, rows: NewRows, kept: Collection[str] = ()) -> Iterator[tuple[Batch, Tensors]]:
        """Each batch, which also has the columns `kept`, with the model's outputs."""
        for whole in rows.batches([*self.feed.columns(), *kept], self.feed.check):
            most = min(CALL_ROWS, GROWN_BYTES // (self.feed.row_bytes(whole) + 1))
            count, size = count_rows(whole), sum(column.values.nbytes for column in whole.values())
            step = max(min(most, count * CALL_BYTES // (size + 1)), 1)
            for start in range(0, count, step):
                yield (batch := cut(whole, start, start + step)), self(batch)

    def __call__(self, batch: Batch) -> Tensors:
        try:
            return getattr(self._saved, self.feed.function)(self.feed.tensors(batch))
        except tf.errors.InvalidArgumentError as error:
            cause = _cause(error)
        # A graph names no row, so halves are tried until one is left.
        if (rows := count_rows(batch)) > 1:
            self(cut(batch, 0, rows // 2))
            self(cut(batch, rows // 2, rows))
        raise SparsefxValueError(
            f"{batch[self.feed.columns()[0]].where(0)}: {cause}\n"
            "  Mend that row, or fit a model that takes it."
        )


def _cause(error: tf.errors.OpError) -> str:
    """The line of a graph's error that says what is wrong, without the stack around it."""
    line = error.message.partition("[[{{")[0].strip().split("\n")[-1]
    if asserted := re.fullmatch(r"assertion failed: \[(.*)\]", line):
        line = codecs.decode(asserted[1], "unicode_escape").encode("latin-1").decode(errors="replace")
    return printable(line[:400])
