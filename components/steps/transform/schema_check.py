"""Refuses a given Schema where it disagrees with the examples of `train`."""

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.columns.arrays import ABSENT
from sparsefx.components.io import files
from sparsefx.components.io.framing import checked_records
from sparsefx.components.io.streams import open_unpacked
from sparsefx.components.records.shards import SCHEMA
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.artifacts import stock_splits
from sparsefx.schemas.errors import SparsefxValueError, printable, quote
from sparsefx.schemas.spec import ExtendedTensorSpec
from sparsefx.schemas.tfmd import is_unused, to_schema

_TYPES = {pa.int64(): schema_pb2.INT, pa.float32(): schema_pb2.FLOAT, pa.large_binary(): schema_pb2.BYTES}
_PLACEHOLDERS = {"__BYTES_VALUE__", "__LARGE_BYTES__"}
"""What StatisticsGen lists in place of a value that is no short text."""


def check_schema(
    folder: str,
    specs: Mapping[str, ExtendedTensorSpec],
    examples: str,
    stock: str | None,
    columns: Sequence[str],
    runner: Runner,
) -> None:
    """`stock` is the stock Examples whose `columns` gave `examples`. The schema may describe either."""
    (path, schema), ours = _read(folder), to_schema(specs)
    if schema == ours:
        return
    problem = next(_layout_problems(schema, ours), None) or _find_in(examples, schema, runner)
    if problem and stock:
        in_stock = next(_unlisted(schema, columns), None) or _find_in(stock, schema, runner)
        from_spec_gen = any(feature.annotation.comment for feature in schema.feature)
        problem = in_stock and (problem if from_spec_gen else in_stock)
    if problem:
        raise SparsefxValueError(
            f"{path} disagrees with the examples: {problem}.\n"
            "  Mend the schema, or pass the one that SpecGen makes of these examples."
        )


def _read(folder: str) -> tuple[str, schema_pb2.Schema]:
    names = files.list_dir(folder) if files.is_dir(folder) else []
    names = [SCHEMA] if SCHEMA in names else names
    if len(names) != 1:
        raise SparsefxValueError(f"{folder} is no Schema.\n  Give a folder with one file, its schema.pbtxt.")
    path = files.join(folder, names[0])
    try:
        return path, text_format.Parse(files.read_bytes(path), schema_pb2.Schema())
    except (UnicodeDecodeError, text_format.ParseError) as error:
        raise SparsefxValueError(
            f"{path} cannot be read as a schema: {printable(str(error)[:200])}\n  Mend it there."
        ) from None


def _unlisted(schema: schema_pb2.Schema, names: Sequence[str]) -> Iterator[str]:
    for name in names:
        listed = [f for f in schema.feature if name in (f.name, f.name.partition("$")[0])]
        if not listed or any(map(is_unused, listed)):
            yield f"{quote(name)} is {'not in use' if listed else 'absent'} there, and the config reads it"


def _layout_problems(schema: schema_pb2.Schema, ours: schema_pb2.Schema) -> Iterator[str]:
    """What no record shows: the axes of a dense row, and the width of a sparse one."""
    yield from _unlisted(schema, [feature.name for feature in ours.feature])
    given = {feature.name: feature for feature in schema.feature}
    axes = {index.name for sparse in schema.sparse_feature for index in sparse.index_feature}
    for expected in ours.feature:
        feature = given[expected.name]
        if len(shape := _shape(feature)) > 1 and shape != _shape(expected):
            yield f"{quote(expected.name)} has the shape {shape} there, and {_shape(expected)} in them"
        stated = expected.name in axes and feature.int_domain.HasField("max")
        if stated and feature.int_domain.max != expected.int_domain.max:
            widths = feature.int_domain.max + 1, expected.int_domain.max + 1
            yield "{} has the width {:,} there, and {:,} in them".format(quote(expected.name), *widths)


def _shape(feature: Any) -> list[int]:
    return [dim.size for dim in feature.shape.dim]


def _find_in(examples: str, schema: schema_pb2.Schema, runner: Runner) -> str:
    work = functools.partial(_first_problem, schema.SerializeToString())
    return next(filter(None, runner.map("CheckSchema", stock_splits(examples)["train"], work, str)), "")


def _in_batches(path: str) -> Iterator[list[bytes]]:
    with open_unpacked(path) as file:
        records = checked_records(file, path)
        while batch := list(itertools.islice(records, 1024)):
            yield batch


def _first_problem(serialized: bytes, path: str) -> str:
    with keeping_keras():
        from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    schema = schema_pb2.Schema.FromString(serialized)
    for records in _in_batches(path):
        batch = ExamplesToRecordBatchDecoder().DecodeBatch(records)
        lists = dict(zip(batch.schema.names, batch.columns, strict=True))
        for feature in schema.feature:
            if not is_unused(feature) and not feature.in_environment:
                for problem in _problems(feature, schema, lists.get(feature.name, pa.nulls(1))):
                    return f"{quote(feature.name)} {problem}"
    return ""


def _problems(feature: Any, schema: schema_pb2.Schema, rows: pa.Array) -> Iterator[str]:
    if rows.null_count and feature.presence.min_fraction == 1:
        yield "is required there, and a row lacks it"
    if rows.null_count == len(rows):
        return
    values, lengths = rows.flatten(), pc.list_value_length(rows).drop_null().to_numpy()
    if not len(values):
        return
    if (stored_type := _TYPES[values.type]) != feature.type:
        yield "is {} there, and {} in them".format(
            *map(schema_pb2.FeatureType.Name, (feature.type, stored_type))
        )
    if feature.HasField("shape") and (other := lengths[lengths != math.prod(_shape(feature))]).size:
        yield f"has the shape {_shape(feature)} there, and a row has {other[0]:,} values"
    for length in _outside(lengths, feature.value_count):
        yield f"has {length:,} values in a row, outside its value_count"
    # What stands for an empty cell, ABSENT or the empty text, is in every domain.
    if stored_type != schema_pb2.BYTES:
        domain = feature.int_domain if stored_type == schema_pb2.INT else feature.float_domain
        numbers = values.to_numpy()
        strays = _outside(numbers[numbers != ABSENT], domain)
    else:
        named = (domain for domain in schema.string_domain if domain.name == feature.domain)
        allowed = set(next(named, feature.string_domain).value)
        present = {value.decode(errors="replace") for value in values.unique().to_pylist()} - {""}
        strays = sorted(present - allowed) if allowed and not allowed & _PLACEHOLDERS else []
    if strays and feature.distribution_constraints.min_domain_mass == 1:
        yield f"holds {quote(strays[0])}, which is outside its domain"


def _outside(values: np.ndarray, bounds: Any) -> list[Any]:
    """The first value, if any, that is beyond the `min` and `max` which a message has."""
    low = bounds.min if bounds.HasField("min") else -math.inf
    high = bounds.max if bounds.HasField("max") else math.inf
    return values[(values < low) | (values > high)][:1].tolist()
