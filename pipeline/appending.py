"""The splits that stay in a folder when `apply` adds another."""

import dataclasses
from collections.abc import Mapping
from typing import Self

from sparsefx.components.records.manifest import SCHEMA_FILES
from sparsefx.components.records.output import NoOutput, Output
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import WEIGHT, Checksum, Manifest, SplitEntry


@dataclasses.dataclass(frozen=True)
class Appended:
    manifest: Manifest = dataclasses.field(default_factory=Manifest.empty)
    """The folder's, with those splits alone."""
    sources: dict[str, str] = dataclasses.field(default_factory=dict)
    checksums: dict[str, Checksum] = dataclasses.field(default_factory=dict)
    """Their files, by their names in the new result."""

    @classmethod
    def to(cls, out: str, split: str, fitted: Mapping[str, Checksum]) -> Self:
        """`fitted` are the files of the fit that the new `split` goes through."""
        try:
            manifest = (output := Output.open(out)).manifest
        except NoOutput:
            return cls()
        if not manifest.applied or any(manifest.checksums.get(name) != own for name, own in fitted.items()):
            cause = (
                "went through another fit, so their ids differ"
                if manifest.applied
                else "are not from `apply`"
            )
            raise SparsefxValueError(f"The splits of {out} {cause}.\n  Append to a new folder.")
        splits, names = {}, dict[str, str]()
        for name, entry in manifest.splits.items():
            if name != split:
                splits[name] = _on_its_own(name, entry, manifest)
                names |= {path: path for path in manifest.checksums if f"/Split-{name}/" in path}
                schemas = entry.schemas or SCHEMA_FILES
                names |= {path: schemas[stage] for stage, path in (splits[name].schemas or {}).items()}
        return cls(
            dataclasses.replace(manifest, splits=splits),
            {name: output.checked_path(old, content=False) for name, old in names.items()},
            {name: manifest.checksums[old] for name, old in names.items()},
        )

    def before(self, new: Manifest) -> Manifest:
        """The manifest of these splits and then the new one."""
        old = self.manifest
        profile = {
            name: {split: own for split, own in old.profile.get(name, {}).items() if split in old.splits}
            | new.profile.get(name, {})
            for name in {**new.profile, **old.profile}
        }
        return dataclasses.replace(
            new,
            splits=old.splits | new.splits,
            profile={name: own for name, own in profile.items() if own},
            labels=(old.labels if old.splits else {}) | new.labels,
            weight=new.weight or (old.weight if profile.get(WEIGHT) else None),
            kept=((old.kept or {}) if old.splits else {}) | (new.kept or {}) or None,
        )


def _on_its_own(name: str, entry: SplitEntry, manifest: Manifest) -> SplitEntry:
    """The folder's schemas and warnings are those of its last split. A day may come without its labels."""
    if entry.schemas:
        return entry
    schemas = {stage: f"schemas/{name}/{stage}.pbtxt" for stage in SCHEMA_FILES}
    return dataclasses.replace(entry, schemas=schemas, warnings=tuple(manifest.warnings))
