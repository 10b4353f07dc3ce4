"""svmlight and libsvm: `label qid:n index:value … # comment`, with one label or several."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns.arrays import nest, offsets_of, sparse_rows, to_numpy, unnest
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.numerals import matches, parse_numbers, split_lines
from sparsefx.components.io.streams import line_blocks
from sparsefx.components.sources.options import ReadOptions
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from .npy import MATRIX

_FORM = "Write each line as `label index:value index:value …`."


def names(path: str, options: ReadOptions, thorough: bool = False) -> list[str]:
    for batch in _parsed(path, options, quiet=True):
        if batch["qid"].values.null_count < len(batch["qid"]):
            return [MATRIX, "label", "qid"]
        if not thorough:
            break
    return [MATRIX, "label"]


def batches(path: str, options: ReadOptions, names: Sequence[str]) -> Iterator[Batch]:
    return _parsed(path, options, quiet=False)


def _parsed(path: str, options: ReadOptions, quiet: bool) -> Iterator[Batch]:
    for first, block in line_blocks(path, options.encoding):
        whole = split_lines(block)
        lines = pc.replace_substring_regex(whole, "#.*", "") if b"#" in block else whole
        lines = pc.utf8_trim_whitespace(lines)
        filled = np.flatnonzero(to_numpy(pc.binary_length(lines)))
        if not len(filled):
            continue
        batch = _parse(path, lines.take(filled), first + filled, options.zero_based)
        # This is how scikit-learn writes a row with no label and no entry.
        spaces = np.flatnonzero(to_numpy(pc.equal(whole, " ")))
        if len(spaces) and not quiet:
            warn(
                f"{path}: skipped {len(spaces):,} line(s) with no label and no entry, from line "
                f"{first + spaces[0]}."
            )
        yield batch


def _parse(path: str, lines: pa.Array, numbers: np.ndarray, zero_based: bool | None) -> Batch:
    starts, tokens = unnest(pc.utf8_split_whitespace(lines))
    rows = np.repeat(np.arange(len(lines)), np.diff(starts))
    paired = to_numpy(pc.match_substring(tokens, ":"))
    is_query = to_numpy(pc.starts_with(tokens, "qid:"))
    entries = np.flatnonzero(paired & ~is_query)

    def refuse(token: int, problem: str, fix: str = _FORM) -> NoReturn:
        raise SparsefxValueError(
            f"{path}, line {numbers[rows[token]]}: {quote(tokens[token])} {problem}.\n  {fix}"
        )

    if (late := ~paired[1:] & paired[:-1] & (rows[1:] == rows[:-1])).any():
        refuse(int(late.argmax()) + 1, "is not index:value")
    halves = pc.split_pattern(tokens.take(entries), ":", max_splits=1).flatten()
    left, right = (halves.take(np.arange(side, len(halves), 2)) for side in (0, 1))
    indices, values = parse_numbers(left), parse_numbers(right)
    if indices.dtype != np.int64 or (indices < 0).any():
        refuse(entries[matches(left, r"^\+?[0-9]{1,18}$").argmin()], "does not begin with a column's index")
    if np.isnan(values).any():
        refuse(entries[np.isnan(values).argmax()], "does not end with a number")
    if zero_based is False:
        if (indices == 0).any():
            refuse(
                entries[indices.argmin()],
                "has the index 0",
                "Set `read: {zero_based: true}`, or leave it out.",
            )
        indices = indices - 1
    indptr = offsets_of(np.bincount(rows[entries], minlength=len(lines)))

    queries = pc.utf8_slice_codeunits(tokens.filter(is_query), 4)
    if (ids := parse_numbers(queries)).dtype != np.int64:
        refuse(np.flatnonzero(is_query)[matches(queries, r"^-?[0-9]{1,18}$").argmin()], "is not qid:integer")
    qid, has_qid = np.zeros(len(lines), np.int64), np.zeros(len(lines), bool)
    qid[rows[is_query]], has_qid[rows[is_query]] = ids, True

    words = nest(offsets_of(np.bincount(rows[~paired], minlength=len(lines))), tokens.filter(~paired))
    labels = pc.binary_join(words, pa.scalar(" ", pa.large_string()))
    if (spaced := matches(labels, "[^,] [^,]")).any():
        refuse(starts[spaced.argmax()] + 1, "is not index:value, and no comma joins it to the label")
    matrix = sparse_rows(indptr, indices, values)
    return {
        MATRIX: Column(MATRIX, matrix, path, numbers, "line", base_unknown=zero_based is None),
        "label": Column("label", _labels(labels), path, numbers, "line", untyped=True),
        "qid": Column("qid", pa.array(qid, mask=~has_qid), path, numbers, "line"),
    }


def _labels(text: pa.Array) -> pa.Array:
    """Strings, or lists of them if any row has several labels or none."""
    text = pc.replace_substring_regex(text, r"(^|[, ])\+([0-9.])", r"\1\2")
    if not matches(text, "^$|,").any():
        return text
    indptr, items = unnest(pc.split_pattern(pc.replace_substring(text, " ", ""), ","))
    filled = to_numpy(pc.binary_length(items)) > 0
    return nest(offsets_of(filled)[indptr], items.filter(filled))
