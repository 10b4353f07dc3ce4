"""From a manifest to the page."""

from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from sparsefx.schemas.errors import printable
from sparsefx.schemas.manifest import Manifest

from . import tables as overview
from .anomalies import find_concerns, percent
from .plots import COLOURS, Plot, histogram

PLOTTED = 40
"""The features that get plots. All get their tables."""

BARS = 12
"""The terms or values that show before a list is unfolded."""


def render_report(manifest: Manifest, steps: Sequence[Mapping[str, Any]]) -> str:
    """The page. Each of `steps` has a `name`, its `seconds`, and whether it was `cached`."""
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    template = environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))
    splits = list(manifest["splits"])
    return template.render(
        version=manifest.get("sparsefx_version", ""),
        rows=sum(entry["rows"] for entry in manifest["splits"].values()),
        splits=splits,
        colours=COLOURS,
        shown=BARS,
        concerns=find_concerns(manifest),
        split_table=overview.split_table(manifest, splits),
        spec_table=overview.spec_table(manifest),
        means=manifest.get("means"),
        fields=[
            _field(manifest, name, splits, plotted=i < PLOTTED)
            for i, name in enumerate(overview.profiled(manifest))
        ],
        step_table=overview.Table(
            ["step", "seconds", "this run"],
            [(s["name"], f"{s['seconds']:,.1f}", "cached" if s["cached"] else "ran") for s in steps],
        ),
    )


def _as_text(value: Any) -> Any:
    """Escapes in place of control characters, which could reorder or hide the text around them."""
    return value if isinstance(value, Markup) else printable(str(value))


def _field(manifest: Manifest, name: str, splits: list[str], plotted: bool) -> dict[str, Any]:
    profiles = [manifest["profile"][name][split] for split in splits]
    shares = overview.shares(manifest, name, splits) if plotted else []
    is_label = name in manifest.get("labels", {})
    return {
        "name": name,
        "kind": "label" if is_label else manifest["features"].get(name, {}).get("kind") or "feature",
        "facts": overview.fact_table(manifest, name, splits),
        "plot": _plot(profiles, manifest["layouts"][name]) if plotted else None,
        "shares": shares,
        "shares_of": "values"
        if "values" in profiles[0]
        else "terms"
        if "tokens" in profiles[0]
        else "columns",
        "longest": max((share for _, own in shares for share in own), default=0) or 1,
        "without_vector": profiles[0].get("coverage", {}).get("commonest_missing"),
    }


def _plot(profiles: list[Mapping[str, Any]], layout: Mapping[str, Any]) -> Plot | None:
    if "nonzeros_histogram" in profiles[0]:
        binned = [profile["nonzeros_histogram"] for profile in profiles]
        edges = [f"{edge:,}" for edge, _ in max(binned, key=len)] + [""]
        counts = [[count for _, count in own] for own in binned]
        return histogram("Rows by their non-zeros, in bins that widen", counts, edges.__getitem__)
    if "values" in profiles[0]:
        counts = [[count for _, count in profile["values"]] for profile in profiles]
        ranks = [*map(str, range(1, len(counts[0]) + 1)), ""]
        caption = f"Balance of the {len(counts[0])} commonest values, by rank"
        return histogram(caption, counts, ranks.__getitem__) if len(counts[0]) > BARS else None
    counts = [profile.get("histogram", []) for profile in profiles]
    if not any(counts):
        return None
    (low, high), bins = layout["range"], max(map(len, counts))
    return histogram(
        "Values before scaling", counts, lambda i: overview.number(low + (high - low or 1) * i / bins)
    )
