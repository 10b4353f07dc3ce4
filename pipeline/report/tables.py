"""A manifest as tables of plain text, which the report and `inspect` both show."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sparsefx.pipeline.cli.summary import describe_form
from sparsefx.schemas.manifest import Manifest

from .anomalies import percent


class Table(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


def split_table(manifest: Manifest, splits: Sequence[str]) -> Table:
    entries = [manifest["splits"][split] for split in splits]
    episodes = manifest.get("episodes", {}).get("splits", {})
    total = sum(entry["rows"] for entry in manifest["splits"].values())
    columns = {
        "split": list(splits),
        "rows": [f"{entry['rows']:,}" for entry in entries],
        "share": [percent(entry["rows"], total) for entry in entries],
        "also in train": [
            "" if split == "train" or not manifest.get("profile") else f"{e.get('rows_also_in_train', 0):,}"
            for split, e in zip(splits, entries, strict=True)
            if "train" in manifest["splits"]
        ],
        "episodes": [f"{episodes[split]['rows']:,}" if split in episodes else "" for split in splits],
        "tasks": [f"{episodes[split]['tasks']:,}" if split in episodes else "" for split in splits],
    }
    columns = {head: cells for head, cells in columns.items() if any(cells)}
    return Table(list(columns), list(zip(*columns.values(), strict=True)))


def spec_table(manifest: Manifest) -> Table:
    rows = [
        (name, "label" if part == "labels" else form.get("kind") or "feature", describe_form(form))
        for part in ("features", "labels")
        for name, form in manifest.get(part, {}).items()
    ]
    return Table(["name", "kind", "a batch"], rows)


def profiled(manifest: Manifest) -> list[str]:
    """The names that have a profile, with the labels first."""
    names = [name for name, by_split in manifest.get("profile", {}).items() if any(by_split.values())]
    return sorted(names, key=lambda name: name not in manifest.get("labels", {}))


def fact_table(manifest: Manifest, name: str, splits: Sequence[str]) -> Table:
    """What the profile says of one feature before Transform, with a column for each split."""
    layout = manifest["layouts"][name]
    facts = [
        dict(_facts(manifest["profile"][name][split], manifest["splits"][split]["rows"], layout))
        for split in splits
    ]
    keys = dict.fromkeys(key for found in facts for key in found)
    return Table(["", *splits], [[key, *(found.get(key, "–") for found in facts)] for key in keys])


def shares(manifest: Manifest, name: str, splits: Sequence[str]) -> list[tuple[str, list[float]]]:
    """The commonest values or terms, each with the share of every split's rows that have it."""
    profiles = [manifest["profile"][name][split] for split in splits]
    counts = [dict(p.get("values") or p.get("commonest") or ()) for p in profiles]
    rows = [manifest["splits"][split]["rows"] for split in splits]
    return [
        (
            item if isinstance(item, str) else f"column {item}",
            [own.get(item, 0) / total for own, total in zip(counts, rows, strict=True)],
        )
        for item in counts[0]
    ]


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e13 else f"{value:.4g}"


def _facts(profile: Mapping[str, Any], rows: int, layout: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    def counted(key: str) -> str:
        return f"{profile[key]:,} ({percent(profile[key], rows)})" if profile[key] else "0"

    if "nonzeros" in profile:
        width = layout.get("table", layout["shape"])[0]
        yield "non-zeros", f"{profile['nonzeros']:,}"
        yield "non-zeros a row", f"{profile['nonzeros'] / rows:,.1f}"
        yield "density", f"{100 * profile['nonzeros'] / rows / width:.3g}%"
    if "empty_rows" in profile:
        yield "empty rows", counted("empty_rows")
    if "tokens" in profile:
        yield "unknown tokens", percent(profile["unknown_tokens"], profile["tokens"])
    if "coverage" in profile:
        yield "terms with a vector", percent(profile["coverage"]["terms"])
    if "values" in profile:
        yield "distinct values", f"{profile['distinct']:,}"
        yield "rows with an unseen one", counted("unseen")
        counts = [count for _, count in profile["values"] if count]
        if counts and len(counts) == profile["distinct"]:
            yield "rows a value", " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
    elif "missing" in profile:
        yield from ((key, number(profile[key])) for key in ("mean", "std", "min", "max") if key in profile)
        yield "missing cells", f"{profile['missing']:,}"
