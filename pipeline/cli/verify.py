"""Checks an output folder, an exported model or a folder of predictions against its manifest."""

import contextlib
import os
from typing import Any, Self

from sparsefx.components.export.folder import Model
from sparsefx.components.io import files
from sparsefx.components.io.checksums import find_damage
from sparsefx.components.records.folder import claim
from sparsefx.components.records.manifest import MANIFEST
from sparsefx.components.records.mirroring import is_pending
from sparsefx.components.records.output import Output, from_output
from sparsefx.schemas.errors import SparsefxValueError, printable


class _Result(Output):
    """An output folder, or one of predictions."""

    @classmethod
    def open(cls, out: Any) -> Self:
        return cls.find(out)


def verify(out: str) -> str:
    """A line that says what was checked, or an error that lists what differs."""
    if (output := Output.find(out)).root != files.absolute(out) or is_pending(files.absolute(out)):
        # Claiming ends the publication that a killed run began. A live one ends its own.
        with contextlib.suppress(SparsefxValueError), claim(files.absolute(out)):
            pass
    count = from_output(out, _check, Model if output.manifest.exported else _Result)
    return printable(f"{out} is whole: {count:,} files match the manifest.")


def _check(output: Output) -> int:
    manifest, listed = output.manifest, output.manifest.checksums
    # A store has each file twice. While a run publishes, only the copies that we read are whole.
    is_mirrored, paths = not is_pending(output.root), {output.path_of(name): name for name in listed}
    paths |= {files.join(output.root, output.place_of(name)): name for name in listed if is_mirrored}
    damages = files.for_each(lambda path: find_damage(path, listed[paths[path]]), paths)
    wrong = {name: damage for name, damage in zip(paths.values(), damages, strict=True) if damage}
    for stage in {path.partition("/")[0] for path in listed if "/Split-" in path and is_mirrored}:
        # Stock readers take every file in a split's folder, so a stray one adds rows for them.
        folder = files.join(output.root, output.place_of(f"{stage}/"))
        inside = files.walk(folder) if files.is_dir(folder) else ()
        present = (
            f"{stage}/{p}" for p in inside if p.startswith("Split-") and os.path.basename(p) != ".DS_Store"
        )
        wrong |= {path: "is not in the manifest" for path in present if path not in listed}
    for split, entry in manifest.splits.items():
        for shards in entry.shards.values():
            if sum(s.rows for s in shards) != entry.rows or any(s.path not in listed for s in shards):
                wrong[MANIFEST] = f"contradicts itself on the split {split}"
    if problems := [printable(f"{path} {damage}") for path, damage in wrong.items()]:
        lines = problems[:20] + [f"and {len(problems) - 20:,} more"] * (len(problems) > 20)
        heading = f"{printable(output.name)} differs from its manifest:"
        raise SparsefxValueError("\n  ".join([heading, *lines, "Copy it again, or run the pipeline again."]))
    return len(listed)
