"""The columns of a text feature: given, or the terms that pruning leaves."""

import dataclasses
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components import limits
from sparsefx.components.records.vocabulary import unescape
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from . import arrays, patterns, tokens, wordlists
from .counting import TermCounts
from .options import CountOptions, TokenOptions, terms_in_order


@dataclasses.dataclass(frozen=True)
class TermStatistics:
    """Distinct terms of some rows, with the number of rows that hold each (df) and its total count (tf)."""

    terms: pa.LargeStringArray
    df: np.ndarray
    tf: np.ndarray
    rows: int

    def take(self, positions: np.ndarray) -> "TermStatistics":
        return TermStatistics(self.terms.take(positions), self.df[positions], self.tf[positions], self.rows)


def term_statistics(counts: TermCounts, options: CountOptions) -> TermStatistics:
    matrix = counts.matrix
    columns = matrix.indices.astype(np.intp)
    df = np.bincount(columns, minlength=len(counts.terms))
    tf = df if options.binary else _add_up(columns, matrix.data, len(df))
    return TermStatistics(counts.terms, df, tf, matrix.shape[0])


def merge(parts: Sequence[TermStatistics]) -> tuple[TermStatistics, np.ndarray]:
    """The statistics of all the parts' rows, and where in them each part's terms are, one after another."""
    if len(parts) == 1:
        return parts[0], np.arange(len(parts[0].terms))
    terms, ids = arrays.encode(pa.concat_arrays([part.terms for part in parts]))
    df = _add_up(ids, np.concatenate([part.df for part in parts]), len(terms))
    tf = _add_up(ids, np.concatenate([part.tf for part in parts]), len(terms))
    return TermStatistics(terms, df, tf, sum(part.rows for part in parts)), ids


def _add_up(ids: np.ndarray, counts: np.ndarray, size: int) -> np.ndarray:
    return np.bincount(ids, counts, size).astype(np.int64)


def prune(statistics: TermStatistics, options: CountOptions, where: str) -> np.ndarray:
    """The positions of the terms that stay. Pruning a part of the terms drops none that the whole keeps."""
    least, most = _row_bounds(statistics.rows, options)
    kept = np.flatnonzero((statistics.df >= least) & (statistics.df <= most))
    if options.max_features is not None and len(kept) > options.max_features:
        tf = statistics.tf[kept]
        lowest = np.partition(tf, -options.max_features)[-options.max_features]
        above, tied = kept[tf > lowest], kept[tf == lowest]
        tied = tied[arrays.sort_order(statistics.terms.take(tied))]
        kept = np.concatenate([above, tied[: options.max_features - len(above)]])
    if len(kept) > limits.VOCABULARY_TERMS:
        raise SparsefxValueError(
            f"{where}: has more than {limits.VOCABULARY_TERMS:,} distinct terms, which is the limit.\n"
            "  Set `min_df`, `max_features` or `hash_buckets`."
        )
    return kept


def extended(earlier: list[str], found: TermStatistics, most: int | None) -> pa.LargeStringArray:
    """The earlier terms, and then the commonest of the new ones that there is room for, in their order."""
    known = arrays.from_strings(earlier)
    new = np.flatnonzero(~np.asarray(pc.is_in(found.terms, known)))
    room = min(most or limits.VOCABULARY_TERMS, limits.VOCABULARY_TERMS) - len(known)
    chosen = np.sort(new[np.argsort(-found.tf[new], kind="stable")[: max(room, 0)]])
    return pa.concat_arrays([known, found.terms.take(chosen)])


def refuse_empty(found: int, rows: int, options: CountOptions, where: str) -> SparsefxValueError:
    """The error for a vocabulary of which nothing is left, out of `found` terms."""
    least, most = _row_bounds(rows, options)
    if not rows:
        problem = "there are no rows to fit a vocabulary on.\n  Give it at least one."
    elif not found:
        problem = (
            f"the vocabulary is empty: no term is in any of the {rows:,} rows.\n"
            "  Check the column, `stop_words` and `token_pattern`, which by default wants two characters."
        )
    else:
        problem = (
            f"the vocabulary is empty: none of the {found:,} terms is in at least {least:g} and at most "
            f"{most:g} of the {rows:,} rows.\n  Lower `min_df` or raise `max_df`."
        )
    return SparsefxValueError(f"{where}: {problem}")


