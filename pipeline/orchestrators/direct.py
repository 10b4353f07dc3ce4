"""The `direct` orchestrator: the steps in order, each skipped where an intact result has its key."""

import time
from collections.abc import Sequence

from sparsefx.components.io import files
from sparsefx.components.records.manifest import PRIVATE
from sparsefx.components.runtime import progress
from sparsefx.components.steps.execution import cached, execute, key_of
from sparsefx.components.steps.step import Artifact, Step
from sparsefx.pipeline.publishing import publish
from sparsefx.schemas.manifest import Checksum, Manifest

from .cleanup import remove_old_results


def run_direct(
    steps: Sequence[Step],
    manifest: Manifest,
    out: str,
    workers: int | None,
    beam_args: Sequence[str],
    cache: bool,
) -> None:
    root, started = files.join(out, PRIVATE, "direct"), time.time()
    folders: dict[Artifact, str] = {}
    checksums: dict[str, dict[str, Checksum]] = {}
    for step in steps:
        key = key_of(step, [checksums[artifact.name] for artifact in step.inputs])
        outputs = {artifact: files.join(root, step.name, artifact.name, key) for artifact in step.outputs}
        if cache and (entry := cached(step, {a.name: folder for a, folder in outputs.items()})):
            progress.listener().step_ended(step.name, entry.seconds, cached=True)
        else:
            entry = execute(step, {a: folders[a] for a in step.inputs}, outputs, beam_args, workers)
        folders |= outputs
        checksums |= entry.checksums
    publish(manifest, map(type, steps), folders, out, started=started)
    remove_old_results(root, set(folders.values()))
