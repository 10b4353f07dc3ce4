"""The `category` kind: a value, or a list of values, out of a set that `train` decides."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.text.options import CountOptions
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from .base import Feature, Fitted, Layout, Tensors, form
from .dense import ABSENT
from .statistics import Frequencies, Tally

if TYPE_CHECKING:
    from sparsefx.components.text.counting import TermCounts

_INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
"""Only integers that are spelled the one way, so that `007` and `7` stay apart."""


def is_listed(column: Column) -> bool:
    kind = column.values.type
    return pa.types.is_large_list(kind) or pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind)


def spell(column: Column, integers: bool = True) -> pa.LargeStringArray:
    """Each cell as text, or null if it is empty.

    A table with gaps holds integers as floats. So the float 2.0 is `2`, and with `integers` so is `2.0`.
    """
    from sparsefx.components.columns.cells import as_text

    text = as_text(column)
    if integers or pa.types.is_floating(column.values.type):
        coded = text.dictionary_encode()
        text = pc.replace_substring_regex(coded.dictionary, r"^(-?[0-9]+)\.0+$", r"\1").take(coded.indices)
    return pc.if_else(pc.equal(text, ""), None, text)


def flattened(column: Column) -> tuple[Column, np.ndarray]:
    """A list column's items, and the row of each. A plain column is one of lists of one."""
    if not is_listed(column):
        return column, np.arange(len(column))
    lengths = pc.list_value_length(column.values).fill_null(0).to_numpy()
    rows = np.repeat(np.arange(len(column)), lengths)
    return Column(
        column.name, column.values.flatten(), column.path, column.positions[rows], column.unit
    ), rows


