"""What an exported model says of itself, for `predict`, `evaluate` and `serve`."""

import dataclasses
from typing import Literal, NoReturn

from sparsefx.components.config.stored import parse_stored
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.stored import fitted_features
from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.manifest import FittedProfile, JoinEntry, ServingInput
from sparsefx.schemas.record import Json, from_json, record

EXTRA = "assets.extra"
"""The folder of a SavedModel that TensorFlow leaves alone."""
DESCRIPTION = f"{EXTRA}/sparsefx.json"
FORMAT_VERSION = 2
"""A model of format 1 has no manifest. A new field needs a default, so that older models still open."""


@record
class Target:
    """One thing that a model predicts."""

    prefix: str = ""
    """The start of its outputs' names, where a model has several targets."""
    classes: list[str] | None = None
    multi_label: bool = False
    class_type: str = "string"
    """Arrow's name for the type that the classes had, before they were spelled as text."""
    of_pairs: bool = False
    """Whether it has a score for each pair of classes."""
    scores: Literal["logits", "margins"] | None = None
    """What a classifier's scores are, where they are known to be no probabilities."""
    label: str | None = None
    """The label of the config that it was trained on."""
    columns: dict[str, ColumnType] | None = None
    """The columns that hold that label. None if the label is computed from its columns, as a bucket is."""


@record
class FittedFeatures:
    """The fit, with which a model encodes cells as `apply` does. Its files lie beside the description."""

    options: dict[str, Json]
    layouts: dict[str, Json]
    train: FittedProfile | None = None
    """The profile of the training rows, with which new rows are compared."""
    joins: tuple[JoinEntry, ...] = ()

    def fitted(self, folder: str) -> list[AnyFitted]:
        return list(fitted_features(parse_stored(self.options), self.layouts, folder).values())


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
    weight: str | None = None
    """The config's column of sample weights."""
    read: Json = dataclasses.field(default_factory=dict)
    gap_words: dict[str, list[str]] | None = None
    """For a pipeline's columns of categories: the cells of a file that pandas would have read as gaps."""
    row_bytes: int = 0
    """The memory that a row takes inside the model, as counted by the steps that need much."""
    form_matters_to: str | None = None
    """The step, if any, to which a sparse matrix means something else than a dense one."""


def read_description(folder: str, name: str) -> Description:
    """`folder` may be a temporary copy, so messages call the model `name`."""
    try:
        stored = files.read_json(files.join(folder, DESCRIPTION))
        if stored["format_version"] <= FORMAT_VERSION:
            return from_json(Description, stored)
    except (FileNotFoundError, NotADirectoryError):
        cause = "is not an exported model" if files.exists(folder) else "does not exist"
        raise SparsefxValueError(f"{name} {cause}.\n  Name the folder that `export_model` wrote.") from None
    except (ValueError, KeyError, TypeError):
        refuse_damaged(name, f"{DESCRIPTION} cannot be read")
    raise SparsefxValueError(f"{name} was exported by a newer sparsefx.\n  Upgrade sparsefx.")


def refuse_damaged(model: str, problem: str) -> NoReturn:
    raise SparsefxValueError(f"{model} is damaged: {problem}.\n  Copy or export it again.") from None
