"""From stored layouts and profiles back to the types that their kinds declare."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from sparsefx.components.columns.units import TICKS
from sparsefx.schemas.layouts import ColumnType, Layout
from sparsefx.schemas.manifest import WEIGHT, Manifest
from sparsefx.schemas.profiles.base import Coverage, Profile, Sample
from sparsefx.schemas.record import Json, from_json

from . import KINDS, Feature
from .base import AnyFitted
from .context import Context
from .label import Label
from .sample_weight import Weight

FITTED = "(fitted)"
"""In an output of `apply`: the name under which the fitted `train` stands beside the splits."""

_ROLES: dict[str, type[Feature]] = {"label": Label, "weight": Weight}


def fitted_features(
    features: Mapping[str, Feature],
    layouts: Mapping[str, Json],
    folder: str,
    new_labels: Collection[str] = (),
) -> dict[str, AnyFitted]:
    """Each of `features` that has a layout, as a `Fitted`. `folder` and `new_labels` go into its context."""
    by_name: dict[str, AnyFitted] = {}

    def fitted(name: str) -> AnyFitted:
        if name in by_name:
            return by_name[name]
        feature, fitted_type = features[name], features[name].fitted_type(layouts[name])
        feature = feature.decided(layouts[name]) if isinstance(feature, Label) else feature
        inputs = feature.inputs(layout := from_json(fitted_type.layout_type, layouts[name]))
        types = {**inputs.columns, **(layout.types or {})}
        if layout.types is None:
            types = {column: _as_in_format_1(types[column]) for column in types}
        if name in new_labels and inputs.no_label:
            types = {column: dataclasses.replace(types[column], gaps="words") for column in types}
        parts = [fitted(part) for part in inputs.features]
        context = Context(name, folder, dataclasses.replace(inputs, columns=types), name in new_labels, parts)
        if inputs.label and inputs.label in features and inputs.label in layouts:
            context.label = fitted(inputs.label)
        return by_name.setdefault(name, fitted_type(name, feature, layout, context))

    return {name: fitted(name) for name in features if name in layouts}


def _as_in_format_1(column_type: ColumnType) -> ColumnType:
    """A fit of format 1 stored no types. It took all times in UTC, and durations in their type's unit."""
    return dataclasses.replace(column_type, fitted_zone="UTC", unit=TICKS)


@dataclasses.dataclass(frozen=True)
class StoredFeature:
    name: str
    kind: str
    is_label: bool
    layout: Layout
    profiles: dict[str, Profile[Any]]
    """The profile of each split. A split of new data may lack a label's."""
    rows: dict[str, int]
    reference: str = "train"
    """The split that the others are compared with."""

    @property
    def coverage(self) -> Coverage | None:
        return self.profiles["train"].vector_coverage() if "train" in self.profiles else None

    @property
    def role(self) -> str:
        return "label" if self.is_label else "weight" if self.kind == "weight" else "feature"

    def sample(self, split: str) -> Sample[Layout]:
        return Sample(
            self.rows[split], self.layout, self.is_label, split == self.reference, self.reference == FITTED
        )


def stored_features(manifest: Manifest) -> dict[str, StoredFeature]:
    """The raw features and labels of a fitted pipeline."""
    options = (manifest.config or {}).get("features", {})
    rows = {split: entry.rows for split, entry in manifest.splits.items()}
    by_name, train = {}, manifest.fitted
    rows |= {FITTED: train.rows} if train else {}
    for name, layout in (manifest.layouts or {}).items():
        kind = options[name]["kind"] if name in options else "weight" if name == WEIGHT else "label"
        fitted = (KINDS | _ROLES)[kind].fitted_type(layout)
        profiles = {
            split: from_json(fitted.profile_type, profile)
            for split, profile in manifest.profile.get(name, {}).items()
        }
        if train and profiles:
            profiles = {FITTED: from_json(fitted.profile_type, train.profile[name])} | profiles
        typed, reference = from_json(fitted.layout_type, layout), FITTED if manifest.applied else "train"
        by_name[name] = StoredFeature(name, kind, name in manifest.labels, typed, profiles, rows, reference)
    return by_name
