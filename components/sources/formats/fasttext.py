"""fastText's lines: a text, with its labels among the words as `__label__name`."""

from collections.abc import Iterator, Sequence

import pyarrow.compute as pc

from sparsefx.components.columns.arrays import nest, offsets_of, single, to_numpy, unnest
from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.sources.input_file import InputFile

_PREFIX = "__label__"
_LABEL = rf"(^|[\s\pZ]+){_PREFIX}[^\s\pZ]*"


def names(file: InputFile) -> list[str]:
    return ["text", "label"]


def batches(file: InputFile, names: Sequence[str]) -> Iterator[Batch]:
    for first, block in file.text.lines():
        lines = file.lines(first, block)
        starts, words = unnest(pc.utf8_split_whitespace(lines.values))
        marked = to_numpy(pc.starts_with(words, _PREFIX))
        labels = nest(offsets_of(marked)[starts], pc.utf8_slice_codeunits(words.filter(marked), len(_PREFIX)))
        text = pc.utf8_ltrim_whitespace(pc.replace_substring_regex(lines.values, _LABEL, ""))
        yield {
            "text": Column("text", text, file.path, lines.positions, "line"),
            "label": Column("label", single(labels), file.path, lines.positions, "line", untyped=True),
        }
