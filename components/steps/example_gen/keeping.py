"""The columns under `keep`. They are scanned with the features, so that all their shards get one type."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.kept import common_type, type_of
from sparsefx.components.features.base import Feature, Scan
from sparsefx.components.features.context import Context
from sparsefx.schemas.record import record


@record
class KeptScan(Scan):
    types: dict[str, str]


class Kept(Feature):
    kind: Literal["kept"] = "kept"
    names: list[str]

    scan_type: ClassVar = KeptScan
    context: ClassVar = Context("$keep", "")

    def scan(self, batch: Batch, context: Context) -> KeptScan:
        return KeptScan(types={name: type_of(batch[name]) for name in self.names})

    def types(self, scans: Sequence[KeptScan], fitted: Mapping[str, str] | None = None) -> dict[str, str]:
        """For new data, the `fitted` type stays where it holds the new values."""
        known = [scan.types for scan in scans] + ([fitted] if fitted else [])
        return {name: common_type(name, (types[name] for types in known)) for name in self.names}
