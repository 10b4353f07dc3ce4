"""Gives each artifact a manifest, and the files of others without which it could not be used alone.

An artifact is then a part of an output folder. Its manifest lists the files under the names that they have
there, so one reader opens both.
"""

import dataclasses
from typing import NamedTuple, TypeVar

from sparsefx.components.config.model import Config
from sparsefx.components.config.stored import storable
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.manifest import MANIFEST, SCHEMA_FILES, fitted_files, manifest_beside
from sparsefx.components.records.output import NoOutput, Output
from sparsefx.components.records.specs import write_schema
from sparsefx.components.runtime.cache import CacheEntry, entry_path
from sparsefx.components.steps.artifacts import EXAMPLES
from sparsefx.components.steps.example_gen.contents import raw_contents
from sparsefx.components.steps.step import CARRIED, Artifact, Folders, Step
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import RAW_FIT, ArtifactEntry, Checksum, Manifest

T = TypeVar("T")


class _File(NamedTuple):
    path: str
    checksum: Checksum


def open_input(step: Step, inputs: Folders) -> Output | None:
    """The artifact whose rows a step reads. One of a later release, or with a damaged fit, is refused."""
    if not step.inputs:
        return None
    try:
        artifact = Output.open(inputs[step.inputs[0]])
    except NoOutput:
        raise SparsefxValueError(
            f"{step.name}: {inputs[step.inputs[0]]} is no `{step.inputs[0].name}` of this release: it has no "
            f"{MANIFEST}.\n  Pass what the component before it gives, and run that again."
        ) from None
    for name in fitted_files(artifact.manifest):
        artifact.checked_path(name)
    return artifact


def write_manifests(step: Step, before: Output | None, outputs: Folders, entry: CacheEntry) -> None:
    """Completes the step's `outputs`, and its cache `entry` with the files that this adds."""
    manifest = before.manifest if before else dataclasses.replace(Manifest.empty(), fit=RAW_FIT)
    known = (
        {name: _File(before.path_of(name), checksum) for name, checksum in manifest.checksums.items()}
        if before
        else {}
    )
    config = {key: value for key, value in storable(step).items() if key in Config.model_fields}
    manifest = step.describe(manifest.with_config((manifest.config or {}) | config), outputs)
    manifest = dataclasses.replace(manifest, warnings=list(dict.fromkeys(manifest.warnings + entry.warnings)))

    held = {artifact: _published(artifact, folder, entry) for artifact, folder in outputs.items()}
    if EXAMPLES in outputs:
        # The step itself writes no schema, which would need TensorFlow.
        schema = files.join(outputs[EXAMPLES], CARRIED, SCHEMA_FILES["raw"])
        write_schema(schema, raw_contents(outputs[EXAMPLES]).specs())
        held[EXAMPLES][SCHEMA_FILES["raw"]] = _File(schema, describe_file(schema))
    known |= {name: file for by_name in held.values() for name, file in by_name.items()}

    checksums = {}
    for artifact, folder in outputs.items():
        taken = {
            name: known[name] for name in known.keys() - held[artifact] if name.startswith(artifact.carries)
        }
        for name, file in taken.items():
            files.link(file.path, path := files.join(folder, CARRIED, name))
            held[artifact][name] = _File(path, file.checksum)
        listed = {file.path.removeprefix(f"{folder}/"): file.checksum for file in held[artifact].values()}
        described = _of_artifact(manifest, artifact, folder, held[artifact])
        if artifact.tfx_type in ("Schema", "Vocabulary"):
            files.write_json(manifest_beside(folder), described)
        else:
            files.write_json(path := files.join(folder, MANIFEST), described)
            listed[MANIFEST] = describe_file(path)
        checksums[artifact.name] = _in_order(listed | entry.checksums[artifact.name])
    files.write_json(entry_path(outputs[step.outputs[0]]), dataclasses.replace(entry, checksums=checksums))


def _published(artifact: Artifact, folder: str, entry: CacheEntry) -> dict[str, _File]:
    """An artifact's files, by their names in an output folder."""
    return {
        name: _File(files.join(folder, path), checksum)
        for path, checksum in entry.checksums[artifact.name].items()
        if (name := artifact.place_of(path))
    }


def _of_artifact(manifest: Manifest, artifact: Artifact, folder: str, held: dict[str, _File]) -> Manifest:
    """The manifest, with only these files and the shards among them."""
    folders = {}
    for name, file in held.items():
        top, _, rest = name.partition("/")
        folders[top] = file.path.removeprefix(f"{folder}/").removesuffix(rest)
    splits = {
        split: dataclasses.replace(
            entry, shards={stage: shards for stage, shards in entry.shards.items() if shards[0].path in held}
        )
        for split, entry in manifest.splits.items()
    }
    return dataclasses.replace(
        manifest,
        splits=splits,
        checksums=_in_order({name: file.checksum for name, file in held.items()}),
        artifact=ArtifactEntry(name=artifact.name, folders=_in_order(folders)),
    )


def _in_order(by_path: dict[str, T]) -> dict[str, T]:
    """Sorted by path, in the order in which a walk of the folder finds the files."""
    return dict(sorted(by_path.items(), key=lambda item: item[0].split("/")))
