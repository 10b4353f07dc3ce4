"""All features of a batch at once, for the rows that were fitted on and for new ones."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sparsefx.components.columns.column import Batch
from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.ops import Unmark
from sparsefx.components.records.examples import Encodable
from sparsefx.components.text.counting import TermCounts
from sparsefx.schemas.layouts import DenseLayout

from .base import AnyFitted, Serving
from .context import FOLD_KEY, Rows, types_of
from .numbers import for_fractions, have_fractions
from .statistics import ByFeature


def encode_batch(
    fields: Sequence[AnyFitted], batch: Batch, counted: Callable[[str], TermCounts | None] = lambda name: None
) -> tuple[dict[str, Encodable], ByFeature]:
    """The raw rows and their statistics. `counted` gives what a feature's `VocabularyFit` has kept."""
    raw, statistics = dict[str, Encodable](), ByFeature()
    for field in sorted(fields, key=lambda field: bool(field.context.parts or field.context.label)):
        label = [field.context.label] if field.context.label and FOLD_KEY in batch else []
        parts = [raw[part.name] for part in (*field.context.parts, *label)]
        rows = Rows(batch, field.context, counted(field.name), parts)
        raw[field.name], statistics[field.name] = field.encode(rows)
    return {field.name: raw[field.name] for field in fields}, statistics


def serving_of(field: AnyFitted) -> Serving:
    """A feature's `serving`, in which a value under `read.na_values` is a gap, as it is in a file."""
    serving, types = field.serving(), types_of(f.context.inputs for f in (field, *field.context.parts))
    scalars = [name for name, form in serving.inputs.items() if not form.shape and name in types]
    marked = {name: Unmark(types[name].na_values) for name in scalars if types[name].na_values}

    def encode(inputs: Tensors) -> Tensor:
        return serving.encode({**inputs, **{name: op.graph(inputs[name]) for name, op in marked.items()}})

    return dataclasses.replace(serving, encode=encode)


def takes_fractions(field: AnyFitted) -> bool:
    return isinstance(field.layout, DenseLayout) and field.layout.takes_fractions


def for_new_data(fields: Sequence[AnyFitted], scans: Mapping[str, Sequence[Any]]) -> list[AnyFitted]:
    """The fields for new data: without a label that no row has, and as floats where fractions have come."""
    kept, parts = [], {part.name for field in fields for part in field.context.parts}
    for field in fields:
        layout: Any = field.layout
        if takes_fractions(field) and have_fractions(scans[field.name]):
            field = dataclasses.replace(field, layout=for_fractions(layout))
        may_be_absent = field.context.new_label and not layout.sparse and field.name not in parts
        if (
            not may_be_absent
            or field.context.inputs.fills_gaps
            or any(scan.filled for scan in scans[field.name])
        ):
            kept.append(field)
    return kept
