"""`apply`: new data through a fitted pipeline, with nothing refitted."""

import os
from collections.abc import Mapping
from typing import Any

from sparsefx.components.config.loading import refuse_callables, write_source
from sparsefx.components.config.model import check_split_name
from sparsefx.components.config.stored import marked_callables
from sparsefx.components.io import files
from sparsefx.components.records.folder import OURS, PRIVATE, check_ours, claim
from sparsefx.components.records.manifest import check_file, read_manifest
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
    source, folder = files.absolute(fitted), files.absolute(out)
    manifest = read_manifest(source)
    if manifest.config is None or manifest.applied:
        raise SparsefxValueError(f"{source} holds examples, but was not fitted.\n  Name the output of a run.")
    refuse_callables(marked_callables(manifest.config["features"]), "an output folder")
    check_split_name(split)
    if os.path.relpath(os.path.realpath(folder), os.path.realpath(source)).split(os.sep)[0] in (".", *OURS):
        raise SparsefxValueError(f"{folder} is the fitted folder, or a part of it.\n  Name another.")
    check_ours(folder)
    kept = {path: files.join(source, path) for path in manifest.checksums if path.startswith(_FITTED_PARTS)}
    for path in kept:
        check_file(source, manifest, path)

    work, spill = files.join(folder, PRIVATE, "apply"), files.join(folder, PRIVATE, "inputs")
    may_name_files = isinstance(data, str | os.PathLike | list | tuple | Mapping)
    keys = ("features", "label", "read") if may_name_files else ("features", "label")
    settings = {key: value for key, value in manifest.config.items() if key in keys}
    step = Apply.parse(
        settings | {"data": write_source(data, spill), "split": split, "layouts": manifest.layouts}
    )
    step.check()
    with claim(folder):
        try:
            outputs = {artifact: files.join(work, artifact.name) for artifact in step.outputs}
            execute(step, {FITTED_OUTPUT: source}, outputs)
            publish(manifest, [Apply], outputs, folder, kept)
        finally:
            files.remove(work)
            files.remove(spill)
        return result_of(folder)
