"""The things to worry about in an output folder, from its manifest alone.

A count, such as that of empty rows, is exact. A difference between splits is an estimate, and is
reported only if it is both large and beyond what two samples of one population would show.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from sparsefx.components.features.giveaways import explained
from sparsefx.components.features.stored import StoredFeature, stored_features
from sparsefx.schemas.drift import has_risen
from sparsefx.schemas.errors import quote
from sparsefx.schemas.figures import of_rows, percent
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.profiles.base import Finding, Reference

UNMATCHED = 0.01
"""A `join` is reported if it has no match for at least this share of a split's rows."""


class Anomaly(NamedTuple):
    topic: str
    text: str
    split: str | None = None


def find_anomalies(manifest: Manifest, splits: Collection[str] | None = None) -> list[Anomaly]:
    """The anomalies of `splits`, or of all splits."""
    splits = splits or manifest.splits
    anomalies = [anomaly for anomaly in _leaks(manifest) if anomaly.split in splits]
    anomalies += [anomaly for anomaly in _without_match(manifest) if anomaly.split in splits]
    for feature in stored_features(manifest).values():
        anomalies += feature_anomalies(feature, splits)
    # Where splits were appended, the manifest's own warnings are those of the last.
    warned: list[tuple[str | None, Sequence[str]]] = (
        [(None, manifest.warnings)]
        if any(not manifest.splits[split].schemas for split in splits) or not splits
        else []
    )
    warned += [(split, manifest.splits[split].warnings) for split in splits]
    return anomalies + [
        Anomaly("warning", " ".join(map(str.strip, text.split("\n"))), split)
        for split, texts in warned
        for text in texts
    ]


def feature_anomalies(feature: StoredFeature, splits: Collection[str] | None = None) -> Iterator[Anomaly]:
    """A feature's anomalies. One that several splits have is given once, with its share in the others."""
    grouped: dict[tuple[str, str], list[tuple[str, Finding]]] = {}
    for split in (split for split in feature.profiles if splits is None or split in splits):
        for finding in _findings(feature, split):
            key = finding.topic, split if finding.share is None else ""
            grouped.setdefault(key, []).append((split, finding))
    for (split, first), *others in grouped.values():
        text = f"{feature.role} {quote(feature.name)}, in {split}: {first.text}"
        if others:
            shares = (f"{other} ({percent(finding.share or 0)})" for other, finding in others)
            text += f" Likewise in {', '.join(shares)}."
        yield Anomaly(first.topic, text, split)


def _findings(feature: StoredFeature, split: str) -> Iterator[Finding]:
    profile, sample, train = feature.profiles[split], feature.sample(split), None
    usual: dict[str, float | None] = {}
    if not sample.is_train and (name := feature.reference) in feature.profiles:
        train = Reference(feature.profiles[name], feature.rows[name])
        if sample.is_new:
            in_train = train.profile.anomalies(feature.sample(name), None)
            usual = {finding.topic: finding.share for finding in in_train}
    for finding in profile.anomalies(sample, train):
        share, before = finding.share, usual.get(finding.topic)
        if share is None or before is None or train is None:
            yield from [finding] * (share is None or share >= finding.least)
        elif has_risen(share, sample.rows, before, train.rows, finding.least):
            yield finding._replace(text=f"{finding.text} In train, {percent(before)} were.", share=None)
    if train and (drift := next(profile.drifts(sample, train), None)):
        yield Finding("drift", drift)


def _without_match(manifest: Manifest) -> Iterator[Anomaly]:
    for split, entry in manifest.splits.items():
        for join, rows in zip(manifest.joins, entry.unmatched, strict=True):
            if rows >= UNMATCHED * entry.rows:
                text = (
                    f"{split}: {of_rows(rows, entry.rows)} have a {quote(join.on)} that {join.table} lacks."
                )
                yield Anomaly("no match", f"{text} They get gaps.", split)


def _leaks(manifest: Manifest) -> Iterator[Anomaly]:
    for split, entry in manifest.splits.items():
        for giveaway in entry.giveaways:
            how = explained(giveaway.how, f"the label {quote(giveaway.label)}")
            text = (
                f"feature {quote(giveaway.feature)}: {how}, "
                "so scores will be too good. Leave it out, unless it is known before the label is."
            )
            yield Anomaly("gives the label away", text, split)
        if entry.rows_also_in_train:
            text = (
                f"{split}: {of_rows(entry.rows_also_in_train, entry.rows)} have the same features as a "
                "row of train. If they are duplicates, scores will be too good: remove them, or keep them "
                "together with `split_by`."
            )
            yield Anomaly("rows also in train", text, split)
