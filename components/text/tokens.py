"""A batch of texts as rows of words or of characters."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import offsets_of
from sparsefx.components.io import buffers
from sparsefx.schemas.errors import SparsefxTypeError, quote

from . import arrays, characters, patterns
from .options import TokenOptions


@dataclasses.dataclass(frozen=True)
class Tokens:
    """Row i is `terms[ids[offsets[i] : offsets[i + 1]]]`. The id -1 is an unknown word."""

    terms: pa.LargeStringArray
    ids: np.ndarray
    offsets: np.ndarray

    def keep(self, wanted: np.ndarray) -> "Tokens":
        """The rows without the terms that are not `wanted`. Unknown words stay."""
        if wanted.all():
            return self
        renumbered = np.append(np.where(wanted, np.cumsum(wanted) - 1, -2), -1).astype(np.int32)
        return Tokens(self.terms.filter(wanted), renumbered.take(self.ids), self.offsets).drop(-2)

    def drop(self, unwanted: int) -> "Tokens":
        dropped = self.ids == unwanted
        offsets = self.offsets - np.searchsorted(np.flatnonzero(dropped), self.offsets)
        return Tokens(self.terms, self.ids[~dropped], offsets)


def preprocess(texts: pa.LargeStringArray, options: TokenOptions) -> pa.LargeStringArray:
    lowercase, accents = options.lowercase, options.strip_accents
    if options.preprocessor is not None:
        return _call(options.preprocessor, texts, "preprocessor")
    if callable(accents):
        return _call(lambda text: characters.normalize(text, lowercase, accents), texts, "strip_accents")
    if lowercase:
        texts = pc.ascii_lower(texts)
    if not (lowercase or accents) or buffers.contents(texts)[0].max(initial=0) < 128:
        return texts
    others = pc.invert(pc.string_is_ascii(texts))
    return pc.replace_with_mask(texts, others, _normalize(texts.filter(others), lowercase, accents))


def _normalize(texts: pa.LargeStringArray, lowercase: bool, accents: str | None) -> pa.LargeStringArray:
    if lowercase:
        # A capital sigma's small form depends on its neighbours, and a dotted I's is two characters.
        texts = arrays.from_strings(list(map(str.lower, arrays.to_strings(texts))))
    if accents is None:
        return texts
    letters = split_characters(texts)
    stripped = [characters.normalize(letter, False, accents) for letter in arrays.to_strings(letters.terms)]
    data, offsets = buffers.contents(arrays.from_strings(stripped).take(letters.ids))
    return buffers.strings(offsets[letters.offsets], data)


def _call(function: Callable[[str], Any], texts: pa.LargeStringArray, name: str) -> pa.LargeStringArray:
    return _returned_strings([function(text) for text in arrays.to_strings(texts)], name)


def _returned_strings(values: list[Any], name: str) -> pa.LargeStringArray:
    if not all(issubclass(value_type, str) for value_type in set(map(type, values))):
        wrong = next(value for value in values if not isinstance(value, str))
        raise SparsefxTypeError(
            f"`{name}` gave {quote(wrong)}, of type {type(wrong).__name__}.\n  Make it give strings."
        )
    return arrays.from_strings(values)


def split_by(function: Callable[[Any], Iterable[str]], texts: Iterable[Any], name: str) -> Tokens:
    """Splits each text with a Python function: the slow path, for what Arrow cannot do."""
    words: list[str] = []
    offsets = [0]
    for text in texts:
        words.extend(function(text))
        offsets.append(len(words))
    return Tokens(*arrays.encode(_returned_strings(words, name)), np.array(offsets))


def split_words(texts: pa.LargeStringArray, options: TokenOptions) -> Tokens:
    if options.tokenizer is not None:
        return split_by(options.tokenizer, arrays.to_strings(texts), "tokenizer")
    runs = patterns.as_runs(options.token_pattern)
    if runs is None:
        return split_by(
            re.compile(str(options.token_pattern)).findall, arrays.to_strings(texts), "token_pattern"
        )
    return split_runs(texts, runs)


def split_runs(texts: pa.LargeStringArray, runs: patterns.Runs) -> Tokens:
    data, offsets = buffers.contents(texts)
    starts, stops = _find_runs(_in_runs(data, offsets, runs), offsets)
    if runs.shortest > 1:
        long_enough = np.flatnonzero(stops - starts >= runs.shortest)
        starts, stops = starts.take(long_enough), stops.take(long_enough)
    words = Tokens(*_encode_spans(data, starts, stops), np.searchsorted(starts, offsets))
    if runs.check is not None:
        matches = map(runs.check.fullmatch, arrays.to_strings(words.terms))
        return words.keep(np.fromiter(map(bool, matches), bool))
    return words.keep(arrays.lengths_of(words.terms) >= runs.shortest)


def _in_runs(data: np.ndarray, offsets: np.ndarray, runs: patterns.Runs) -> np.ndarray:
    """For each byte, whether the character that it is part of belongs to a run."""
    inside = np.frombuffer(bytearray(data).translate(runs.members[:256].tobytes()), bool)
    if data.max(initial=0) < 128:
        return inside
    high = data >= 128
    codes = arrays.decode(data[high])
    sizes = (codes >= 0x800).view(np.uint8) + (codes >= 0x10000).view(np.uint8) + 2
    inside[high] = np.repeat(members := runs.members[codes], sizes)
    if runs.takes_marks and characters.marks()[codes[~members]].any():
        marks, joiners = np.zeros((2, len(data)), bool)
        marks[high] = np.repeat(characters.marks()[codes], sizes)
        joiners[high] = np.repeat(np.isin(codes, characters.JOINERS), sizes)
        joined = np.flatnonzero(joiners).reshape(-1, 3)  # Each joiner has three bytes.
        marks[joined[marks[joined[:, 0] - 1]]] = True
        starts, stops = _find_runs(marks, offsets)
        continuing = inside[starts - 1] & ~np.isin(starts, offsets)
        inside[arrays.ranges(starts[continuing], (stops - starts)[continuing])] = True
    return inside


def _find_runs(inside: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where the runs of True start and stop. None spans an offset."""
    joined = np.zeros(len(inside) + 1, bool)
    np.logical_and(inside[1:], inside[:-1], out=joined[1:-1])
    joined[offsets] = False
    return np.flatnonzero(inside > joined[:-1]), np.flatnonzero(inside > joined[1:]) + 1


