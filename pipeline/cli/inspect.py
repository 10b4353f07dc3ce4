"""`inspect`: what an output folder holds, for a terminal or for a script."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from sparsefx.components.records.manifest import read_manifest
from sparsefx.pipeline.report import tables as overview
from sparsefx.pipeline.report.anomalies import Concern, find_concerns, percent
from sparsefx.schemas.errors import SparsefxValueError, printable, quote, suggest
from sparsefx.schemas.manifest import Manifest

LABELS_SHOWN = 10
ITEMS_SHOWN = 24
_JSON_KEYS = ("format_version", "features", "label", "labels", "profile", "episodes", "means", "serving")


def inspect_folder(out: str, split: str | None = None, rows: int = 0, as_json: bool = False) -> str:
    """Without `split` it covers all splits, and takes the `rows` from the first."""
    manifest = read_manifest(out)
    if split is not None and split not in manifest["splits"]:
        raise SparsefxValueError(f"{out} has no split {quote(split)}. {suggest(split, manifest['splits'])}")
    splits = list(manifest["splits"]) if split is None else [split]
    concerns = [concern for concern in find_concerns(manifest) if concern.split in (None, *splits)]
    stage = ""
    first: list[dict[str, Any]] = []
    if rows:
        from .first_rows import first_rows

        stage, first = first_rows(out, manifest, splits[0], rows)
    if as_json:
        described = {key: manifest[key] for key in _JSON_KEYS if key in manifest} | {
            "splits": {name: manifest["splits"][name] for name in splits},
            "concerns": [concern._asdict() for concern in concerns],
        }
        return json.dumps(described | ({"stage": stage, "rows": first} if rows else {}), indent=1)

    parts = list(_parts(manifest, splits, concerns))
    for number, row in enumerate(first):
        cells = [(name, _cell(value)) for name, value in row.items()]
        parts.append(_table(overview.Table([f"row {number}", f"{splits[0]}, {stage}"], cells), numbers=False))
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    with console.capture() as captured:
        for part in parts:
            console.print(part)
            console.line()
    return "\n".join(line.rstrip() for line in captured.get().rstrip().split("\n"))


def _parts(manifest: Manifest, splits: Sequence[str], concerns: list[Concern]) -> Iterator[RenderableType]:
    yield _table(overview.split_table(manifest, splits))
    yield _table(overview.spec_table(manifest), numbers=False)
    for name in overview.profiled(manifest):
        facts = overview.fact_table(manifest, name, splits)
        shares = overview.shares(manifest, name, splits) if name in manifest["labels"] else []
        balance = [[quote(item), *map(percent, own)] for item, own in shares[:LABELS_SHOWN]]
        yield _table(overview.Table([name, *splits], [*facts.rows, *balance]))
    if means := manifest.get("means"):
        yield _text(f"Means of {', '.join(means['features'])}, for {means['groups']:,} groups.")
    if concerns:
        rows = [(concern.topic, concern.text) for concern in concerns]
        yield _table(overview.Table(["to worry about", ""], rows), numbers=False)
    elif manifest.get("profile"):
        yield _text("Nothing to worry about stands out.")


def _text(text: str) -> Text:
    """rich would read markup and emoji codes in a plain string."""
    return Text(printable(text))


def _table(given: overview.Table, numbers: bool = True) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for i, head in enumerate(given.head):
        table.add_column(_text(head), justify="right" if numbers and i else "left", overflow="fold")
    for row in given.rows:
        table.add_row(*map(_text, row))
    return table


def _cell(value: Any) -> str:
    if isinstance(value, dict):
        items = [f"{key if key.isalnum() else quote(key)}={_cell(own)}" for key, own in value.items()]
        return _some(items) or "(empty)"
    if isinstance(value, list):
        return f"[{_some([_cell(item) for item in value])}]"
    if isinstance(value, float):
        return overview.number(value)
    return quote(value, 200) if isinstance(value, str) else str(value)


def _some(items: list[str]) -> str:
    return ", ".join(items[:ITEMS_SHOWN]) + f", … ({len(items):,} in all)" * (len(items) > ITEMS_SHOWN)
