"""`apply`: new data through a fitted pipeline, with nothing refitted."""

import dataclasses
import os
from typing import Any

from sparsefx.components.config.loading import may_name_files, refuse_callables, write_source
from sparsefx.components.config.names import check_split_name
from sparsefx.components.config.stored import marked_callables
from sparsefx.components.io import files
from sparsefx.components.records.folder import INPUTS, check_ours, claim, writing_to, written_by_us
from sparsefx.components.records.manifest import MANIFEST, PRIVATE, SCHEMA_FILES
from sparsefx.components.records.output import Output
from sparsefx.components.steps.apply import FITTED_OUTPUT, Apply
from sparsefx.components.steps.execution import execute
from sparsefx.schemas.errors import SparsefxValueError

from .publishing import publish
from .running import Result, result_of

_FITTED_PARTS = ("vocabulary/", "embeddings/", "assets/", "transform_graph/", "serving/")


def apply(
    fitted: str | os.PathLike[str], data: Any, out: str | os.PathLike[str], *, split: str = "apply"
) -> Result:
    """Writes an output folder whose one split is `data`, encoded and transformed as `fitted` was.

    Args:
        fitted: The output folder of a run.
        data: A source, as under `input` in a config. It need not have the label.
        out: Another folder, whose content is replaced.
        split: The name that the rows get.

    Example:
        >>> result = apply("out", {"text": ["where is my card"], "age": [40]}, "new")
        >>> result.manifest["splits"]["apply"]["rows"]
        1
    """
    check_split_name(split)
    folder = files.absolute(out)
    if written_by_us(files.absolute(fitted))(folder):
        raise SparsefxValueError(f"{folder} is the fitted folder, or a part of it.\n  Name another.")
    check_ours(folder)
    work, spill = files.join(folder, PRIVATE, "apply"), files.join(folder, INPUTS)
    with writing_to(folder):
        output = Output.open(files.absolute(fitted))
        step = _step(output, write_source(data, spill), split, folder, may_name_files(data))
        step.check()
    with claim(folder):
        try:
            files.remove(work)
            kept = _pin(output, pinned := files.join(work, "fitted"))
            outputs = {artifact: files.join(work, artifact.name) for artifact in step.outputs}
            execute(step, {FITTED_OUTPUT: pinned}, outputs)
            publish(output.manifest, [Apply], outputs, folder, kept)
        finally:
            files.remove(work)
            files.remove(spill)
        return result_of(folder)


def _step(output: Output, source: Any, split: str, out: str, reads_files: bool) -> Apply:
    manifest = output.manifest
    if manifest.config is None or manifest.applied:
        raise SparsefxValueError(
            f"{output.name} holds examples, but was not fitted.\n  Name the output of a run."
        )
    refuse_callables(marked_callables(manifest.config["features"]), "an output folder")
    keys = ("features", "label", "weight", "read" * reads_files)
    settings = {key: value for key, value in manifest.config.items() if key in keys}
    settings |= {"layouts": manifest.layouts, "reads": manifest.reads, "kept": manifest.kept or {}}
    return Apply.parse(settings | {"data": source, "split": split, "output": out})


def _pin(output: Output, folder: str) -> dict[str, str]:
    """Links what was fitted into `folder`, where no later run replaces it. Returns the files to publish."""
    kept = [name for name in output.manifest.checksums if name.startswith(_FITTED_PARTS)]
    files.write_bytes(files.join(folder, MANIFEST), output.identity)
    try:
        for name in [*kept, *SCHEMA_FILES.values()]:
            files.link(output.checked_path(name, content=False), files.join(folder, name))
            dataclasses.replace(output, root=folder).checked_path(name)
    except (SparsefxValueError, FileNotFoundError):
        if output.is_current():
            raise
        raise SparsefxValueError(
            f"{output.name} was replaced while it was opened.\n  Apply it again."
        ) from None
    return {name: files.join(folder, name) for name in kept}
