"""The `direct` orchestrator: the steps in order, each skipped where an intact result has its key."""

from collections.abc import Sequence

from sparsefx.components.config.model import Config
from sparsefx.components.io import files
from sparsefx.components.records.folder import PRIVATE
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.cache import cache_key, execute, intact_seal
from sparsefx.components.steps.catalog import STEPS
from sparsefx.pipeline.publishing import publish

from .cleanup import remove_old_results


def run_direct(config: Config, out: str, workers: int | None, beam_args: Sequence[str], cache: bool) -> None:
    folders: dict[str, str] = {}
    checksums: dict[str, object] = {}
    for step in STEPS.values():
        if not (settings := step.settings(config)):
            continue
        root = files.join(out, PRIVATE, "direct", step.name)
        key = cache_key(step, settings, [checksums[name] for name in step.inputs])
        outputs = {name: files.join(root, name, key) for name in step.outputs}
        if cache and (seal := intact_seal(step, outputs)):
            progress.listener().step_ended(step.name, seal["seconds"], cached=True)
        else:
            seal = execute(
                step, settings, {name: folders[name] for name in step.inputs}, outputs, beam_args, workers
            )
        folders |= outputs
        checksums |= seal["checksums"]
    publish(config.to_dict(), folders, out)
    remove_old_results(files.join(out, PRIVATE, "direct"), set(folders.values()))
