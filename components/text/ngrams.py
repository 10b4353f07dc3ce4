"""The n-grams of rows of tokens. They are found as numbers, and each distinct one is spelled once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import offsets_of

from . import arrays
from .tokens import Tokens, split_characters


def ngrams(tokens: Tokens, sizes: tuple[int, int], separator: str) -> Tokens:
    """Each row's n-grams, the shorter first. None holds an unknown word."""
    unknown = tokens.ids < 0
    known = tokens.drop(-1) if unknown.any() else tokens
    if sizes[1] == 1:
        return known
    continues = np.append(~unknown, False)
    continues[tokens.offsets] = False
    glue = pa.scalar(separator, pa.large_string())
    width = max(len(tokens.terms), 1)
    level, lasts = known, np.flatnonzero(~unknown)
    levels = [level] * (sizes[0] == 1)
    for size in range(2, sizes[1] + 1):
        longer = continues.take(lasts + 1)
        lasts = lasts[longer] + 1
        pairs, ids = arrays.encode(level.ids[longer] * np.int64(width) + tokens.ids.take(lasts))
        heads, tails = np.divmod(pairs.to_numpy(), width)
        terms = pc.binary_join_element_wise(level.terms.take(heads), tokens.terms.take(tails), glue)
        level = Tokens(terms, ids, np.searchsorted(lasts, tokens.offsets))
        levels += [level] * (size >= sizes[0])
    joined = _interleave(levels)
    if separator and pc.any(pc.match_substring(tokens.terms, separator)).as_py():
        # "a b" + "c" and "a" + "b c" are one term.
        terms, merged = arrays.encode(joined.terms)
        return Tokens(terms, merged.take(joined.ids), joined.offsets)
    return joined


def padded_ngrams(words: pa.LargeStringArray, sizes: tuple[int, int]) -> Tokens:
    """A row for each word: the character n-grams of it between two spaces. A short word is one n-gram."""
    space, nothing = (pa.scalar(text, pa.large_string()) for text in (" ", ""))
    padded = pc.binary_join_element_wise(space, words, space, nothing)
    short = arrays.lengths_of(padded) < sizes[0]
    whole = Tokens(padded.filter(short), np.arange(short.sum(), dtype=np.int32), offsets_of(short))
    return _interleave([ngrams(split_characters(padded), sizes, ""), whole])


def _interleave(parts: list[Tokens]) -> Tokens:
    """Rows that hold the tokens of that row in each part, in turn. The parts share no term."""
    parts = [part for part in parts if len(part.ids)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    offsets = np.sum([part.offsets for part in parts], axis=0)
    ids = np.empty(offsets[-1], np.int32)
    starts, first_id = offsets[:-1], 0
    for part in parts:
        lengths = np.diff(part.offsets)
        ids[arrays.ranges(starts, lengths)] = part.ids + first_id
        starts, first_id = starts + lengths, first_id + len(part.terms)
    return Tokens(pa.concat_arrays([part.terms for part in parts]), ids, offsets)
