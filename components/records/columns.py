"""The columns under `keep`: a Parquet file beside each shard."""

from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import Checksum

from .locating import Stored, locate
from .manifest import split_of
from .output import Output, from_output
from .parquet import path_beside, write_beside

if TYPE_CHECKING:
    import pandas as pd


_COLUMNS = "columns"


def write_columns(folder: str, shard: str, table: pa.Table) -> dict[str, Checksum]:
    return write_beside(folder, _COLUMNS, shard, table)


def load_columns(out: Stored, split: str | None = None) -> "pd.DataFrame":
    """Loads the columns under `keep` in the config as a DataFrame, in the order of an unshuffled dataset.

    Args:
        out: An output folder, or anything else that `load_dataset` takes.
        split: The split's name. By default it is `train`, or the split that a Trainer's files belong to.

    Examples:
        >>> from sparsefx.pipeline import run
        >>> config = {"input": {"id": ["a7", "b2"], "x": [1, 5]}, "features": {"x": {"kind": "dense"}}}
        >>> load_columns(run(config | {"keep": ["id"]}, "with-ids").out)["id"].tolist()
        ['a7', 'b2']
    """
    return to_frame(from_output(out, lambda output: _table(output, split or locate(out).split)))


def _table(output: Output, split: str) -> pa.Table:
    output.require("kept columns", "transformed_examples", "examples")
    shards, *_ = split_of(output.manifest.splits, split, f"{output.name} has no split").shards.values()
    names = [path_beside(_COLUMNS, shard.path) for shard in shards]
    if names[0] not in output.manifest.checksums:
        raise SparsefxValueError(
            f"{output.name} has no kept columns.\n  List them under `keep` in the config, and run it again."
        )
    tables = [pq.read_table(pa.BufferReader(output.read(name))) for name in names]
    return pa.concat_tables(tables, promote_options="permissive")


def to_frame(table: pa.Table) -> "pd.DataFrame":
    """The table as a DataFrame. Integers with gaps stay integers, where pandas would make floats of them."""
    import pandas as pd

    frame = table.to_pandas()
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_integer(column.type) and column.null_count:
            frame[name] = pd.array(column.to_pandas(integer_object_nulls=True))
    return frame
