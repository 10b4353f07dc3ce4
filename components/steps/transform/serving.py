"""`serving/`: a SavedModel of stock ops from raw columns to the final features."""

from collections.abc import Mapping

from sparsefx.components.export import served_features
from sparsefx.components.export.signatures import save, signatures, traced
from sparsefx.components.features.base import Serving
from sparsefx.schemas.errors import warn
from sparsefx.schemas.manifest import ServingEntry
from sparsefx.schemas.spec import ExtendedTensorSpec

from .graph import Graph, PartialGraph


def describe_inputs(features: Mapping[str, Serving]) -> ServingEntry | None:
    """The form of each input column; or None, with a warning, where no graph repeats the features."""
    try:
        return ServingEntry(inputs=served_features.describe_inputs(features))
    except served_features.NotServable as error:
        warn(f"serving/ is not written: {error}")
        return None


def export(
    graph: Graph | PartialGraph,
    features: Mapping[str, Serving],
    entry: ServingEntry,
    outputs: Mapping[str, ExtendedTensorSpec],
    folder: str,
) -> None:
    transform = traced(
        lambda columns: served_features.finished(graph(served_features.encoded(features, columns)), outputs),
        entry.inputs,
    )
    required = served_features.required_columns(features)
    named = signatures(transform, entry.inputs, required, padded=False)
    named |= signatures(transform, entry.inputs, required, prefix="padded")
    save(folder, named, graph=graph.saved, transform=transform)
