"""What ExampleGen's folder says of itself, for the steps that follow and for the manifest."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from sparsefx.components.records.shards import Contents, read_contents
from sparsefx.components.steps.artifacts import EXAMPLES
from sparsefx.schemas.layouts import Layout
from sparsefx.schemas.manifest import WEIGHT, JoinEntry, SplitEntry
from sparsefx.schemas.reading import Reading
from sparsefx.schemas.record import Json, from_json, record

if TYPE_CHECKING:
    from sparsefx.schemas.spec import ExtendedTensorSpec


@record
class EncodedContents(Contents):
    profile: dict[str, dict[str, Json]]
    reading: Reading | None = None
    kept: dict[str, str] | None = None
    unmatched: dict[str, tuple[int, ...]] | None = None

    def split_entries(self) -> dict[str, SplitEntry]:
        return {
            name: SplitEntry(
                rows=split.rows,
                shards={"raw": split.entries(EXAMPLES.name)},
                rows_also_in_train=split.rows_also_in_train,
                giveaways=split.giveaways,
                unmatched=(self.unmatched or {}).get(name, ()),
            )
            for name, split in self.splits.items()
        }


@record
class RawContents(EncodedContents):
    layouts: dict[str, Json]
    options: dict[str, Json]
    """Each feature's options, as far as ExampleGen reads them."""
    labels: list[str]
    added: dict[str, int] | None = None
    input_digest: str | None = None
    joins: tuple[JoinEntry, ...] = ()

    def specs(self) -> dict[str, "ExtendedTensorSpec"]:
        specs = {name: from_json(Layout, layout).form.spec(name) for name, layout in self.layouts.items()}
        return keyed(specs, self.labels)


def raw_contents(folder: str) -> RawContents:
    return read_contents(folder, RawContents, "SparseExampleGen")


def keyed(
    specs: Mapping[str, "ExtendedTensorSpec"], labels: Collection[str]
) -> dict[str, "ExtendedTensorSpec"]:
    """Specs under the keys that `load_specs` gives them."""
    return {
        "weight" if name == WEIGHT else f"{'labels' if name in labels else 'features'}/{name}": spec
        for name, spec in specs.items()
    }