def _row_bounds(rows: int, options: CountOptions) -> tuple[float, float]:
    least, most = (df if isinstance(df, int) else df * rows for df in (options.min_df, options.max_df))
    return least, most


def check_stop_words(options: TokenOptions, where: str) -> None:
    """Warns of a stop word that texts would keep, since it is lowercased or split into other words."""
    if options.analyzer != "word" or patterns.python_function(options):
        return
    listed = wordlists.stop_words(options)
    words = tokens.split_words(tokens.preprocess(arrays.from_strings(listed), options), options)
    if missed := sorted(set(arrays.to_strings(words.terms)).difference(listed)):
        warn(
            f"{where}: in a text, a word of `stop_words` becomes {quote(missed[0])}, which is not listed and "
            "so stays. List stop words as they are once lowercased and split.",
            stacklevel=2,
        )


def given_vocabulary(options: CountOptions) -> pa.LargeStringArray | None:
    """The terms of the `vocabulary` option, by column."""
    given = options.vocabulary
    if given is None:
        return None
    terms = (
        read_vocabulary(given, _has_no_spaces(options)) if isinstance(given, str) else terms_in_order(given)
    )
    if len(terms) > limits.VOCABULARY_TERMS:
        raise SparsefxValueError(f"vocabulary: has more than {limits.VOCABULARY_TERMS:,} terms, the limit.")
    vocabulary = arrays.from_strings(terms)
    lowercased = options.lowercase and options.preprocessor is None and not callable(options.analyzer)
    # Stripping accents comes after lowercasing, and makes capitals of signs such as ™.
    if lowercased and options.strip_accents is None:
        capitals = pc.indices_nonzero(pc.not_equal(pc.ascii_lower(vocabulary), vocabulary))
        if len(capitals) and options.tokenizer is None:
            warn(
                f"vocabulary: {quote(terms[capitals[0].as_py()])} has capitals, so no lowercased text "
                "holds it. Lowercase the terms, or set `lowercase: false`.",
                stacklevel=2,
            )
    return vocabulary


def _has_no_spaces(options: CountOptions) -> bool:
    """Whether the options make no term that is empty or has a space at an end."""
    by_pattern = options.analyzer == "word" and options.tokenizer is None
    runs = patterns.as_runs(options.token_pattern) if by_pattern else None
    return runs is not None and not runs.members[[ord(space) for space in " \t\xa0"]].any()


def read_vocabulary(path: str, stripped: bool) -> list[str]:
    """A file's terms by column: JSON, or one term a line. With `stripped`, spaces at the ends are dropped."""
    text = wordlists.read_text(path, "vocabulary", limits.VOCABULARY_BYTES)
    given = _parse_json(text, path) if path.lower().endswith(".json") else _parse_lines(text, path, stripped)
    try:
        return terms_in_order(given)
    except ValueError as error:
        raise SparsefxValueError(f"{path}: {error}") from None


def _parse_json(text: str, path: str) -> list[str] | dict[str, int]:
    try:
        given = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SparsefxValueError(f"{path}: is not JSON: {error}.") from None
    if isinstance(given, list) and all(isinstance(term, str) for term in given):
        return given
    if isinstance(given, dict) and all(type(column) is int for column in given.values()):
        return given
    raise SparsefxValueError(f"{path}: is neither a list of terms nor a mapping of terms to columns.")


def _parse_lines(text: str, path: str, stripped: bool) -> list[str]:
    lines = text.rstrip("\n").split("\n") if text else []
    if stripped:
        lines = [line.strip(" \t\xa0") for line in lines]
        while lines and not lines[-1]:
            lines.pop()
        for number, line in enumerate(lines, 1):
            if not line or "\t" in line:
                problem = f"holds {quote(line)}, with a tab" if line else "is empty"
                raise SparsefxValueError(
                    f"{path}, line {number}: {problem}.\n  Write one term on each line, and nothing else."
                )
    return [unescape(line) if "\\" in line else line for line in lines]
