"""The `direct` orchestrator: the steps in order, each skipped where an intact result has its key."""

import functools
import importlib
import time
from collections.abc import Sequence

from sparsefx.components.io import files
from sparsefx.components.records.manifest import PRIVATE
from sparsefx.components.runtime import forking, progress
from sparsefx.components.runtime.beam_args import is_local, thread_count
from sparsefx.components.steps.execution import cached, execute, key_of
from sparsefx.components.steps.step import Artifact, Step
from sparsefx.pipeline.publishing import publish
from sparsefx.schemas.manifest import Checksum, Manifest


def run_direct(
    steps: Sequence[Step],
    manifest: Manifest,
    out: str,
    workers: int | None,
    beam_args: Sequence[str],
    cache: bool,
) -> set[str]:
    """Runs the steps, publishes `out`, and returns the folders of the steps' results."""
    root, started = files.join(out, PRIVATE, "direct"), time.time()
    folders: dict[Artifact, str] = {}
    checksums: dict[str, dict[str, Checksum]] = {}
    for number, step in enumerate(steps):
        key = key_of(step, [checksums[artifact.name] for artifact in step.inputs])
        outputs = {artifact: files.join(root, step.name, artifact.name, key) for artifact in step.outputs}
        if cache and (entry := cached(step, {a.name: folder for a, folder in outputs.items()})):
            progress.listener().step_ended(step.name, entry.seconds, cached=True)
        else:
            inputs = {artifact: folders[artifact] for artifact in step.inputs}
            work = functools.partial(execute, step, inputs, outputs, beam_args, workers)
            if _may_fork(step, out, workers, beam_args):
                importlib.import_module("sparsefx.components.runtime.runner")  # Both processes need Beam.
                entry = forking.while_importing([m for later in steps[number:] for m in later.imports], work)
            else:
                entry = work()
        folders |= outputs
        checksums |= entry.checksums
    publish(manifest, map(type, steps), folders, out, started=started)
    return set(folders.values())


def _may_fork(step: Step, out: str, workers: int | None, beam_args: Sequence[str]) -> bool:
    """Whether a fork is safe and useful. A store's client dies in one, and a function's effects are lost."""
    has_free_core = is_local(beam_args) and thread_count(workers, beam_args) > 1
    places = [out, *step.files, getattr(step, "extends", None) or ""]
    is_contained = not step.holds_functions and not any(map(files.is_url, places))
    return not step.imports and has_free_core and is_contained and forking.can_fork()
