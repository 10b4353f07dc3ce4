"""Stored specs: schema files, and those of an output folder."""

import os
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, printable
from sparsefx.schemas.struct import TensorSpecStruct
from sparsefx.schemas.tfmd import from_schema, to_schema

from .manifest import SCHEMA_FILES, check_file, read_manifest, stage_of


def write_schema(path: str, specs: Any) -> None:
    files.write_bytes(path, text_format.MessageToString(to_schema(specs)).encode())


def read_schema(path: str) -> TensorSpecStruct:
    try:
        schema = text_format.Parse(files.read_bytes(path), schema_pb2.Schema())
    except (OSError, UnicodeDecodeError, text_format.ParseError) as error:
        raise SparsefxValueError(
            f"{path} cannot be read as a schema: {printable(str(error)[:200])}\n  Name a schema.pbtxt."
        ) from None
    return from_schema(schema)


def load_specs(out: str | os.PathLike[str], stage: str | None = None) -> TensorSpecStruct:
    """The specs of one row, in the parts `features` and `labels`. `labels` is empty without a label.

    Args:
        out: An output folder.
        stage: "raw", "transformed", or None for the latest that the folder has.

    Example:
        >>> specs = load_specs("out")
        >>> specs.features.words.is_sparse, list(specs.labels)
        (True, ['intent'])
    """
    out = os.fspath(out)
    manifest = read_manifest(out)
    name = SCHEMA_FILES[stage_of(manifest, stage)]
    check_file(out, manifest, name)
    specs = read_schema(files.join(out, name))
    for part in ("features", "labels"):
        specs.setdefault(part, {})
    return specs
