"""When two cells are one value of a category: `2.0` and `2`, `01` and `1`, or two Unicode forms of a word."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import to_numpy
from sparsefx.components.columns.gaps import GAP
from sparsefx.components.columns.numerals import matches
from sparsefx.components.lazy import Tensor, tf
from sparsefx.components.ops import Cast, Chain, Hash, Lookup, ParseNumerals, ParseTimes, Spell, Tidy
from sparsefx.components.ops.ids import NUMERAL
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.layouts import CategoryLayout, Spelling
from sparsefx.schemas.record import from_json

from .context import Context

_ONE_SPELLING = (
    (r"^(-?[0-9]+)[.,]0+$", r"\1"),
    (r"^(-?[0-9]+)[.,]([0-9]*[1-9])0*$", r"\1.\2"),
    ("(?i)^true$", "True"),
    ("(?i)^false$", "False"),
)
"""The replacements that spell a number or a truth value as Python does, where no vocabulary can decide."""
_ONE_TIME = ((r"^(.{10})T", r"\1 "), (r"(:\d\d)\.0+$|(\.\d*[1-9])0+$", r"\1\2"), (" 00:00(:00)?$", ""))
"""The replacements that give an ISO time one spelling."""
_PADDED = r"^(?:\+|(-)?)0*(\d)", r"\1\2"
"""The replacement that makes `1` of `01`, among numbers."""
COMPOSE = Tidy(trims=False)
TIME = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.Z+-]*)?$"


def are_all(values: pa.Array, pattern: str) -> bool:
    """Whether all values match a pattern, but for the words that stand for a gap."""
    # Most words show at once that they are not.
    parts = (values[:16], values[16:]) if len(values) > 1000 else (values,)
    return all(matches(part, f"{pattern}|{GAP}").all() for part in parts)


def as_values_allow(spelling: Spelling, values: Iterable[str]) -> Spelling:
    terms = pa.array(values, pa.large_string())
    numerals = spelling.numerals and are_all(terms, NUMERAL)
    times = spelling.times and are_all(terms, TIME)
    return dataclasses.replace(spelling, numerals=numerals, times=times and not numerals)


def with_empty(terms: pa.Array) -> pa.Array:
    return pa.concat_arrays([terms, pa.array([""], terms.type)])


def in_order(values: Iterable[str], spelling: Spelling) -> list[str]:
    return sorted(values, key=int if spelling.integers else None)


def known_values(context: Context) -> list[str]:
    """The values that have an id in the result that a run extends."""
    if not context.earlier:
        return []
    layout = from_json(CategoryLayout, context.earlier.layout)
    terms = enumerate(context.earlier.terms)
    return [value for id, value in terms if value and id != layout.unseen_at and id >= layout.is_padded]


def new_values(values: list[str], context: Context, where: str) -> list[str]:
    """The values that have no id yet. Among numerals, one that repeats another, as `2.0` does `2`, goes."""
    known, new = known_values(context), pa.array(values, pa.large_string())
    # Of a word in two Unicode forms, the composed one stays.
    if (composed := COMPOSE.batch(new)) != new:
        new = new.filter(pc.or_(pc.equal(new, composed), pc.invert(pc.is_in(composed, new))))
    if len(taken := pa.array(known, pa.large_string())):
        new = new.filter(pc.invert(pc.is_in(Tidy().batch(new), Tidy().batch(taken))))
    terms, both = pa.concat_arrays([taken, new]), known + to_numpy(new).tolist()
    if np.isnan(numbers := ParseNumerals().batch(terms)).any():
        return both[len(known) :]
    plain = pc.replace_substring_regex(pc.ascii_lower(terms), r"[.,]0+$", "").dictionary_encode()
    kept = np.unique(plain.indices.to_numpy(), return_index=True)[1]
    order = kept[np.argsort(numbers[kept], kind="stable")]
    if (twins := np.flatnonzero(numbers[order[1:]] == numbers[order[:-1]])).size:
        first, second = (quote(both[index]) for index in order[twins[0] : twins[0] + 2])
        warn(
            f"{where}: {first} and {second} get two ids, as versions or codes would. "
            "If they are one number, spell it one way."
        )
    return [both[index] for index in kept if index >= len(known)]


class Spellings:
    """Finds the term of a vocabulary that a cell spells. Without `ids`, a term's id is its position."""

    def __init__(self, terms: pa.Array, ids: np.ndarray | None, layout: CategoryLayout) -> None:
        self._terms, self._respelling = terms, Chain()
        if layout.is_tidy:
            is_ascii = pc.all(pc.string_is_ascii(terms)).as_py()
            self._respelling = Chain(
                Tidy(composes=not is_ascii), Spell([_PADDED]) if layout.numerals else None
            )
        # A term is also found by its tidy spelling, unless that is another term or is empty.
        tidy = self._respelling.batch(terms)
        self._untidy = np.flatnonzero(to_numpy(pc.not_equal(tidy, terms)))
        added = self._untidy
        added = added[~to_numpy(pc.is_in(tidy.take(added), with_empty(terms))) if len(added) else []]
        added = added[np.unique(tidy.take(added).dictionary_encode().indices, return_index=True)[1]]
        if len(added):
            ids = np.arange(len(terms)) if ids is None else ids
            terms, ids = pa.concat_arrays([terms, tidy.take(added)]), np.append(ids, ids[added])
        by_time = Chain(ParseTimes(None), Cast("float64")) if layout.times else None
        by_value = ParseNumerals() if layout.numerals or not layout.is_tidy else by_time
        self.lookup = Lookup(terms, ids, layout.unseen_id, by_value)

    @classmethod
    def of_values(cls, values: pa.Array) -> "Spellings":
        """For values that no fit has looked at. Any other cell gets the id after the last."""
        spelling = Spelling(listed=False, integers=False, is_tidy=True, numerals=True, times=True)
        form: dict[str, Any] = {"shape": [], "dtype": "string", "sparse": False, "values": len(values)}
        return cls(values, None, CategoryLayout(**vars(as_values_allow(spelling, values)) | form))

    @functools.cached_property
    def _by_number(self) -> Lookup:
        return (
            self.lookup
            if self.lookup.by_value
            else dataclasses.replace(self.lookup, by_value=ParseNumerals())
        )

    def look_up(self, terms: pa.Array, are_numbers: bool) -> tuple[np.ndarray, pa.Array]:
        """Each term's id; and the term as the vocabulary spells it, which is what a raw row holds.

        Typed cells that `are_numbers` have no spelling, so they find their value among words too.
        """
        lookup = self._by_number if are_numbers else self.lookup
        if (missed := (places := lookup.positions(terms)) < 0).any():
            tidy = self._respelling.batch(unknown := terms.filter(missed))
            places[missed] = -1 if tidy == unknown else lookup.positions(tidy)
        if lookup.ids is not None:
            _, firsts, of_id = np.unique(lookup.ids, return_index=True, return_inverse=True)
            places = np.append(firsts[of_id], -1)[places]
        return lookup.ids_at(places), pc.coalesce(lookup.terms.take(pa.array(places, mask=places < 0)), terms)

    def in_graph(self, texts: Tensor) -> Tensor:
        """The twin of what `look_up` tries. A term stays as it is where its tidy spelling is another's."""
        untidy = self._terms.take(self._untidy)
        kept = untidy.filter(self.lookup.batch(untidy) != self.lookup.batch(self._respelling.batch(untidy)))
        tidy = self._respelling.graph(texts)
        return tf.where(Lookup(kept).graph(texts) < 0, tidy, texts) if len(kept) else tidy


class HashedSpellings:
    """`Spellings` for hashed ids, with no vocabulary. Spaces count in a word, as for HashingVectorizer."""

    def __init__(self, hashing: Hash, layout: CategoryLayout) -> None:
        numerals = layout.numerals
        tidy = Chain(Tidy(trims=numerals, composes=not numerals), Spell([_PADDED] * numerals))
        self._respelling = tidy if layout.is_tidy else Chain()
        self.to_ids = Chain(Spell(_ONE_SPELLING if numerals else _ONE_TIME * layout.times), hashing)

    def look_up(self, terms: pa.Array, are_numbers: bool) -> tuple[np.ndarray, pa.Array]:
        spelling, hashing = self.to_ids.ops
        return hashing.batch(terms := spelling.batch(self._respelling.batch(terms))), terms

    def in_graph(self, texts: Tensor) -> Tensor:
        return self._respelling.graph(texts)
