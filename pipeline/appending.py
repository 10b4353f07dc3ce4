"""What becomes of the splits that a folder has, when `apply` writes another."""

import dataclasses
import itertools
from typing import Self

from sparsefx.components.records.folder import earlier_result
from sparsefx.components.records.manifest import SCHEMA_FILES, fit_of
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.manifest import WEIGHT, Checksum, Manifest, SplitEntry

DEFAULT_SPLIT = "apply"


def check_replaceable(out: str, split: str | None, has_permission: bool) -> None:
    """Refuses a folder with data that the call did not name, unless `append` or `overwrite` permits it."""
    if (earlier := earlier_result(out)) is None:
        return
    manifest = earlier.manifest
    if manifest.exported:
        raise SparsefxValueError(f"{out} is an exported model.\n  Name another folder.")
    if manifest.predicted or manifest.artifact:
        raise SparsefxValueError(f"{out} holds what `{manifest.writer}` wrote.\n  Name another folder.")
    if has_permission:
        return
    fix = "Name another folder, or replace it with `overwrite=True` or `--overwrite`."
    if not manifest.applied:
        raise SparsefxValueError(f"{out} holds what `{manifest.writer}` wrote.\n  {fix}")
    if others := [name for name in manifest.splits if name != (split or DEFAULT_SPLIT)]:
        more = f" and {len(others) - 1:,} more" * (len(others) > 1)
        raise SparsefxValueError(
            f"{out} holds the split {quote(others[0])}{more}, which would be lost.\n"
            f"  To add to it, pass `append=True` or `--append`. {fix}"
        )


@dataclasses.dataclass(frozen=True)
class Appended:
    """A new split, and those that stay beside it."""

    split: str
    data: str
    """The digest of the new split's input."""
    manifest: Manifest = dataclasses.field(default_factory=Manifest.empty)
    """The folder's manifest, with only the splits that stay."""
    sources: dict[str, str] = dataclasses.field(default_factory=dict)
    checksums: dict[str, Checksum] = dataclasses.field(default_factory=dict)
    """The files of the splits that stay, by their names in the new result."""

    @classmethod
    def to(cls, out: str, split: str | None, data: str, fit: str | None) -> Self:
        """Appends a split to those in `out`. `fit` is the identity of the fit that it goes through."""
        if (output := earlier_result(out)) is None:
            return cls(split or DEFAULT_SPLIT, data)
        if not (manifest := output.manifest).applied or fit_of(manifest) != fit:
            cause = (
                "went through another fit, so their numbers mean something else"
                if manifest.applied
                else "are not from `apply`"
            )
            raise SparsefxValueError(f"The splits of {out} {cause}.\n  Append to a new folder.")
        split = split or _name_for(data, manifest)
        splits, names = {}, dict[str, str]()
        for name, entry in manifest.splits.items():
            if name != split:
                splits[name] = _on_its_own(name, entry, manifest)
                names |= {path: path for path in manifest.checksums if f"/Split-{name}/" in path}
                schemas = entry.schemas or SCHEMA_FILES
                names |= {path: schemas[stage] for stage, path in (splits[name].schemas or {}).items()}
        return cls(
            split,
            data,
            dataclasses.replace(manifest, splits=splits),
            {name: output.checked_path(old, content=False) for name, old in names.items()},
            {name: manifest.checksums[old] for name, old in names.items()},
        )

    def before(self, new: Manifest) -> Manifest:
        """One manifest for the splits that stay and then the `new` one."""
        old = self.manifest
        profile = {
            name: {
                split: figures for split, figures in old.profile.get(name, {}).items() if split in old.splits
            }
            | new.profile.get(name, {})
            for name in {**new.profile, **old.profile}
        }
        return dataclasses.replace(
            new,
            splits=old.splits | {self.split: dataclasses.replace(new.splits[self.split], data=self.data)},
            profile={name: by_split for name, by_split in profile.items() if by_split},
            labels=(old.labels if old.splits else {}) | new.labels,
            weight=new.weight or (old.weight if profile.get(WEIGHT) else None),
            kept=((old.kept or {}) if old.splits else {}) | (new.kept or {}) or None,
        )


def _name_for(data: str, manifest: Manifest) -> str:
    """The name of the split that has this data already, so that a retry adds nothing, or else a free name."""
    same = (name for name, entry in manifest.splits.items() if entry.data == data)
    numbered = itertools.chain([DEFAULT_SPLIT], (f"{DEFAULT_SPLIT}-{n}" for n in itertools.count(2)))
    return next(itertools.chain(same, (name for name in numbered if name not in manifest.splits)))


def _on_its_own(name: str, entry: SplitEntry, manifest: Manifest) -> SplitEntry:
    """A split's entry with schemas and warnings of its own, since the folder's are its last split's."""
    if entry.schemas:
        return entry
    schemas = {stage: f"schemas/{name}/{stage}.pbtxt" for stage in SCHEMA_FILES}
    return dataclasses.replace(entry, schemas=schemas, warnings=tuple(manifest.warnings))
