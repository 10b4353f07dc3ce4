"""The columns under `keep`: a Parquet file beside each shard."""

import hashlib
import io
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import Checksum

from .locating import Stored, locate
from .manifest import split_of
from .output import Output, from_output

if TYPE_CHECKING:
    import pandas as pd


def _path(shard: str) -> str:
    return "/".join(["columns", *shard.split("/")[-2:]]).removesuffix(".gz") + ".parquet"


def write_columns(folder: str, shard: str, table: pa.Table) -> dict[str, Checksum]:
    pq.write_table(table, file := io.BytesIO())
    files.write_bytes(files.join(folder, _path(shard)), data := file.getbuffer())
    return {_path(shard): Checksum(bytes=len(data), sha256=hashlib.sha256(data).hexdigest())}


def load_columns(out: Stored, split: str | None = None) -> "pd.DataFrame":
    """The columns under `keep` in the config, with the rows in the order of an unshuffled dataset.

    Args:
        out: An output folder, or what else `load_dataset` takes.
        split: The split's name. By default it is `train`, or the one that a Trainer's files are of.

    Example:
        >>> from sparsefx.pipeline import run
        >>> config = {"input": {"id": ["a7", "b2"], "x": [1, 5]}, "features": {"x": {"kind": "dense"}}}
        >>> load_columns(run(config | {"keep": ["id"]}, "with-ids").out)["id"].tolist()
        ['a7', 'b2']
    """
    return to_frame(from_output(out, lambda output: _table(output, split or locate(out).split)))


def _table(output: Output, split: str) -> pa.Table:
    output.require("kept columns", "transformed_examples", "examples")
    shards, *_ = split_of(output.manifest.splits, split, f"{output.name} has no split").shards.values()
    if _path(shards[0].path) not in output.manifest.checksums:
        raise SparsefxValueError(
            f"{output.name} has no kept columns.\n  List them under `keep` in the config, and run it again."
        )
    tables = [pq.read_table(pa.BufferReader(output.read(_path(shard.path)))) for shard in shards]
    return pa.concat_tables(tables, promote_options="permissive")


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """Integers with gaps stay integers, where pandas would round them to floats."""
    import pandas as pd

    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:
            frame[name] = pd.array(column.to_pandas(integer_object_nulls=True))
    return frame
