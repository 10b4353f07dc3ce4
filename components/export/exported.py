"""An exported model, loaded to answer for the rows of a source."""

import codecs
import contextlib
import copy
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, Self

import tensorflow as tf

from sparsefx.components.columns.alignment import count_rows, cut
from sparsefx.components.columns.column import Batch
from sparsefx.components.config.loading import refuse_callables
from sparsefx.components.config.stored import marked_callables
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensors
from sparsefx.components.runtime.isolation import loadable
from sparsefx.schemas.errors import SparsefxValueError, printable
from sparsefx.schemas.layouts import CategoryLayout

from .description import EXTRA, read_description, refuse_damaged
from .feeds import ColumnFeed, FeatureFeed
from .new_rows import NewRows, new_rows
from .signatures import as_arguments, blank

CALL_ROWS = 4096
CALL_BYTES = 1 << 19
"""The most bytes of cells in one call of the model. Character n-grams take hundreds of times their text."""
GROWN_BYTES = 64 << 20
"""The most memory that the rows of one call may take once they are features and outputs."""
_SCORE_BYTES, _NAME_BYTES = 32, 256
"""The estimated memory for each row and class: of a score, and of a multi-label output's score and name."""


class ExportedModel:
    def __init__(self, folder: str, name: str) -> None:
        """`folder` must not change from here on. `name` is what a message calls the model."""
        self.folder, self.name = folder, name
        self.description = description = read_description(folder, name)
        self.feed: ColumnFeed | FeatureFeed = ColumnFeed(description)
        self.answered = 0
        """How many rows the model has answered so far."""
        if description.features:
            refuse_callables(marked_callables(description.features.options), "an exported model")
            self.feed = FeatureFeed(description, description.features, files.join(folder, EXTRA))
            if description.format_version == 1:
                _check_vocabularies(self.feed.features, folder, name)
        try:
            with loadable(folder) as plain:
                self._saved = tf.saved_model.load(plain)
        except Exception as error:  # A cut file fails in many ways.
            cause = str(error).strip().split("\n")[0].replace(folder, name)
            refuse_damaged(name, f"TensorFlow cannot load it ({printable(cause[:200])})")
        self._function = self.feed.function_of(self._saved).get_concrete_function()

    def anew(self) -> Self:
        """A copy that shares the loaded graph and has its own counts, so that passes can run side by side."""
        model = copy.copy(self)
        model.feed, model.answered = copy.copy(self.feed), 0
        model.feed.sums = []
        return model

    def rows_of(
        self,
        data: Any,
        keep: Sequence[str] | None = None,
        read: Mapping[str, Any] | None = None,
        shared: str | None = None,
        optional: Sequence[str] = (),
    ) -> contextlib.AbstractContextManager[NewRows]:
        """Opens `data`, which must have the columns `keep`. For None, the config's `keep` are optional."""
        optional = [*optional, *(self.description.kept if keep is None else ())]
        return new_rows(data, self.description, self.feed.columns(), keep or (), optional, read, shared)

    def answer(self, rows: NewRows, kept: Collection[str] = ()) -> Iterator[tuple[Batch, Tensors]]:
        """Each batch, which also has the columns `kept`, with the model's outputs."""
        for whole in rows.batches([*self.feed.columns(), *kept], self.feed.check, self.feed.types):
            yield from self.calls(whole)

    def calls(self, whole: Batch) -> Iterator[tuple[Batch, Tensors]]:
        """The outputs for one batch, which is cut into parts that the model has memory for."""
        output_bytes = self.description.row_bytes + sum(
            len(target.classes or ()) * (_NAME_BYTES if target.multi_label else _SCORE_BYTES)
            for target in self.description.targets
        )
        most_rows = min(CALL_ROWS, GROWN_BYTES // (self.feed.row_bytes(whole) + output_bytes + 1))
        count, size = count_rows(whole), sum(column.values.nbytes for column in whole.values())
        step = max(min(most_rows, count * CALL_BYTES // (size + 1)), 1)
        for start in range(0, count, step):
            batch = cut(whole, start, start + step)
            self.answered += count_rows(batch)
            yield batch, self._naming_row(lambda rows: self.feed.answer(self._function, rows), batch)

    def warm_up(self) -> None:
        """TensorFlow optimizes a graph in its first call, whether or not the graph then takes the rows."""
        (specs,), _ = self._function.structured_input_signature
        with contextlib.suppress(tf.errors.OpError):
            self._function({name: blank(spec, 0) for name, spec in specs.items()})

    def serve(self, batch: Batch) -> Tensors:
        """What a client of `serving_default` gets for these rows."""
        signature, inputs = self._saved.signatures["serving_default"], self.description.inputs
        return self._naming_row(
            lambda rows: signature(**as_arguments(self.feed.request(rows), inputs)), batch
        )

    def _naming_row(self, call: Callable[[Batch], Tensors], batch: Batch) -> Tensors:
        try:
            return call(batch)
        except tf.errors.InvalidArgumentError as error:
            cause = _cause(error)
        # A graph names no row, so halves are tried until one is left.
        if (rows := count_rows(batch)) > 1:
            self._naming_row(call, cut(batch, 0, rows // 2))
            self._naming_row(call, cut(batch, rows // 2, rows))
        raise SparsefxValueError(
            f"{batch[self.feed.columns()[0]].where(0)}: {cause}\n"
            "  Mend that row, or fit a model that takes it."
        )


def _check_vocabularies(features: Sequence[AnyFitted], folder: str, model: str) -> None:
    """Checks a model of format 1, which has no checksums: a vocabulary has a line an id, and no `\\r`."""
    for feature in features:
        if files.exists(path := files.join(folder, name := f"{EXTRA}/vocabulary/{feature.name}.txt")):
            data, layout = files.read_bytes(path), feature.layout
            # Where `extends` added values after the id of unseen ones, that id has a line too.
            has_stand_in = isinstance(layout, CategoryLayout) and layout.unseen_at is not None
            if b"\r" in data or data.count(b"\n") != layout.vocabulary_size + has_stand_in:
                refuse_damaged(model, f"{name} has changed since it was written")


def _cause(error: tf.errors.OpError) -> str:
    """The line of a graph's error that says what is wrong, without the stack around it."""
    line = error.message.partition("[[{{")[0].strip().split("\n")[-1]
    if asserted := re.fullmatch(r"assertion failed: \[(.*)\]", line):
        line = codecs.decode(asserted[1], "unicode_escape").encode("latin-1").decode(errors="replace")
    return printable(line[:400])
