"""An exported model as a folder. It has a manifest, and is opened and replaced as an output folder is."""

import contextlib
import dataclasses
import json
import shutil
from collections.abc import Iterator
from typing import NoReturn, Self

from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.io.scratch import scratch_folder
from sparsefx.components.records.folder import check_ours, claim, writing_to
from sparsefx.components.records.locating import Stored, locate
from sparsefx.components.records.manifest import MANIFEST, PRIVATE
from sparsefx.components.records.output import NoOutput, Output, from_output
from sparsefx.components.records.replacing import replace_content
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.record import to_json

from .description import DESCRIPTION, EXTRA, read_description, refuse_damaged

_FORMAT_1 = (
    *("saved_model.pb", "fingerprint.pb", "variables/", "assets/"),
    *(DESCRIPTION, f"{EXTRA}/vocabulary/", f"{EXTRA}/assets/"),
)
"""How the names of a model's files start, in the format that has no manifest."""


class Model(Output):
    @classmethod
    def open(cls, out: Stored) -> Self:
        with contextlib.suppress(NoOutput):
            if (output := cls.find(out)).manifest.exported:
                return output
        if read_description(path := files.absolute(locate(out).path), path).format_version > 1:
            refuse_damaged(path, f"{MANIFEST} is missing")
        manifest = _manifest_of(path, _FORMAT_1)
        return cls(path, path, manifest, json.dumps(to_json(manifest)).encode())

    def refuse(self, name: str, damage: str) -> NoReturn:
        refuse_damaged(self.name, f"{name} {damage}")


def _manifest_of(folder: str, starts: tuple[str, ...] = ("",)) -> Manifest:
    names = (name for name in files.walk(folder) if name.startswith(starts))
    checksums = {name: describe_file(files.join(folder, name)) for name in names}
    return dataclasses.replace(Manifest.empty(), checksums=checksums, exported=True)


@contextlib.contextmanager
def model_copy(path: str) -> Iterator[str]:
    """A checked local copy of the model at `path`, which stays whole if that is replaced meanwhile."""
    with scratch_folder() as scratch:

        def copy(model: Output) -> None:
            files.remove(folder)
            for name in model.manifest.checksums:
                with model.opened(name) as given, files.writing(files.join(folder, name)) as file:
                    shutil.copyfileobj(given, file)

        folder = files.join(scratch, "model")
        from_output(path, copy, Model)
        yield folder


@contextlib.contextmanager
def replacing_model(path: str) -> Iterator[str]:
    """A new local folder, whose files take the place of the model at `path` if the block ends well."""
    if not _lacks_manifest(path):
        check_ours(path, "export_model")
    with scratch_folder() as scratch:
        yield (staged := files.join(scratch, "model"))
        manifest = _manifest_of(staged)
        with writing_to(path):
            if _lacks_manifest(path):
                files.make_dirs(files.join(path, PRIVATE))
        with claim(path):
            if _lacks_manifest(path):
                files.write_json(files.join(path, MANIFEST), _manifest_of(path, _FORMAT_1))
            check_ours(path, "export_model")
            replace_content(path, {name: files.join(staged, name) for name in manifest.checksums}, manifest)


def _lacks_manifest(path: str) -> bool:
    """Whether `path` is a model of format 1. Only listed files are ever deleted, so it needs a manifest."""
    return files.exists(files.join(path, DESCRIPTION)) and not files.exists(files.join(path, MANIFEST))
