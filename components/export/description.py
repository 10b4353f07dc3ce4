"""What an exported model says of itself, for `predict`."""

import dataclasses

from sparsefx.components.config.stored import parse_stored
from sparsefx.components.features.base import AnyFitted, fitted_features
from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import ServingInput
from sparsefx.schemas.record import Json, from_json, record

EXTRA = "assets.extra"
"""The folder of a SavedModel that TensorFlow leaves alone."""
DESCRIPTION = f"{EXTRA}/sparsefx.json"
FORMAT_VERSION = 1


@record
class Target:
    """One thing that a model predicts."""

    prefix: str = ""
    """What the names of its outputs start with, where a model has several."""
    classes: list[str] | None = None
    multi_label: bool = False


@record
class FittedFeatures:
    """What encodes a file's cells as `apply` does. The features' files lie beside the description."""

    options: dict[str, Json]
    layouts: dict[str, Json]

    def fitted(self, folder: str) -> list[AnyFitted]:
        features = {name: parse_stored(name, own) for name, own in self.options.items()}
        return list(fitted_features(features, self.layouts, folder).values())


@record
class Description:
    format_version: int
    inputs: dict[str, ServingInput]
    targets: list[Target]
    """Empty for a model that gives features."""
    positions: dict[str, int] | None = None
    """Each input's place, for a pipeline that was fitted on columns without names."""
    features: FittedFeatures | None = None
    kept: dict[str, str] = dataclasses.field(default_factory=dict)
    """The columns under `keep`, with the names of their Arrow types."""
    read: Json = dataclasses.field(default_factory=dict)


def read_description(model: str) -> Description:
    try:
        stored = files.read_json(files.join(model, DESCRIPTION))
        if stored["format_version"] <= FORMAT_VERSION:
            return from_json(Description, stored)
    except (FileNotFoundError, NotADirectoryError):
        cause = "is not an exported model" if files.exists(model) else "does not exist"
        raise SparsefxValueError(f"{model} {cause}.\n  Name the folder that `export_model` wrote.") from None
    except (ValueError, KeyError, TypeError):
        raise SparsefxValueError(f"{model} has a damaged {DESCRIPTION}.\n  Export the model again.") from None
    raise SparsefxValueError(f"{model} was exported by a newer sparsefx.\n  Upgrade sparsefx.")
