"""The number by which `split` places a row. It comes from the row's own file, and from no other."""

import collections
import dataclasses
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from sparsefx.components.columns.column import Batch, Column
from sparsefx.components.columns.hashing import hash_texts
from sparsefx.components.io import files
from sparsefx.components.io.paths import TABLE, expand, fixed_folder
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.reading import FileReading

from .formats.folder import list_documents

ROW_KEY = "$row_key"
"""The column that holds the keys."""

Entries = str | Sequence[str]
"""A path or a glob, or a list of them."""


class _Origin(NamedTuple):
    rank: int
    """Of files whose rows match by position, those of the lowest rank give the keys."""
    root: str
    """The folder from which a file's name starts."""


@dataclasses.dataclass(frozen=True)
class RowKeys:
    origins: Mapping[str, _Origin]
    """The origin of each file or folder of the source. A file that is the whole source needs none."""

    @classmethod
    def of(cls, source: Entries | Mapping[str, Entries]) -> Self:
        columns = source if isinstance(source, Mapping) else {TABLE: source}
        origins: dict[str, _Origin] = {}
        for rank, column in enumerate(sorted(columns, key=lambda name: (name != TABLE, name))):
            is_alone = isinstance(entries := columns[column], str)
            for entry in [entries] if isinstance(entries, str) else entries:
                if (paths := expand(entry)) != [entry]:
                    root = fixed_folder(entry)
                elif files.is_dir(entry):
                    root = entry
                elif is_alone:
                    continue
                else:
                    root = os.path.dirname(entry)
                origin = _Origin(rank, re.sub(r"(/[^/=]+=[^/]*)+$", "", root))
                for path in paths:
                    origins.setdefault(path.rstrip("/"), origin)
        return cls(origins)

    def _named(self, path: str) -> tuple[int, str] | None:
        """A file's rank, and its name from the root of its origin."""
        above = path.rstrip("/")
        while above and above not in self.origins:
            above = above.rpartition("/")[0]
        if not above:
            return None
        rank, root = self.origins[above]
        return rank, path[len(root) :].strip("/")

    def adder(self) -> Callable[[Batch], Batch]:
        """A function that adds the keys to one part's batches, which must come in order, with bad rows."""
        rows_before: dict[str, int] = collections.Counter()
        named, documents = functools.cache(self._named), functools.cache(list_documents)

        def add(batch: Batch) -> Batch:
            by_name = {
                rank_and_name: column for column in batch.values() if (rank_and_name := named(column.path))
            }
            column = by_name[min(by_name)] if by_name else next(iter(batch.values()))
            name = min(by_name)[1] if by_name else ""
            positions = rows_before[column.path] + np.arange(len(column), dtype=np.uint64)
            rows_before[column.path] += len(column)
            if column.unit == "file":
                texts = documents(column.path)[0]
                keys = _hashed([files.join(name, texts[position]) for position in positions])
            else:
                keys = positions + _hashed([name]) if name else positions
            return batch | {ROW_KEY: Column(ROW_KEY, pa.array(keys), column.path, column.positions)}

        return add

    def refuse_shared_names(self, read: Sequence[FileReading]) -> None:
        """Refuses many short files of one name. They would be divided alike, and miss the splits' shares."""
        lengths: dict[tuple[int, str], dict[str, int]] = collections.defaultdict(dict)
        for file in read:
            if file.path and file.rows and (name := self._named(file.path)):
                lengths[name][file.path] = file.rows
        for (_, shared), rows in lengths.items():
            if len(rows) > max(rows.values()):
                levels = zip(*(path.split("/") for path in rows), strict=False)
                glob = "/".join(names[0] if len(set(names)) == 1 else "*" for names in levels)
                raise SparsefxValueError(
                    f"input: {len(rows):,} short files are named {quote(shared)}, and `split` tells files "
                    f"apart by their names.\n  Name them all with one glob, such as {glob}."
                )


def _hashed(names: list[str]) -> np.ndarray:
    return hash_texts(pa.array(map(os.fsencode, names), pa.large_binary()))