def _encode_spans(data: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> tuple[pa.Array, np.ndarray]:
    """`arrays.encode` of the strings from each start to its stop.

    Most words fit in 8 bytes, and Arrow hashes numbers much faster than strings.
    """
    lengths = stops - starts
    long = np.flatnonzero(lengths > 8)
    if 2 * len(long) >= len(starts):
        return arrays.encode(_take_spans(data, starts, stops))
    long_terms, long_ids = arrays.encode(_take_spans(data, starts[long], stops[long]))
    # The filler is 0xFF, which UTF-8 never holds. All long words get the key that is only filler.
    lengths[long] = 0
    keys, ids = arrays.encode(arrays.windows(data)[starts] | (~arrays.FIRST_BYTES).take(lengths))
    letters = keys.to_numpy().view(np.uint8).reshape(-1, 8)
    used = letters != 0xFF
    is_word = used[:, 0]
    terms = buffers.strings(offsets_of(used.sum(axis=1)[is_word]), letters[used])
    if len(long):
        ids = ids - (ids > is_word.argmin())
        ids[long] = long_ids + len(terms)
    return pa.concat_arrays([terms, long_terms]), ids


def _take_spans(data: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> pa.LargeStringArray:
    edges = np.zeros(2 * len(starts) + 1, np.int64)
    edges[1::2], edges[2::2] = starts, stops
    return buffers.strings(edges, data).take(np.arange(1, len(edges), 2))


def split_characters(texts: pa.LargeStringArray) -> Tokens:
    codes = arrays.decode(buffers.contents(texts)[0])
    distinct, ids = arrays.encode(codes)
    terms = arrays.from_strings(list(arrays.text_of(distinct.to_numpy())))
    return Tokens(terms, ids, offsets_of(arrays.lengths_of(texts)))


def collapse_spaces(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Texts with one space in place of each run of two or more whitespace characters."""
    spaces = "".join(f"\\x{{{code:x}}}" for code in np.flatnonzero(characters.members_of(r"\s")))
    return pc.replace_substring_regex(texts, f"[{spaces}]{{2,}}", " ")
