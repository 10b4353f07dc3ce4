"""The ways in which a caller names a stored result: a path, an artifact, or what a Trainer is given."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

from .manifest import manifest_beside


class HasUri(Protocol):
    """A TFX artifact."""

    @property
    def uri(self) -> str: ...


Stored = str | os.PathLike[str] | HasUri | Sequence[str | HasUri]
"""TFX gives a channel's artifacts, and a Trainer's patterns of files, as lists."""

_FILES_OF_SPLIT = re.compile(r"(.+)/Split-([^/]+)/\*")


class Place(NamedTuple):
    path: str
    split: str = "train"
    """The split that a Trainer's `train_files` or `eval_files` belong to, and else the default."""


def locate(stored: Stored) -> Place:
    if isinstance(stored, list | tuple):
        if len(stored) != 1:
            raise SparsefxValueError(
                f"A list of {len(stored)} folders, artifacts or splits cannot be opened as one.\n"
                "  Pass one at a time."
            )
        return locate(stored[0])
    if not isinstance(given := getattr(stored, "uri", stored), str | os.PathLike):
        is_channel = type(stored).__name__.endswith("Channel")
        fix = "Pass what `run_component` gives for it." if is_channel else "Pass one, or its path."
        raise SparsefxTypeError(f"A {type(stored).__name__} is no output folder and no artifact.\n  {fix}")
    path = os.fspath(given)
    if match := _FILES_OF_SPLIT.fullmatch(path):
        return Place(*match.groups())
    # A Trainer's `schema_path` names the file in a Schema.
    is_in_schema = path.endswith(".pbtxt") and files.exists(manifest_beside(os.path.dirname(path)))
    return Place(os.path.dirname(path) if is_in_schema else path)
