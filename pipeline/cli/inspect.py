"""`inspect`: what an output folder holds, for a terminal or for a script."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from sparsefx.components.records.manifest import split_of
from sparsefx.components.records.output import read_manifest
from sparsefx.pipeline.report import tables
from sparsefx.pipeline.report.anomalies import Anomaly, find_anomalies
from sparsefx.pipeline.report.text import as_text
from sparsefx.schemas.errors import quote
from sparsefx.schemas.figures import number, percent
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.record import to_json

LABELS_SHOWN = 10
ITEMS_SHOWN = 24
_JSON_KEYS = (
    "format_version",
    "features",
    "label",
    "labels",
    "weight",
    "kept",
    "profile",
    "fitted",
    "added",
    "episodes",
    "means",
    "serving",
    "reading",
)


def inspect_folder(
    out: str, split: str | None = None, rows: int = 0, as_json: bool = False
) -> tuple[str, bool]:
    """The text, and whether there is anything to worry about.

    Without `split` it covers all splits, and takes the `rows` from the first.
    """
    manifest = read_manifest(out)
    if split is not None:
        split_of(manifest.splits, split, f"{out} has no split")
    splits = list(manifest.splits) if split is None else [split]
    anomalies = find_anomalies(manifest, splits)
    stage = ""
    first: list[dict[str, Any]] = []
    if rows:
        from .first_rows import first_rows

        stage, first = first_rows(out, manifest, splits[0], rows)
    if as_json:
        stored = to_json(manifest)
        described = {key: stored[key] for key in _JSON_KEYS if key in stored} | {
            "splits": {name: stored["splits"][name] for name in splits},
            "concerns": [anomaly._asdict() for anomaly in anomalies],
        }
        described |= {"stage": stage, "rows": first} if rows else {}
        return json.dumps(described, indent=1), bool(anomalies)

    parts = list(_parts(manifest, splits, anomalies))
    for i, row in enumerate(first):
        cells = [(name, _cell(value)) for name, value in row.items()]
        parts.append(tables.Table([f"row {i}", f"{splits[0]}, {stage}"], cells, numbers=False))
    return as_text(parts), bool(anomalies)


def _parts(
    manifest: Manifest, splits: Sequence[str], anomalies: list[Anomaly]
) -> Iterator[tables.Table | str]:
    yield tables.split_table(manifest, splits)
    yield tables.spec_table(manifest)
    if manifest.reading:
        yield tables.file_table(manifest.reading)
    splits = tables.compared(manifest, splits)
    for feature in tables.profiled(manifest):
        facts = tables.fact_table(feature, splits)
        shares = tables.shares(feature, splits) if feature.is_label else []
        balance = [[quote(item), *map(percent, by_split)] for item, by_split in shares[:LABELS_SHOWN]]
        yield tables.Table([feature.name, *splits], [*facts.rows, *balance])
    if means := manifest.means:
        yield f"Means of {', '.join(means.features)}, for {means.groups:,} groups."
    if anomalies:
        rows = [(anomaly.topic, anomaly.text) for anomaly in anomalies]
        yield tables.Table(["to worry about", ""], rows, numbers=False)
    elif manifest.profile:
        yield "Nothing to worry about stands out."


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        items = [f"{key if key.isalnum() else quote(key)}={_cell(item)}" for key, item in value.items()]
        return _some(items) or "(empty)"
    if isinstance(value, list):
        return f"[{_some([_cell(item) for item in value])}]"
    if isinstance(value, float):
        return number(value)
    return quote(value, 200) if isinstance(value, str) else str(value)


def _some(items: list[str]) -> str:
    return ", ".join(items[:ITEMS_SHOWN]) + f", … ({len(items):,} in all)" * (len(items) > ITEMS_SHOWN)
