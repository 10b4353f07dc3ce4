"""The things to worry about in an output folder, from its manifest alone.

A count, such as that of empty rows, is exact. A difference between splits is an estimate, and is
reported only if it is both large and beyond what two samples of one population would show.
"""

from collections.abc import Iterator
from typing import NamedTuple

from sparsefx.components.features.stored import StoredFeature, stored_features
from sparsefx.schemas.errors import quote
from sparsefx.schemas.figures import of_rows
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.profiles import Finding, Reference


class Anomaly(NamedTuple):
    topic: str
    text: str
    split: str | None = None


def find_anomalies(manifest: Manifest) -> list[Anomaly]:
    found = list(_leaks(manifest))
    for feature in stored_features(manifest).values():
        found += feature_anomalies(feature)
    return found + [
        Anomaly("warning", " ".join(map(str.strip, text.split("\n")))) for text in manifest.warnings
    ]


def feature_anomalies(feature: StoredFeature) -> Iterator[Anomaly]:
    for split, profile in feature.profiles.items():
        sample, train = feature.sample(split), None
        if not sample.is_train and "train" in feature.profiles:
            train = Reference(feature.profiles["train"], feature.rows["train"])
        findings = list(profile.anomalies(sample, train))
        if train and (drift := next(profile.drifts(sample, train), None)):
            findings.append(Finding("drift", drift))
        where = f"{'label' if feature.is_label else 'feature'} {quote(feature.name)}, in {split}"
        yield from (Anomaly(topic, f"{where}: {text}", split) for topic, text in findings)


def _leaks(manifest: Manifest) -> Iterator[Anomaly]:
    for split, entry in manifest.splits.items():
        if entry.rows_also_in_train:
            text = (
                f"{split}: {of_rows(entry.rows_also_in_train, entry.rows)} have the same features as a "
                "row of train. If they are duplicates, scores will be too good: remove them, or keep them "
                "together with `split_by`."
            )
            yield Anomaly("rows also in train", text, split)
