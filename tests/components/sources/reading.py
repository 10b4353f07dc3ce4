"""Whole sources as Python values, for the tests of the readers."""

import numpy as np
import scipy.sparse

from sparsefx.components.columns import cells
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import PartReader, column_names, plan_source, read_part


def _given(source, names=None, **read):
    """`names` is `read.columns`, since `columns` are those that are asked for."""
    return source if isinstance(source, dict) else [str(source)], ReadOptions(columns=names, **read)


def batches(source, columns=None, **read):
    source, options = _given(source, **read)
    for part in plan_source(source, options, columns or column_names(source, options)):
        yield from read_part(part)


def values(source, columns=None, **read):
    found = {}
    for batch in batches(source, columns, **read):
        for name, column in batch.items():
            found.setdefault(name, []).extend(column.values.to_pylist())
    return found


def rows(source, columns=None, **read):
    return [list(row) for row in zip(*values(source, columns, **read).values(), strict=True)]


def reading(source, columns=None, check=None, **read):
    """The values of a source of one part, and how it was read."""
    source, options = _given(source, **read)
    (part,) = plan_source(source, options, columns or column_names(source, options))
    reader, found = PartReader(part), {}
    for batch in reader.batches(check):
        for name, column in batch.items():
            found.setdefault(name, []).extend(column.values.to_pylist())
    return found, reader.reading


def numbers(source, name, lenient=False, **read):
    found = [
        cells.as_numbers(b[name], lenient=lenient, fix="Fill it.") for b in batches(source, [name], **read)
    ]
    return np.concatenate(found)


def matrix(source, name="matrix", width=None, **read):
    blocks = []
    for batch in batches(source, [name], **read):
        indptr, indices, data, stated = cells.as_entries(batch[name])
        blocks.append(scipy.sparse.csr_matrix((data, indices, indptr), (len(indptr) - 1, width or stated)))
    return scipy.sparse.vstack(blocks)
