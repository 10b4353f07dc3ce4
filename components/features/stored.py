"""A manifest's layouts and profiles, in the types that their kinds declare."""

import dataclasses
from typing import Any

from sparsefx.schemas.layouts import Layout
from sparsefx.schemas.manifest import WEIGHT, Manifest
from sparsefx.schemas.profiles.base import Coverage, Profile, Sample
from sparsefx.schemas.record import from_json

from . import KINDS, Feature
from .label import Label
from .weight import Weight

FITTED = "(fitted)"
"""In an output of `apply`: the name under which the fitted `train` stands beside the splits."""

_ROLES: dict[str, type[Feature]] = {"label": Label, "weight": Weight}


@dataclasses.dataclass(frozen=True)
class StoredFeature:
    name: str
    kind: str
    is_label: bool
    layout: Layout
    profiles: dict[str, Profile[Any]]
    """By split. A split of new data may lack a label."""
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
    found, train = {}, manifest.fitted
    rows |= {FITTED: train.rows} if train else {}
    for name, layout in (manifest.layouts or {}).items():
        kind = options[name]["kind"] if name in options else "weight" if name == WEIGHT else "label"
        fitted = (KINDS | _ROLES)[kind].fitted_type(layout)
        profiles = {
            split: from_json(fitted.profile_type, own)
            for split, own in manifest.profile.get(name, {}).items()
        }
        if train and profiles:
            profiles = {FITTED: from_json(fitted.profile_type, train.profile[name])} | profiles
        own, reference = from_json(fitted.layout_type, layout), FITTED if manifest.applied else "train"
        found[name] = StoredFeature(name, kind, name in manifest.labels, own, profiles, rows, reference)
    return found
