"""Columns in memory as one raw split of an output folder, with no pipeline."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from sparsefx.components.config.names import check_split_name
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.examples import Lists, encode_examples
from sparsefx.components.records.folder import claim
from sparsefx.components.records.manifest import PRIVATE, SCHEMA_FILES, manifest_path
from sparsefx.components.records.output import Output
from sparsefx.components.records.replacing import replace_content
from sparsefx.components.records.shards import shard_path, write_shard
from sparsefx.components.records.specs import write_schema
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.manifest import Checksum, Manifest, SplitEntry, TensorEntry

from .columns import read_columns, stored_spec, to_lists

SHARD_ROWS, SHARD_BYTES = 65_536, 32 << 20


def write_examples(columns: Any, out: str | os.PathLike[str], split: str = "train") -> None:
    """Writes columns as they are, with no fit, as one split of tf.Examples in an output folder.

    `load_dataset` and `load_specs` read the result. Sparse values and floats are stored as float32, and dense
    integers as int64.

    Args:
        columns: A table, or a mapping of names to matrices, arrays or lists.
        out: A new or empty folder, or one that this function wrote. All its splits need the same columns.
        split: The name of the split. One of that name is replaced, and the others stay.

    Examples:
        >>> import scipy.sparse
        >>> from sparsefx.components import load_dataset
        >>> write_examples({"bow": scipy.sparse.eye(3, 1000), "age": [31, 45, 27]}, "written")
        >>> len(load_dataset("written"))
        3
    """
    check_split_name(split)
    out, (by_name, rows) = files.absolute(out), read_columns(columns)
    if not rows:
        raise SparsefxValueError(f"the columns have no rows.\n  Leave out the split {quote(split)}.")
    specs = {name: stored_spec(name, column) for name, column in by_name.items()}
    lists = to_lists(by_name, specs)
    forms = {name: TensorEntry(kind=None, **vars(Form.of(spec))) for name, spec in specs.items()}
    with claim(out):
        splits, checksums = _other_splits(out, split, forms)
        sources = {path: files.join(out, path) for path in checksums}
        work, schema = files.join(out, PRIVATE, "written"), SCHEMA_FILES["raw"]
        try:
            write_schema(files.join(work, schema), {f"features/{name}": s for name, s in specs.items()})
            checksums[schema], shards = describe_file(files.join(work, schema)), []
            for index, part in enumerate(_in_shards(lists, rows)):
                shard = write_shard(
                    files.join(work, "examples"), shard_path(split, index), encode_examples(part)
                )
                shards.append(shard.entry("examples"))
                checksums[shards[-1].path] = shard.checksum
            manifest = dataclasses.replace(
                Manifest.empty(),
                splits=splits | {split: SplitEntry(rows=rows, shards={"raw": shards})},
                features=forms,
                checksums=dict(sorted(checksums.items())),
            )
            replace_content(out, {path: files.join(work, path) for path in checksums} | sources, manifest)
        finally:
            files.remove(work)


def _other_splits(
    out: str, split: str, forms: Mapping[str, TensorEntry]
) -> tuple[dict[str, SplitEntry], dict[str, Checksum]]:
    """The splits that stay, and the checksums of their shards."""
    if not files.exists(manifest_path(out)):
        return {}, {}
    output = Output.open(out)
    manifest = output.manifest
    if manifest.config is not None:
        raise SparsefxValueError(
            f"{out} holds a fitted pipeline, whose splits all went through it.\n"
            "  Name another folder, or use `apply` to put new rows through the pipeline."
        )
    splits = {name: entry for name, entry in manifest.splits.items() if name != split}
    if splits:
        _check_same_specs(out, manifest, next(iter(splits)), forms)
    paths = [shard.path for entry in splits.values() for shard in entry.shards["raw"]]
    for path in paths:
        output.checked_path(path, content=False)
    return splits, {path: manifest.checksums[path] for path in paths}


def _check_same_specs(out: str, manifest: Manifest, other: str, forms: Mapping[str, TensorEntry]) -> None:
    def describe(form: Form | None) -> str:
        return f"{'sparse ' * form.sparse}{form.dtype} {form.shape}" if form else "absent"

    stored = manifest.features
    if differing := [name for name in {**stored, **forms} if stored.get(name) != forms.get(name)]:
        lines = [
            f"{quote(name)} is {describe(forms.get(name))} here and {describe(stored.get(name))} there"
            for name in differing[:10]
        ]
        raise SparsefxValueError(
            f"the columns differ from those of the split {quote(other)} in {out}: {'; '.join(lines)}.\n"
            "  Give all splits the same columns, or name another folder."
        )


def _in_shards(lists: Mapping[str, Lists], rows: int) -> Iterator[dict[str, Lists]]:
    before = sum(map(_bytes_before_rows, lists.values()), np.zeros(rows + 1, np.int64))
    start = 0
    while start < rows:
        fitting = int(np.searchsorted(before, before[start] + SHARD_BYTES, side="right")) - 1
        end = min(max(fitting, start + 1), start + SHARD_ROWS)
        yield {
            name: Lists(
                x.offsets[start : end + 1] - x.offsets[start], x.values[x.offsets[start] : x.offsets[end]]
            )
            for name, x in lists.items()
        }
        start = end


def _bytes_before_rows(lists: Lists) -> np.ndarray:
    if not isinstance(lists.values, pa.Array):
        return lists.offsets * 4
    return np.frombuffer(lists.values.buffers()[1], np.int64)[lists.offsets]
