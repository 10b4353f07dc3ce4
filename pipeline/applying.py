"""`apply`: new data through a fitted pipeline, with nothing refitted."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from sparsefx.components.config.loading import read_for, refuse_callables, write_source
from sparsefx.components.config.names import check_split_name
from sparsefx.components.config.stored import marked_callables
from sparsefx.components.config.working import spill_folder, working_folder
from sparsefx.components.features.stored import stored_features
from sparsefx.components.io import files
from sparsefx.components.io.checksums import digest_of, version_of
from sparsefx.components.records.folder import written_by_us
from sparsefx.components.records.locating import Stored, locate
from sparsefx.components.records.manifest import MANIFEST, PRIVATE, SCHEMA_FILES, fit_of, fitted_files
from sparsefx.components.records.output import Output, read_manifest
from sparsefx.components.runtime.beam_args import is_local
from sparsefx.components.sources.options import advising_read, read_of_fit
from sparsefx.components.steps.apply import FITTED_OUTPUT, Apply
from sparsefx.components.steps.execution import execute
from sparsefx.schemas.errors import SparsefxValueError, warn
from sparsefx.schemas.record import to_json

from .appending import DEFAULT_SPLIT, Appended, check_replaceable
from .publishing import publish
from .report.anomalies import feature_anomalies
from .running import Result, result_of


def apply(
    fitted: Stored,
    data: Any,
    out: str | os.PathLike[str],
    *,
    split: str | None = None,
    append: bool = False,
    read: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    beam_args: Sequence[str] = (),
) -> Result:
    """Puts new data through a fitted pipeline, as `transform` does in scikit-learn. Nothing is refitted.

    The rows become one split of another output folder. It warns of each way in which they differ from the
    rows that the pipeline was fitted on.

    Args:
        fitted: The output folder of `run`, or an artifact of `SparseTransform`.
        data: Files or data in memory, as under `input` in a config. It need not have the label.
        out: The folder to write: a new one, or one whose only split is named `split`, which is replaced.
        split: The name of the new split, by default `apply`. With `append` the default is a name that `out`
            does not have yet, such as `apply-2`, unless `out` has this very data already.
        append: Whether the other splits of `out` stay. They must be from the same fit.
        read: Options for reading files, as under `read` in a config. They override the fitted ones.
        overwrite: Whether other splits in `out`, or another run's output there, may be replaced.
        beam_args: Beam's command-line arguments, as for choosing a runner.

    Returns:
        A result with `out`, the folder's path or URL, and `manifest`, its `manifest.json` as a dict.

    Examples:
        >>> result = apply("out", {"text": ["where is my card"], "age": [40]}, "new")
        >>> result.manifest["splits"]["apply"]["rows"]
        1
    """
    check_split_name(name := DEFAULT_SPLIT if split is None else split)
    if append and overwrite:
        raise SparsefxValueError("`append` keeps what `overwrite` replaces.\n  Choose one of them.")
    folder, fitted = files.absolute(out), files.absolute(locate(fitted).path)
    shared = None if is_local(beam_args) else folder
    if written_by_us(fitted)(folder):
        raise SparsefxValueError(f"{folder} is the fitted folder, or a part of it.\n  Name another.")
    check_replaceable(folder, split, append or overwrite)
    output = Output.open(fitted)
    with spill_folder(data, shared) as spill, advising_read():
        step = _step(output, data, spill, name, folder, read)
        step.check()
        with working_folder(folder, f"{PRIVATE}/apply") as work:
            check_replaceable(folder, split, append or overwrite)
            # Data in memory has the same digest whether it was written to a disk or to a store.
            digest = digest_of(
                step.files, lambda p: (files.checksum if p.startswith(spill) else version_of)(p)
            )
            fit = fit_of(output.manifest)
            new = Appended.to(folder, split, digest, fit) if append else Appended(name, digest)
            if new.split != name:  # A new step looks at the head of each file again.
                step = Apply.parse(step.to_dict() | {"split": new.split})
            _write(step, output, new, folder, work, beam_args)
            result = result_of(folder)
            for feature in stored_features(read_manifest(folder)).values():
                for anomaly in feature_anomalies(feature, [new.split]):
                    warn(anomaly.text, stacklevel=2)
            return result


def _step(
    output: Output, data: Any, spill: str, split: str, out: str, read: Mapping[str, Any] | None
) -> Apply:
    manifest = output.manifest
    output.require("transform graph", "transform_graph", "transformed_examples")
    if manifest.config is None or manifest.applied:
        raise SparsefxValueError(
            f"{output.name} holds examples, but was not fitted.\n  Name the output of a run."
        )
    refuse_callables(marked_callables(manifest.config["features"]), "an output folder")
    settings = {
        key: value for key, value in manifest.config.items() if key in ("features", "label", "weight")
    }
    settings |= {"layouts": manifest.layouts, "reads": manifest.reads, "kept": manifest.kept or {}}
    settings |= {"joins": to_json(manifest.joins)}
    settings |= {"split": split, "output": out, "read": read_for(data, read_of_fit(manifest), read)}
    # The settings say which columns to write, so they are first parsed with a stand-in for the data.
    columns = Apply.parse(settings | {"data": "-"}).columns()
    return Apply.parse(settings | {"data": write_source(data, spill, *columns)})


def _write(step: Apply, fitted: Output, new: Appended, out: str, work: str, beam_args: Sequence[str]) -> None:
    pinned = _pinned(fitted, files.join(work, "fitted"))
    kept = {name: pinned.path_of(name) for name in fitted_files(pinned.manifest)}
    outputs = {artifact: files.join(work, artifact.name) for artifact in step.outputs}
    execute(step, {FITTED_OUTPUT: pinned.root}, outputs, beam_args)
    manifest = dataclasses.replace(pinned.manifest, checksums=pinned.manifest.checksums | new.checksums)
    publish(manifest, [Apply], outputs, out, kept | new.sources, complete=new.before)


def _pinned(output: Output, folder: str) -> Output:
    """Links what was fitted into `folder`, as an output folder that no later run replaces."""
    pinned = dataclasses.replace(
        output, root=folder, manifest=dataclasses.replace(output.manifest, artifact=None)
    )
    files.write_json(files.join(folder, MANIFEST), pinned.manifest)
    try:
        for name in [*fitted_files(output.manifest), *SCHEMA_FILES.values()]:
            files.link(output.checked_path(name, content=False), files.join(folder, name))
            pinned.checked_path(name)
    except (SparsefxValueError, FileNotFoundError):
        if output.is_current():
            output.checked_path(name)  # This names the file where it lies in an artifact.
            raise
        raise SparsefxValueError(
            f"{output.name} was replaced while it was opened.\n  Apply it again."
        ) from None
    return pinned
