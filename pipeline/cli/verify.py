"""Checks an output folder against its manifest."""

from sparsefx.components.io import files
from sparsefx.components.io.checksums import find_damage
from sparsefx.components.records.folder import OURS
from sparsefx.components.records.manifest import MANIFEST, read_manifest
from sparsefx.schemas.errors import SparsefxValueError


def verify(out: str) -> str:
    """A line that says what was checked, or an error that lists what differs."""
    manifest = read_manifest(out)
    listed = manifest.checksums
    found = {path: find_damage(files.join(out, path), entry) for path, entry in listed.items()}
    for folder in (name for name in OURS if files.is_dir(files.join(out, name))):
        # Stock readers take every file in a split's folder, so a stray one adds rows for them.
        stray = (
            f"{folder}/{path}"
            for path in files.walk(files.join(out, folder))
            if not path.endswith(".DS_Store")
        )
        found |= {path: "is not in the manifest" for path in stray if path not in listed}
    for split, own in manifest.splits.items():
        for shards in own.shards.values():
            if sum(shard.rows for shard in shards) != own.rows or any(s.path not in listed for s in shards):
                found[MANIFEST] = f"contradicts itself on the split {split}"
    if problems := [f"{path} {damage}" for path, damage in found.items() if damage]:
        lines = problems[:20] + [f"and {len(problems) - 20:,} more"] * (len(problems) > 20)
        raise SparsefxValueError(
            f"{out} differs from its manifest:\n  "
            + "\n  ".join(lines)
            + "\n  Copy it again, or run the pipeline again."
        )
    return f"{out} is whole: {len(listed):,} files match the manifest."
