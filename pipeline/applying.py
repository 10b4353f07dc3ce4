"""`apply`: new data through a fitted pipeline, with nothing refitted."""

import dataclasses
import os
from typing import Any

from sparsefx.components.config.loading import may_name_files, refuse_callables, write_source
from sparsefx.components.config.names import check_split_name
from sparsefx.components.config.stored import marked_callables
from sparsefx.components.features.stored import stored_features
from sparsefx.components.io import files
from sparsefx.components.records.folder import INPUTS, check_ours, claim, writing_to, written_by_us
from sparsefx.components.records.manifest import MANIFEST, PRIVATE, SCHEMA_FILES
from sparsefx.components.records.output import Output, read_manifest
from sparsefx.components.steps.apply import FITTED_OUTPUT, Apply
from sparsefx.components.steps.execution import execute
from sparsefx.schemas.errors import SparsefxValueError, warn
from sparsefx.schemas.manifest import Checksum, Manifest

from .appending import Appended
from .publishing import publish
from .report.anomalies import feature_anomalies
from .running import Result, result_of

_FITTED_PARTS = ("vocabulary/", "embeddings/", "assets/", "transform_graph/", "serving/", "profile/")


def apply(
    fitted: str | os.PathLike[str],
    data: Any,
    out: str | os.PathLike[str],
    *,
    split: str = "apply",
    append: bool = False,
) -> Result:
    """Writes an output folder whose split is `data`, encoded and transformed as `fitted` was.

    It warns of each way in which the rows differ from those that were fitted on.

    Args:
        fitted: The output folder of a run.
        data: A source, as under `input` in a config. It need not have the label.
        out: Another folder, whose content is replaced.
        split: The name that the rows get.
        append: Whether the other splits of `out` stay. They must be from the same fit.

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
            earlier = Appended.to(folder, split, _fitted_files(output.manifest)) if append else Appended()
            kept = _pin(output, pinned := files.join(work, "fitted"))
            outputs = {artifact: files.join(work, artifact.name) for artifact in step.outputs}
            execute(step, {FITTED_OUTPUT: pinned}, outputs)
            manifest = dataclasses.replace(
                output.manifest, checksums=output.manifest.checksums | earlier.checksums
            )
            publish(manifest, [Apply], outputs, folder, kept | earlier.sources, complete=earlier.before)
        finally:
            files.remove(work)
            files.remove(spill)
        result = result_of(folder)
        for feature in stored_features(read_manifest(folder)).values():
            for anomaly in feature_anomalies(feature, [split]):
                warn(anomaly.text, stacklevel=2)
        return result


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


def _fitted_files(manifest: Manifest) -> dict[str, Checksum]:
    return {name: own for name, own in manifest.checksums.items() if name.startswith(_FITTED_PARTS)}


def _pin(output: Output, folder: str) -> dict[str, str]:
    """Links what was fitted into `folder`, where no later run replaces it. Returns the files to publish."""
    kept = list(_fitted_files(output.manifest))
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