class Category(Feature):
    """An id for each value, or a multi-hot row for a list of values."""

    kind: Literal["category"] = "category"

    def survey(self, batch: Batch, fitted: Fitted) -> dict[str, Any]:
        values = spell(flattened(batch[self.column])[0]).drop_null().unique()
        integers = pc.all(pc.match_substring_regex(values, _INTEGER), min_count=0).as_py()
        return {"listed": is_listed(batch[self.column]), "integers": integers, "filled": len(values) > 0}

    def settle(self, facts: list[dict[str, Any]], fitted: Fitted) -> Layout:
        if not any(f["filled"] for f in facts):
            raise SparsefxValueError(
                f"{fitted.where}: column {quote(self.column)} is empty in every row.\n  Leave it out."
            )
        return {"listed": any(f["listed"] for f in facts), "integers": all(f["integers"] for f in facts)}

    def vocabularies(self) -> dict[str, CountOptions]:
        return {"train": CountOptions()}

    def count(self, batch: Batch, fitted: Fitted) -> "TermCounts":
        import scipy.sparse

        from sparsefx.components.text.counting import TermCounts

        column = batch[self.column]
        if is_listed(column) and not fitted.layout["listed"]:
            column.fail(0, f"holds lists, and {fitted.where} was fitted on single values.", "Give one a row.")
        items, rows = flattened(column)
        coded = spell(items, fitted.layout["integers"]).dictionary_encode()
        ids = coded.indices.fill_null(-1).to_numpy()
        entries = np.ones((ids >= 0).sum(), np.int64), (rows[ids >= 0], ids[ids >= 0])
        matrix = scipy.sparse.csr_array(entries, shape=(len(column), len(coded.dictionary)))
        return TermCounts(coded.dictionary, matrix)

    def fit(self, vocabularies: dict[str, pa.Array], fitted: Fitted) -> Layout:
        values = in_order(vocabularies["train"].to_pylist(), fitted)
        fitted.write_vocabulary(values)
        if fitted.layout["listed"]:
            return form([len(values) + 1], "float32", sparse=True) | {"values": len(values)}
        return form([], "int64" if fitted.layout["integers"] else "string") | {"values": len(values)}

    def encode(self, batch: Batch, counts: "TermCounts | None", fitted: Fitted) -> tuple[Any, Tally]:
        counts = counts or self.count(batch, fitted)
        hot, tally = multi_hot(counts, fitted)
        if fitted.layout["listed"]:
            return hot, tally
        if not fitted.layout["integers"]:
            return pa.array([*counts.terms.to_pylist(), ""], pa.large_string()).take(
                _one_a_row(counts)
            ), tally
        numbers = pc.if_else(pc.match_substring_regex(counts.terms, _INTEGER), counts.terms, None)
        numbers = numbers.cast(pa.int64()).fill_null(ABSENT).to_numpy()
        return np.append(numbers, ABSENT)[_one_a_row(counts)], tally

    def describe(self, tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
        profile = describe_ids(tally, train, fitted)
        if 2 * profile["unseen"] > tally["frequencies"].rows.sum():
            warn(
                f"{fitted.where}: most values of a split are not in `train`, which has for example "
                f"{quote(fitted.vocabulary[0].as_py())}. They all get one id. Check how they are spelled."
            )
        return profile

    def transform(self, raw: Any, statistics: Tensors, fitted: Fitted) -> Any:
        import tensorflow as tf

        if fitted.layout["listed"]:
            return raw
        return _ids_in_graph(tf.strings.as_string(raw) if fitted.layout["integers"] else raw, fitted)

    def may_be_absent(self) -> bool:
        return True

    def serving_inputs(self, fitted: Fitted) -> dict[str, Layout]:
        return {self.column: form([None], "string") if fitted.layout["listed"] else fitted.raw_form}

    def serve(self, inputs: Tensors, fitted: Fitted) -> Any:
        import tensorflow as tf

        given = inputs[self.column]
        if not fitted.layout["listed"]:
            return given
        at, width = tf.where(tf.not_equal(given, "")), fitted.layout["shape"][0]
        cells = tf.sort(tf.unique(at[:, 0] * width + _ids_in_graph(tf.gather_nd(given, at), fitted))[0])
        shape = [tf.shape(given, tf.int64)[0], width]
        return tf.SparseTensor(
            tf.stack([cells // width, cells % width], 1), tf.ones_like(cells, tf.float32), shape
        )


def describe_ids(tally: Tally, train: Tally, fitted: Fitted) -> dict[str, Any]:
    # New data stands in for `train`, and can hold the id after the last.
    found = train["frequencies"]
    known = found.columns < fitted.layout["values"]
    train = {"frequencies": Frequencies(found.columns[known], found.rows[known], found.totals[known])}
    profile = describe_values(tally, train, lambda ids: fitted.vocabulary.take(ids).to_pylist())
    return profile | {"empty_rows": int(tally["empty"])}


def describe_values(tally: Tally, train: Tally, spell: Callable[[np.ndarray], list[str]]) -> dict[str, Any]:
    """`values` has this split's number of rows for each of the commonest values of `train`."""
    frequencies, top = tally["frequencies"], train["frequencies"].commonest(200)
    return {
        "values": [list(pair) for pair in zip(spell(top), frequencies.rows_of(top).tolist(), strict=True)],
        "distinct": len(frequencies.columns),
        "unseen": int(frequencies.rows[~np.isin(frequencies.columns, train["frequencies"].columns)].sum()),
    }


def in_order(values: list[str], fitted: Fitted) -> list[str]:
    return sorted(values, key=int if fitted.layout["integers"] else None)


def multi_hot(counts: "TermCounts", fitted: Fitted) -> tuple[Any, Tally]:
    """Rows of ones over the vocabulary and one more column, which stands for all other values."""
    from sparsefx.components.text.counting import move_columns

    size = fitted.layout["values"]
    ids = pc.index_in(counts.terms, fitted.vocabulary).fill_null(size).to_numpy()
    hot = move_columns(counts.matrix, ids, size + 1, binary=True).astype(np.float32)
    return hot, {"frequencies": Frequencies.of(hot.indices), "empty": (np.diff(hot.indptr) == 0).sum()}


def _one_a_row(counts: "TermCounts") -> np.ndarray:
    """Each row's term, or the one after the last for an empty row."""
    ids = np.full(counts.matrix.shape[0], len(counts.terms))
    ids[np.diff(counts.matrix.indptr) > 0] = counts.matrix.indices
    return ids


def _ids_in_graph(strings: Any, fitted: Fitted) -> Any:
    import tensorflow as tf

    from sparsefx.components.text.graph import lookup

    ids = lookup(strings, fitted.vocabulary.to_pylist())
    return tf.ensure_shape(tf.where(ids < 0, tf.constant(fitted.layout["values"], tf.int64), ids), [None])
