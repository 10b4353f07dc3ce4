"""The files that a step reads rows from, found and planned once."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from sparsefx.components.io import files
from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import Part, plan_source
from sparsefx.schemas.errors import SparsefxValueError


@dataclasses.dataclass(frozen=True)
class Input:
    sources: Mapping[str, Source]
    """By split, with globs expanded."""
    read: ReadOptions
    columns: Sequence[str]

    def paths(self) -> list[str]:
        return [path for source in self.sources.values() for path in source_files(source)]

    @functools.cached_property
    def parts(self) -> list[tuple[str, Part]]:
        """Each with its split, in row order. Refuses a file that lacks a column."""
        columns = list(dict.fromkeys(self.columns))
        order = sorted(self.sources, key=lambda split: (split != "train", split))
        return [
            (split, part) for split in order for part in plan_source(self.sources[split], self.read, columns)
        ]


def stock_input(examples: str, columns: list[str]) -> Input:
    """The splits of a stock component's Examples."""
    splits = [name.removeprefix("Split-") for name in files.list_dir(examples) if name.startswith("Split-")]
    if "train" not in splits:
        raise SparsefxValueError(f"{examples} has no split `train`.\n  Name one so in the ExampleGen before.")
    folders = {split: files.join(examples, f"Split-{split}") for split in splits}
    sources = {split: [files.join(f, name) for name in files.list_dir(f)] for split, f in folders.items()}
    return Input(sources, ReadOptions(format="tfrecord"), columns)
