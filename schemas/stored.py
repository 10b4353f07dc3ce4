"""The specs of an output folder."""

import os

from . import files
from .manifest import SCHEMA_FILES, check_file, read_manifest, stage_of
from .struct import TensorSpecStruct
from .tfmd import read_schema


def load_specs(out: str | os.PathLike[str], stage: str | None = None) -> TensorSpecStruct:
    """The specs of one row, in the parts `features` and `labels`. `labels` is empty without a label.

    `stage` is "raw", "transformed", or None for the latest that the folder has.
    """
    out = os.fspath(out)
    manifest = read_manifest(out)
    name = SCHEMA_FILES[stage_of(manifest, stage)]
    check_file(out, manifest, name)
    specs = read_schema(files.join(out, name))
    for part in ("features", "labels"):
        specs.setdefault(part, {})
    return specs
