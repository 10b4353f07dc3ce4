"""From the steps' folders to the output folder, with its manifest and its report."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping

from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.folder import check_ours, claim
from sparsefx.components.records.manifest import MANIFEST, PRIVATE
from sparsefx.components.records.replacing import replace_content
from sparsefx.components.runtime.cache import read_entry
from sparsefx.components.steps.step import Folders, Step
from sparsefx.schemas.errors import warn
from sparsefx.schemas.manifest import Manifest

from .ancestry import extended_fits, moved_ids

REPORT = "report.html"


def publish(
    manifest: Manifest,
    steps: Iterable[type[Step]],
    folders: Folders,
    out: str,
    kept: Mapping[str, str] | None = None,
    started: float | None = None,
    complete: Callable[[Manifest], Manifest] = lambda manifest: manifest,
) -> None:
    """Replaces the result in `out`. `kept` has the files of `manifest` that stay, and where they are.

    A step that ended before `started`, by default the last publication, is reported as cached.
    `complete` adds to the manifest what no step describes.
    """
    from .report.page import StepTime, render_report

    sources = dict(kept or {})
    checksums, warnings, times = {path: manifest.checksums[path] for path in sources}, [], []
    if started is None:
        started = os.path.getmtime(last) if os.path.exists(last := files.join(out, MANIFEST)) else 0
    for step in steps:
        entry, manifest = read_entry(folders[step.outputs[0]]), step.describe(manifest, folders)
        warnings += entry.warnings
        times.append(StepTime(step.name, entry.seconds, cached=entry.ended < started))
        for artifact in step.outputs:
            for path, checksum in entry.checksums[artifact.name].items():
                if place := artifact.place_of(path):
                    sources[place], checksums[place] = files.join(folders[artifact], path), checksum
    manifest = complete(
        dataclasses.replace(manifest, warnings=list(dict.fromkeys(warnings)), checksums=checksums)
    )
    with claim(out):
        moved = None if manifest.applied else moved_ids(out, manifest, sources)
        if not manifest.applied:
            check_ours(out)
            manifest = dataclasses.replace(manifest, extended_fits=extended_fits(out, manifest, sources))
        sources[REPORT] = files.join(out, PRIVATE, REPORT)
        files.write_bytes(sources[REPORT], render_report(manifest, times).encode())
        checksums[REPORT] = describe_file(sources[REPORT])
        replace_content(
            out, sources, dataclasses.replace(manifest, checksums=dict(sorted(checksums.items())))
        )
        files.remove(sources[REPORT])
    # This warning is about the pair of results, so neither manifest holds it.
    if moved:
        warn(moved)
