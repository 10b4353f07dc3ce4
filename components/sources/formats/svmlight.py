"""svmlight and libsvm: `label qid:n index:value … # comment`, with one label or several.

XGBoost may write `label:weight`. For extreme classification, a first line is `rows columns labels`.
"""

import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sparsefx.components.columns import arrays
from sparsefx.components.columns.arrays import nest, offsets_of, sparse_rows, to_numpy, unnest
from sparsefx.components.columns.column import BadRow, Batch, Column
from sparsefx.components.columns.numerals import matches, parse_numbers
from sparsefx.components.sources.input_file import InputFile, matching
from sparsefx.schemas.errors import SparsefxValueError, quote, warn

from . import MATRIX

_SIZES = re.compile(r"([0-9]{1,18})\s+([0-9]{1,18})\s+[0-9]+")
_FORM = "Write each line as `label index:value index:value …`."


def names(file: InputFile) -> list[str]:
    columns = [MATRIX, "label"]
    for batch in batches(file, ()):
        columns += [
            n for n in ("qid", "weight") if n not in columns and batch[n].values.null_count < len(batch[n])
        ]
        if file.has_wanted(columns):
            break
    return columns


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    sizes, weighted, zero_based, done = None, None, file.options.zero_based, 0
    for first, block in file.text.lines():
        # A lone space is how scikit-learn writes a row with no label and no entry.
        lines = file.lines(first, block, "#", empty_row=" ")
        if len(lines) and not done and not sizes and (sizes := _SIZES.fullmatch(lines.values[0].as_py())):
            lines, zero_based = lines.slice(1, len(lines)), zero_based is not False
        if not len(lines):
            continue
        weighted = weighted or _has_weights(file, lines, block, names)
        batch = file.parsed(lines, functools.partial(_parse, zero_based=zero_based, weighted=weighted))
        yield batch | {MATRIX: dataclasses.replace(batch[MATRIX], width=int(sizes[2]) if sizes else None)}
        done += len(lines)
    if sizes and done != int(sizes[1]):
        raise EOFError(f"it has {done:,} rows, and its first line declares {int(sizes[1]):,}")


def _has_weights(file: InputFile, lines: Column, block: bytes, names: Sequence[str]) -> bool:
    """Whether a pair that begins a line is `label:weight`. A row with no label begins with a space."""
    paired = matches(lines.values, r"^[+-]?[\d.]+:")
    if file.options.weighted is False or not paired.any() or not re.search(rb"(?m)^[+-]?[\d.]+:", block):
        return False
    keys = [re.findall(r"(\S+?):", line) for line in lines.values[:1000].to_pylist()] if paired.all() else []
    indices = [[int(key) for key in row if key.isdecimal() and len(key) < 19] for row in keys]
    # No index is signed or comes before a qid, and a file whose others ascend does not begin a row higher.
    no_index = any(not row[0].isdecimal() or "qid" in row for row in keys)
    falls = any(len(row) > 1 and row[0] >= row[1] for row in indices)
    only_first_falls = falls and all(row[1:] == sorted(row[1:]) for row in indices)
    if file.options.weighted or matching("weight", file.wanted) or no_index or only_first_falls:
        if names and "weight" not in names:
            warn(f"{file.path}: its lines begin with label:weight. The column `weight` is not used.")
        return True
    # XGBoost has a weight in every line or in none.
    if paired.all() and names:
        raise SparsefxValueError(
            f"{lines.where(0)}: {quote(lines.values[0], 30)} may begin with label:weight, or have no label.\n"
            "  Set `read.weighted` to true for the first, or to false for the second."
        ).with_read_key("weighted")
    return False


def _parse(source: Column, zero_based: bool | None, weighted: bool) -> Batch:
    lines, path, numbers = source.values, source.path, source.positions
    starts, tokens = unnest(pc.utf8_split_whitespace(lines))
    rows = arrays.entry_rows(starts)
    paired = to_numpy(pc.match_substring(tokens, ":"))
    is_query = to_numpy(pc.starts_with(tokens, "qid:"))
    weighs = np.zeros(len(tokens), bool)
    weighs[starts[:-1]] = weighted & paired[starts[:-1]] & ~is_query[starts[:-1]]
    entries = np.flatnonzero(paired & ~is_query & ~weighs)

    def refuse(token: int, problem: str) -> NoReturn:
        row = rows[token]
        raise BadRow.at(source.where(row), f"{quote(tokens[token])} {problem}.", _FORM, int(numbers[row]))

    def tagged(marked: np.ndarray, problem: str, whole: bool) -> pa.Array:
        """For each row, the number after the colon of its marked token."""
        if not marked.any():
            return pa.nulls(len(lines), pa.int64())
        text = pc.replace_substring_regex(tokens.filter(marked), "^[^:]*:", "")
        tags = parse_numbers(text)
        bad = ~matches(text, r"^[+-]?[0-9]{1,18}$") if whole and tags.dtype != np.int64 else np.isnan(tags)
        if bad.any():
            refuse(np.flatnonzero(marked)[bad.argmax()], problem)
        places = np.full(len(lines), -1)
        places[rows[marked]] = np.arange(len(tags))
        return pa.array(tags).take(pa.array(places, mask=places < 0))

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
            raise SparsefxValueError(
                f"{source.where(rows[entries[indices.argmin()]])}: it has the index 0.\n"
                "  Set `read: {zero_based: true}`, or leave it out."
            ).with_read_key("zero_based")
        indices = indices - 1
    indptr = offsets_of(np.bincount(rows[entries], minlength=len(lines)))

    qid, weights = tagged(is_query, "is not qid:integer", True), tagged(weighs, "is not label:weight", False)
    named = ~paired | weighs
    words = pc.replace_substring_regex(tokens.filter(named), ":.*", "") if weighted else tokens.filter(named)
    words = nest(offsets_of(np.bincount(rows[named], minlength=len(lines))), words)
    labels = pc.binary_join(words, pa.scalar(" ", pa.large_string()))
    if (spaced := matches(labels, "[^,] [^,]")).any():
        refuse(starts[spaced.argmax()] + 1, "is not index:value, and no comma joins it to the label")
    matrix = sparse_rows(indptr, indices, values)
    return {
        MATRIX: Column(MATRIX, matrix, path, numbers, "line", base_unknown=zero_based is None),
        "label": Column("label", _labels(labels), path, numbers, "line", untyped=True),
        "qid": Column("qid", qid, path, numbers, "line"),
        "weight": Column("weight", weights.fill_null(1) if weighted else weights, path, numbers, "line"),
    }


def _labels(text: pa.Array) -> pa.Array:
    """Strings, or lists of them if any row has several labels or none."""
    text = pc.replace_substring_regex(text, r"(^|[, ])\+([0-9.])", r"\1\2")
    if not matches(text, "^$|,").any():
        return text
    return arrays.without_empty_strings(pc.split_pattern(pc.replace_substring(text, " ", ""), ","))
