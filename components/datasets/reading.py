"""What all ways to read a split have in common: the options, a worker's share, and the checks on opening."""

import dataclasses
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sparsefx.components.io import files
from sparsefx.components.io.stores import is_arrows
from sparsefx.components.records.output import Output
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.manifest import ShardEntry

SHUFFLE_ROWS, SHUFFLE_BYTES = 2_000_000, 512 << 20
"""The most that is shuffled at once, in rows and in unpacked bytes."""

OPEN_SHARDS, FETCHED_AHEAD = 64, 4

CHECKSUM_BYTES = 256 << 20
"""A larger split is checked by its sizes on opening, and by its content as it is read."""


@dataclasses.dataclass(frozen=True)
class Share:
    """Every `count`-th row of some shards, from the row `index` on."""

    shards: Sequence[ShardEntry]
    index: int
    count: int

    @property
    def starts(self) -> np.ndarray:
        """How many rows, of all workers, come before each shard."""
        return np.cumsum([0, *(shard.rows for shard in self.shards)], dtype=np.int64)[:-1]

    @property
    def rows(self) -> int:
        return len(range(self.index, sum(shard.rows for shard in self.shards), self.count))

    @property
    def row_bytes(self) -> int:
        """The size of an average tf.Example."""
        all_rows = sum(shard.rows for shard in self.shards)
        return sum(shard.unpacked_bytes for shard in self.shards) // max(all_rows, 1) + 1


def is_whole(value: Any, least: int) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= least


@dataclasses.dataclass(frozen=True)
class Reading:
    batch_size: int | None = None
    shuffle: bool = False
    seed: int | None = None
    shard: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.batch_size is not None and not is_whole(self.batch_size, 1):
            raise SparsefxValueError(f"batch_size is {quote(self.batch_size)}.\n  Give 1 or more, or None.")
        if self.seed is not None and not is_whole(self.seed, -(2**63)):
            raise SparsefxValueError(f"seed is {quote(self.seed)}.\n  Give a whole number, or None.")
        pair = self.shard if isinstance(self.shard, tuple | list) and len(self.shard) == 2 else (-1, -1)
        if self.shard is not None and not (is_whole(pair[0], 0) and is_whole(pair[1], pair[0] + 1)):
            raise SparsefxValueError(
                f"shard is {quote(self.shard)}.\n  Give (index, count), with index from 0."
            )

    def share(self, shards: Sequence[ShardEntry]) -> Share:
        index, count = self.shard or (0, 1)
        return Share(shards[index::count], 0, 1) if len(shards) >= 8 * count else Share(shards, index, count)


def check_files(output: Output, names: Sequence[str]) -> None:
    stored = sum(entry.bytes for name in names if (entry := output.manifest.checksums.get(name)))
    # What is fetched is checked then, and would otherwise be downloaded twice.
    content = stored <= CHECKSUM_BYTES and not is_arrows(output.root)
    by_path = {output.path_of(name): name for name in names}
    files.for_each(lambda path: output.checked_path(by_path[path], content=content), by_path)


def replaced(output: Output) -> str:
    return f"{output.name} was replaced by another run while a dataset read it. Load the dataset again."


def under(prefix: str, flat: Mapping[str, Any]) -> dict[str, Any]:
    return {key[len(prefix) + 1 :]: value for key, value in flat.items() if key.startswith(prefix + "/")}


def arranged(output: Output, flat: Mapping[str, Any], as_label: Callable[[Any], Any] = lambda y: y) -> Any:
    """A batch under the keys of its specs, as features alone or with its label and its weight."""
    features, label = under("features", flat), output.manifest.label
    if not (labels := {name: as_label(values) for name, values in under("labels", flat).items()}):
        return features
    rest = [flat["weight"]] if "weight" in flat else []
    return features, labels[label] if isinstance(label, str) else labels, *rest
