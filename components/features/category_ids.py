"""A fitted `category`: from its values to their ids, by a vocabulary or a hash, on batches and in a graph."""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.categories import WHOLE_NUMBER, spell
from sparsefx.components.columns.column import Batch
from sparsefx.components.text.counting import TermCounts, hash_columns, move_columns
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.layouts import CategoryLayout, Form
from sparsefx.schemas.profiles.values import CategoryProfile, HashedCategoryProfile

from .base import Serving, Tensor, Transform
from .given_ids import GivenIds
from .ids import FittedIds
from .scaling import ABSENT
from .spellings import ONE_SPELLING, Spellings
from .statistics import Frequencies, Statistics
from .values import INTEGER, profile_values

if TYPE_CHECKING:
    from .category import Category  # noqa: F401


@dataclasses.dataclass(frozen=True)
class CategoryStatistics(Statistics):
    frequencies: Frequencies
    """By id, with that of unseen values."""
    empty: int


class FittedCategory(FittedIds["Category", CategoryLayout, CategoryStatistics]):
    layout_type, statistics_type = CategoryLayout, CategoryStatistics
    profile_type: ClassVar[type[CategoryProfile]] = CategoryProfile

    @property
    def id_count(self) -> int:
        return self.layout.values + (self.feature.unseen == "own")

    @property
    def empty_id(self) -> int:
        """That of a row with no value. With `empty: own` there is no such row."""
        return self.layout.unseen_id

    def look_up(self, terms: pa.Array) -> tuple[np.ndarray, pa.Array]:
        """Each term's id, and the term as the vocabulary spells it. Unseen ones get `unseen_id`."""
        at, given = self._spellings.ids_of(terms), self._given
        spelled = (given.firsts if given else self.context.vocabulary).take(pa.array(at, mask=at < 0))
        return np.where(at < 0, self.layout.unseen_id, given.ids[at] if given else at), pc.coalesce(
            spelled, terms
        )

    @property
    def _given(self) -> GivenIds | None:
        if not isinstance(mapping := self.feature.vocabulary, dict):
            return None
        return self.context.once("given", lambda: GivenIds.of(self._with_empty(mapping)))

    def _with_empty(self, mapping: dict[str, int | None]) -> dict[str, int | None]:
        is_added = self.feature.empty == "own" and "" not in mapping
        return mapping | {"": self.layout.values - 1} if is_added else mapping

    @property
    def _spellings(self) -> Spellings:
        given = self._given
        return self.context.once(
            "spellings", lambda: Spellings.of(given.values if given else self.context.vocabulary)
        )

    def ids_of(self, batch: Batch) -> np.ndarray:
        counts = self.feature.count(batch, self.layout, self.context)
        ids = np.append(self.look_up(counts.terms)[0], self.empty_id)[term_of_rows(counts)]
        return ids if self.feature.unseen == "own" else np.where(ids == self.layout.unseen_id, -1, ids)

    def encode(self, batch: Batch, counts: TermCounts | None) -> tuple[Any, CategoryStatistics]:
        counts = counts or self.feature.count(batch, self.layout, self.context)
        ids, terms = self.look_up(counts.terms)
        if self.feature.unseen == "error":
            self._refuse_unseen(batch, np.append(ids, self.empty_id)[term_of_rows(counts)])
        width = self.layout.values + (not self.layout.hashed)
        hot = move_columns(counts.matrix, ids, width, binary=True).astype(np.float32)
        empty = (np.diff(counts.matrix.indptr) == 0).sum()
        statistics = CategoryStatistics(Frequencies.of(hot.indices), empty)
        return self.stored(batch, TermCounts(terms, counts.matrix), hot), statistics

    def _refuse_unseen(self, batch: Batch, ids: np.ndarray) -> None:
        if (unseen := ids == self.layout.unseen_id).any():
            row, column = int(unseen.argmax()), batch[self.feature.column]
            problem = (
                f"holds {quote(spell(column)[row].as_py() or '')}, which {self.context.where} has no id for."
            )
            column.fail(row, problem, "Mend the cell, or set `unseen: ignore`.")

    def column_names(self) -> list[str] | None:
        if self.ids is None or self.layout.hashed:
            return None
        names = [value or "(empty)" for value in self.context.vocabulary.to_pylist()]
        if given := self._given:
            shared = np.flatnonzero(np.bincount(given.ids[given.ids >= 0]) > 1)
            for id in shared:
                names[id] += " and others"
        return [*names[: self.layout.unseen_id], "(unseen)", *names[self.layout.unseen_id + 1 :]][: self.ids]

    def moved_since(self, earlier: CategoryLayout) -> str | None:
        before, now = earlier.unseen_id, self.layout.unseen_id
        has_moved = self.id_count > self.layout.values and before != now
        return f"the id of unseen values moved from {before:,} to {now:,}" if has_moved else None

    def stored(self, batch: Batch, counts: TermCounts, hot: Any) -> Any:
        """Lists as their multi-hot rows, and single values as the vocabulary spells them."""
        if self.layout.listed:
            return hot
        terms = pa.concat_arrays([counts.terms, pa.array([""], counts.terms.type)])
        if self.layout.dtype == "string":
            return terms.take(term_of_rows(counts))
        numbers = pc.if_else(pc.match_substring_regex(terms, INTEGER), terms, None).cast(pa.int64())
        # What is no integer is unseen, and must not pass for an empty cell that has its own id.
        other = ABSENT + (self.feature.empty == "own")
        stored = pc.if_else(pc.equal(terms, ""), ABSENT, numbers.fill_null(other))
        return stored.to_numpy()[term_of_rows(counts)]

    def profile(
        self, found: CategoryStatistics, reference: CategoryStatistics, is_train: bool
    ) -> CategoryProfile:
        known = reference.frequencies.without(self.layout.unseen_id)
        values = profile_values(
            found.frequencies, known, lambda ids: self.context.vocabulary.take(ids).to_pylist()
        )
        self.warn_of_unseen(found, values.unseen)
        return CategoryProfile(**vars(values), empty_rows=int(found.empty))

    def warn_of_unseen(self, found: CategoryStatistics, unseen: int) -> None:
        if 2 * unseen > found.frequencies.rows.sum() and not self.layout.rare:
            known = "`train`" if self.feature.vocabulary is None else "its `vocabulary`"
            warn(
                f"{self.context.where}: most values of a split are not in {known}, which has for example "
                f"{quote(self.context.vocabulary[0].as_py())}. They all get one id. "
                "Check how they are spelled."
            )

    def transform(self) -> Transform[CategoryStatistics]:
        return Transform() if self.layout.listed else super().transform()

    def ids_in_graph(self, raw: Tensor) -> Tensor:
        import tensorflow as tf

        ids = self.look_up_in_graph(_as_strings(raw))
        if self.feature.unseen == "own":
            return ids
        unseen, problem = ids == self.layout.unseen_id, f"{self.context.where} has no id for a value"
        if self.feature.unseen == "ignore":
            return tf.where(unseen, np.int64(-1), ids)
        with tf.control_dependencies([tf.debugging.Assert(~tf.reduce_any(unseen), [problem])]):
            return tf.identity(ids)

    def look_up_in_graph(self, strings: Tensor) -> Tensor:
        import tensorflow as tf

        from sparsefx.components.text.graph import lookup

        spelled = self.layout.dtype != "int64"
        if spelled and self.layout.integers:
            strings = tf.strings.regex_replace(strings, *WHOLE_NUMBER)
        ids = lookup(strings, self._spellings.index.terms.to_pylist())
        if spelled and len(self._spellings.ids):
            ids = tf.where(ids < 0, self._spellings.find_in_graph(strings), ids)
        if given := self._given:
            return tf.gather(np.append(self.layout.unseen_id, given.ids), ids + 1)
        return tf.where(ids < 0, tf.constant(self.layout.unseen_id, tf.int64), ids)

    def serving(self) -> Serving:
        column, layout = self.feature.column, self.layout
        if layout.listed:
            form = Form(shape=[] if self.feature.separator else [None], dtype="string", sparse=False)
            return Serving({column: form}, lambda x: self._multi_hot_in_graph(x[column]), optional=True)
        form = Form(shape=[], dtype="int64" if layout.integers else "string", sparse=False)
        return Serving(
            {column: form},
            lambda x: x[column] if layout.dtype == "int64" else _as_strings(x[column]),
            optional=True,
        )

    def _multi_hot_in_graph(self, given: Tensor) -> Tensor:
        import tensorflow as tf

        count, width = tf.shape(given, tf.int64)[0], self.layout.width
        if self.feature.separator:
            items = tf.strings.split(given, self.feature.separator)
            rows, values = items.value_rowids(), tf.strings.strip(items.values)
        else:
            rows, values = tf.repeat(tf.range(count), tf.shape(given)[1]), tf.reshape(given, [-1])
        rows, values = (tf.boolean_mask(own, tf.not_equal(values, "")) for own in (rows, values))
        if self.feature.empty == "own":
            empty = tf.where(tf.math.unsorted_segment_sum(tf.ones_like(rows), rows, count) == 0)[:, 0]
            rows, values = (
                tf.concat([rows, empty], 0),
                tf.concat([values, tf.zeros_like(empty, tf.string)], 0),
            )
        cells = tf.sort(tf.unique(rows * width + self.look_up_in_graph(values))[0])
        return tf.SparseTensor(
            tf.stack([cells // width, cells % width], 1), tf.ones_like(cells, tf.float32), [count, width]
        )


class FittedHashed(FittedCategory):
    profile_type: ClassVar = HashedCategoryProfile

    @property
    def id_count(self) -> int:
        return self.layout.values

    @property
    def empty_id(self) -> int:
        """The hash of the empty text, or else the id after the hashed ones."""
        return self.id_count - 1 if self.feature.empty == "own" else 0

    @property
    def _buckets(self) -> int:
        return self.id_count - (self.feature.empty == "own")

    def look_up(self, terms: pa.Array) -> tuple[np.ndarray, pa.Array]:
        for pattern, replacement in ONE_SPELLING if self.layout.numerals else ():
            terms = pc.replace_substring_regex(terms, pattern, replacement)
        return np.where(pc.equal(terms, ""), self.empty_id, hash_columns(terms, self._buckets)), terms

    def look_up_in_graph(self, strings: Tensor) -> Tensor:
        import tensorflow as tf

        from sparsefx.components.text import graph_lookup

        for pattern, replacement in ONE_SPELLING if self.layout.numerals else ():
            strings = tf.strings.regex_replace(strings, pattern, replacement)
        return tf.where(
            strings == "", np.int64(self.empty_id), graph_lookup.hash_columns(strings, self._buckets)
        )

    def profile(
        self, found: CategoryStatistics, reference: CategoryStatistics, is_train: bool
    ) -> HashedCategoryProfile:
        values = profile_values(found.frequencies, reference.frequencies)
        return HashedCategoryProfile(**vars(values), empty_rows=int(found.empty))


def term_of_rows(counts: TermCounts) -> np.ndarray:
    """For rows of at most one term, its position; or the one after the last term's."""
    rows = np.full(counts.matrix.shape[0], len(counts.terms))
    rows[np.diff(counts.matrix.indptr) > 0] = counts.matrix.indices
    return rows


def _as_strings(raw: Tensor) -> Tensor:
    import tensorflow as tf

    return tf.where(raw == ABSENT, "", tf.strings.as_string(raw)) if raw.dtype.is_integer else raw
