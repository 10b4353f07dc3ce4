"""From a manifest to the page."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from sparsefx.components.features.stored import StoredFeature
from sparsefx.schemas.errors import printable
from sparsefx.schemas.figures import percent
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.profiles.base import BARS

from . import tables
from .anomalies import find_anomalies
from .plots import COLOURS, Plot, histogram

PLOTTED = 40
"""How many features get plots. All get their tables."""


class StepTime(NamedTuple):
    name: str
    seconds: float
    cached: bool


def render(template: str, **values: Any) -> str:
    """A page on `layout.html`, in which every value is text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = percent
    return environment.get_template(template).render(values)


def render_report(manifest: Manifest, steps: Sequence[StepTime]) -> str:
    splits, reading = tables.compared(manifest, list(manifest.splits)), manifest.reading
    rows = sum(entry.rows for entry in manifest.splits.values())
    return render(
        "page.html",
        title="sparsefx report",
        subject=f"{rows:,} rows in {', '.join(manifest.splits)}",
        version=manifest.sparsefx_version,
        splits=splits,
        has_reference=bool(manifest.fitted),
        colours=COLOURS,
        shown=BARS,
        anomalies=find_anomalies(manifest),
        split_table=tables.split_table(manifest, list(manifest.splits)),
        spec_table=tables.spec_table(manifest),
        means=manifest.means,
        reading=reading,
        file_table=reading and tables.file_table(reading),
        skipped_table=reading
        and tables.Table(
            ["place", "cause"], [(r.place, r.cause) for r in reading.first_skipped], numbers=False
        ),
        fields=[
            _field(manifest, feature, splits, i < PLOTTED)
            for i, feature in enumerate(tables.profiled(manifest))
        ],
        step_table=tables.Table(
            ["step", "seconds", "this run"],
            [(step.name, f"{step.seconds:,.1f}", "cached" if step.cached else "ran") for step in steps],
        ),
    )


def _as_text(value: Any) -> Any:
    """A value with its control characters escaped, since they could reorder or hide the text around them."""
    return value if isinstance(value, Markup) else printable(str(value))


def _field(manifest: Manifest, feature: StoredFeature, splits: list[str], plotted: bool) -> dict[str, Any]:
    shares = tables.shares(feature, splits) if plotted else []
    return {
        "name": feature.name,
        "kind": feature.kind if feature.name in manifest.features else feature.role,
        "facts": tables.fact_table(feature, splits),
        "plot": _plot(feature, splits) if plotted else None,
        "shares": shares,
        "shares_of": next(iter(feature.profiles.values())).items_are,
        "longest": max((share for _, by_split in shares for share in by_split), default=0) or 1,
        "without_vector": feature.coverage and feature.coverage.commonest_missing,
    }


def _plot(feature: StoredFeature, splits: list[str]) -> Plot | None:
    """The splits' histograms, one over the other."""
    plots = [
        profile.plot(feature.layout) if (profile := feature.profiles.get(split)) else None for split in splits
    ]
    longest = max(filter(None, plots), key=lambda plot: len(plot.counts), default=None)
    counts = [plot.counts if plot else [] for plot in plots]
    return longest and histogram(longest.caption, counts, longest.edges.__getitem__)
