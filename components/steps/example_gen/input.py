"""The files that a step reads rows from, found and planned once."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence

from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import Part, plan_source
from sparsefx.components.steps.artifacts import stock_splits
from sparsefx.schemas.errors import SparsefxValueError


@dataclasses.dataclass(frozen=True)
class Input:
    sources: Mapping[str, Source]
    """By split, with globs expanded."""
    read: ReadOptions
    columns: Sequence[str]

    def paths(self) -> list[str]:
        return [path for source in self.sources.values() for path in source_files(source)]

    def has(self, columns: Sequence[str]) -> bool:
        """Whether any file has the columns. If only some do, reading later names one that does not."""
        for whole in self.sources.values():
            for source in [whole] if isinstance(whole, dict) else [[path] for path in whole]:
                with contextlib.suppress(SparsefxValueError):
                    if plan_source(source, self.read, columns):
                        return True
        return False

    @functools.cached_property
    def parts(self) -> list[tuple[str, Part]]:
        """The parts to read, each with its split, in row order. Refuses a file that lacks a column."""
        columns = list(dict.fromkeys(self.columns))
        order = sorted(self.sources, key=lambda split: (split != "train", split))
        return [
            (split, part) for split in order for part in plan_source(self.sources[split], self.read, columns)
        ]


def stock_input(examples: str) -> Input:
    """The splits of a stock component's Examples, with no columns yet."""
    sources = stock_splits(examples)
    if "train" not in sources:
        raise SparsefxValueError(f"{examples} has no split `train`.\n  Name one so in the ExampleGen before.")
    return Input(sources, ReadOptions(format="tfrecord"), [])
