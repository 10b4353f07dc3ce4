"""The manifest of an output folder: what the folder holds, and the checksum of every file.

These records are the stored format. A new field needs a default, so that older folders still open.
"""

import dataclasses
from typing import Literal

import sparsefx

from .layouts import Form
from .profiles.base import Coverage
from .reading import Reading
from .record import Json, record

FORMAT_VERSION = 2

RAW_FIT = "raw"
"""Stands in for a fit's identity in the artifacts that come before Transform."""

WEIGHT = "$weight"
"""The name of the sample weight in a tf.Example, which no feature can have."""


@record
class Checksum:
    bytes: int
    sha256: str


@record
class ShardEntry:
    path: str
    rows: int
    unpacked_bytes: int


Relation = Literal["copy", "presence", "values"]


@record
class Giveaway:
    """A feature from which a label can be read off."""

    feature: str
    label: str
    how: Relation


@record
class SplitEntry:
    rows: int
    shards: dict[str, list[ShardEntry]]
    """By stage: `raw`, and `transformed` if the folder has that."""
    rows_also_in_train: int = 0
    giveaways: tuple[Giveaway, ...] = ()
    """The features that give a label away. Only `train` is searched for them."""
    unmatched: tuple[int, ...] = ()
    """For each of the manifest's `joins`, the rows whose key its table lacks."""
    schemas: dict[str, str] | None = None
    """By stage, the path of the split's own schema, if `apply` has appended other splits after it."""
    warnings: tuple[str, ...] = ()
    """The warnings that `apply` gave for this split, if it has appended others after it."""
    data: str | None = None
    """In an output of `apply`, a digest of the input, which tells a retry from new data."""


@record
class _OfKind:
    kind: str | None
    """The feature's kind. None for a tensor that is not named after a feature of the config."""


@record
class TensorEntry(Form, _OfKind):
    """A feature or a label as `load_dataset` gives it."""

    ids: int | None = None
    """How many ids it can hold, or has columns for, where it holds ids."""
    coverage: Coverage | None = None
    vocabulary_outdated: bool = False
    """Whether the user's function gave it other ids or columns than its vocabulary names."""


@record
class ServingInput(Form):
    arguments: list[str]
    """The names of this input's tensors in the signature `serving_default`."""


@record
class ServingEntry:
    inputs: dict[str, ServingInput]


@record
class JoinEntry:
    """A table under `join`, as a fit stores it."""

    table: str
    """The name of the table's file, for messages."""
    file: str
    """The path of the table's copy among the fit's files."""
    on: str
    columns: list[str]


@record
class LeftOutTasks:
    count: int
    names: list[str]


@record
class EpisodeSplit:
    rows: int
    shards: list[ShardEntry]
    tasks: int
    left_out: LeftOutTasks


@record
class EpisodesEntry:
    splits: dict[str, EpisodeSplit]


@record
class MeansEntry:
    features: list[str]
    groups: int
    bytes_before: int
    bytes_after: int
    value_bytes_before: int
    value_bytes_after: int


@record
class FittedProfile:
    """The rows and profiles of the `train` split that new data is compared with."""

    rows: int
    profile: dict[str, Json]


@record
class ArtifactEntry:
    """An output of a TFX component, which holds some folders of an output folder."""

    name: str
    folders: dict[str, str]
    """Where each of those folders lies in the artifact."""


@record
class Manifest:
    format_version: int
    sparsefx_version: str
    config: Json | None = None
    """None in a folder of examples that no pipeline was fitted on."""
    splits: dict[str, SplitEntry]
    label: str | list[str] | None
    features: dict[str, TensorEntry]
    labels: dict[str, TensorEntry]
    weight: str | None = None
    """The column of sample weights."""
    kept: dict[str, str] | None = None
    """The columns under `keep`, with the names of their Arrow types."""
    reads: dict[str, list[str]] | None = None
    """With a `preprocessing_fn`, the raw features that each final feature and each label is made from."""
    layouts: dict[str, Json] | None = None
    joins: tuple[JoinEntry, ...] = ()
    fit: str | None = None
    """A digest of what was fitted. Read it with `fit_of`."""
    extended_fits: dict[str, dict[str, int]] | None = None
    """The earlier fits whose features, labels and ids this one keeps, with their labels' numbers of ids."""
    profile: dict[str, dict[str, Json]]
    """By feature, and then by split. A feature's kind declares the types of its layout and its profiles."""
    fitted: FittedProfile | None = None
    """In an output of `apply`, the profile of the rows that the pipeline was fitted on."""
    added: dict[str, int] | None = None
    """With `extends`, how many terms or values each earlier vocabulary gained."""
    warnings: list[str]
    reading: Reading | None = None
    input_digest: str | None = None
    """A digest of the files that `run` divided into splits, so `evaluate` finds the same rows or none."""
    serving: ServingEntry | None = None
    episodes: EpisodesEntry | None = None
    means: MeansEntry | None = None
    checksums: dict[str, Checksum]
    predicted: bool = False
    """Whether the folder holds the parts that `predict` wrote. Its manifest then only lists them."""
    applied: bool = False
    exported: bool = False
    """Whether the folder is an exported model. Its manifest then only lists the files."""
    artifact: ArtifactEntry | None = None

    @property
    def label_names(self) -> list[str]:
        """The labels that the config names. `labels` lacks any that new data came without."""
        return [self.label] if isinstance(self.label, str) else self.label or []

    @property
    def writer(self) -> str:
        """The name of what writes such a folder: one of our functions, or TFX."""
        if self.artifact:
            return "TFX"
        if self.exported or self.applied:
            return "export_model" if self.exported else "apply"
        return "predict" if self.predicted else "write_examples" if self.config is None else "run"

    @property
    def train(self) -> FittedProfile:
        """The profile of the rows that the pipeline was fitted on. The folder must have a fit."""
        if self.fitted:
            return self.fitted
        profiles = {name: by_split["train"] for name, by_split in self.profile.items()}
        return FittedProfile(rows=self.splits["train"].rows, profile=profiles)

    def with_config(self, config: Json) -> "Manifest":
        return dataclasses.replace(
            self, config=config, label=config.get("label"), weight=config.get("weight")
        )

    @classmethod
    def empty(cls) -> "Manifest":
        """This release's manifest of a folder that holds nothing yet."""
        return cls(
            format_version=FORMAT_VERSION,
            sparsefx_version=sparsefx.__version__,
            splits={},
            label=None,
            features={},
            labels={},
            profile={},
            warnings=[],
            checksums={},
        )
