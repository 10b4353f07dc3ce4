"""A manifest as tables of plain text, which the report and `inspect` both show."""

import dataclasses
import os
from collections.abc import Sequence
from typing import NamedTuple

from sparsefx.components.features.stored import FITTED, StoredFeature, stored_features
from sparsefx.schemas.figures import percent
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.profiles.base import Profile
from sparsefx.schemas.reading import FileReading, Reading

FILES_SHOWN, APPLIED_SHOWN = 12, 5
_DELIMITERS = {",": "comma", "\t": "tab", ";": "semicolon", " ": "space"}


class Table(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: bool = True
    """Whether its columns after the first are set flush right."""


def _without_empty(columns: dict[str, list[str]]) -> Table:
    """A table of the columns that hold something."""
    columns = {head: cells for head, cells in columns.items() if any(cells)}
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def split_table(manifest: Manifest, splits: Sequence[str]) -> Table:
    entries = {split: manifest.splits[split] for split in splits}
    episodes = manifest.episodes.splits if manifest.episodes else {}
    total = sum(entry.rows for entry in manifest.splits.values())
    has_train = manifest.profile and "train" in manifest.splits and not manifest.applied
    columns = {
        "split": list(splits),
        "rows": [f"{entry.rows:,}" for entry in entries.values()],
        "share": [percent(entry.rows, total) for entry in entries.values()],
        "also in train": [
            f"{e.rows_also_in_train:,}" if has_train and s != "train" else "" for s, e in entries.items()
        ],
        **{
            f"not in {join.table}": [
                percent(entry.unmatched[number], entry.rows) for entry in entries.values()
            ]
            for number, join in enumerate(manifest.joins)
        },
        "episodes": [f"{episodes[split].rows:,}" if split in episodes else "" for split in splits],
        "tasks": [f"{episodes[split].tasks:,}" if split in episodes else "" for split in splits],
    }
    return _without_empty(columns)


def file_table(reading: Reading) -> Table:
    """How the files were read. Of many, those that were read alike share a row."""
    alike: dict[FileReading, list[FileReading]] = {}
    for file in reading.files:
        # Columns in memory lie side by side, so their rows do not add up.
        is_summed = file.path and len(reading.files) > FILES_SHOWN
        merged = dataclasses.replace(file, path="", rows=0) if is_summed else file
        alike.setdefault(merged, []).append(file)
    folders = [os.path.dirname(file.path) for file in reading.files if file.path]
    folder = f"{folders[0]}/" if len(set(folders)) == 1 else ""
    firsts = [group[0] for group in alike.values()]
    columns = {
        "file": [
            first.path.removeprefix(folder) + f" and {len(others):,} more" * bool(others)
            if first.path
            else "data in memory"
            for first, *others in alike.values()
        ],
        "format": [file.format for file in firsts],
        "sheet": [file.sheet or "" for file in firsts],
        "encoding": [file.encoding or "" for file in firsts],
        "delimiter": [_DELIMITERS.get(file.delimiter or "", file.delimiter or "") for file in firsts],
        "quoting": [
            (file.quote or "") + f", escaped by {file.escape}" * bool(file.escape) for file in firsts
        ],
        "header": [
            "" if f.header is None else f"{'row' if f.sheet else 'line'} {f.header}" if f.header else "none"
            for f in firsts
        ],
        "rows": [
            f"{sum(f.rows for f in group) if group[0].path else group[0].rows:,}" for group in alike.values()
        ],
    }
    return _without_empty(columns)._replace(numbers=False)


def spec_table(manifest: Manifest) -> Table:
    entries = [(name, entry.kind or "feature", entry) for name, entry in manifest.features.items()]
    entries += [(name, "label", entry) for name, entry in manifest.labels.items()]
    rows = [
        (name, kind, f"{form}, {form.ids:,} ids" if form.ids else str(form)) for name, kind, form in entries
    ]
    rows += [(manifest.weight, "weight", "float32 [batch]")] if manifest.weight else []
    rows += [(name, "kept", "") for name in manifest.kept or ()]
    return Table(["name", "kind", "a batch"], rows, numbers=False)


def compared(manifest: Manifest, splits: Sequence[str]) -> list[str]:
    """The splits that stand side by side. Of new data, they are the latest, after the fitted `train`."""
    return [FITTED, *splits[-APPLIED_SHOWN:]] if manifest.fitted else list(splits)


def profiled(manifest: Manifest) -> list[StoredFeature]:
    """The features that have figures, with the labels first."""
    shown = [f for f in stored_features(manifest).values() if fact_table(f, list(f.profiles)).rows]
    return sorted(shown, key=lambda feature: not feature.is_label)


def fact_table(feature: StoredFeature, splits: Sequence[str]) -> Table:
    """What the profile says of one feature before Transform, with a column for each split."""
    profiles = feature.profiles
    facts = [profiles[split].facts(feature.sample(split)) if split in profiles else {} for split in splits]
    keys = dict.fromkeys(key for of_split in facts for key in of_split)
    return Table(["", *splits], [[key, *(of_split.get(key, "–") for of_split in facts)] for key in keys])


def shares(feature: StoredFeature, splits: Sequence[str]) -> list[tuple[str, list[float]]]:
    """The commonest values or terms, each with the share of every split's rows that have it."""
    counts = {split: dict(feature.profiles.get(split, Profile()).items()) for split in splits}
    return [
        (
            item if isinstance(item, str) else f"column {item}",
            [counts[split].get(item, 0) / feature.rows[split] for split in counts],
        )
        for item in counts[splits[0]]
    ]
