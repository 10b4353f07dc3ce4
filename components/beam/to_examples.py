"""Batches of columns to serialized tf.Examples, as a PTransform."""

from typing import Any

import apache_beam as beam
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.datasets.columns import read_columns, to_lists
from sparsefx.components.records.examples import encode_examples
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.spec import ExtendedTensorSpec
from sparsefx.schemas.structure import flat_specs
from sparsefx.schemas.tfmd import to_schema


class ToExamples(beam.PTransform):
    """A `PTransform` from batches of columns to serialized tf.Examples, one for each row.

    A batch is a table, or a dict of scipy matrices, arrays and lists.

    Args:
        specs: The specs of one row. Every batch is checked against them.

    Examples:
        >>> import apache_beam as beam
        >>> from apache_beam.runners.portability.fn_api_runner import FnApiRunner
        >>> from sparsefx.schemas import infer_specs
        >>> batch = {"age": [31, 45], "name": ["Ann", "Bo"]}
        >>> with beam.Pipeline(FnApiRunner()) as pipeline:
        ...     records = pipeline | beam.Create([batch]) | ToExamples(infer_specs(batch))
        ...     _ = records | beam.combiners.Count.Globally() | beam.Map(print)
        2
    """

    def __init__(self, specs: Any) -> None:
        super().__init__()
        self._specs = flat_specs(specs)
        if not self._specs:
            raise SparsefxValueError("ToExamples has no specs.\n  Pass them, as from `infer_specs(batch)`.")
        to_schema(self._specs)  # Refuses specs that no tf.Example can hold, before any worker starts.

    @property
    def schema(self) -> schema_pb2.Schema:
        """The TFMD schema of the records."""
        return to_schema(self._specs)

    def expand(self, batches: beam.PCollection) -> beam.PCollection:
        return batches | "Encode" >> beam.FlatMap(_encode, self._specs).with_output_types(bytes)


def _encode(batch: Any, specs: dict[str, ExtendedTensorSpec]) -> list[bytes]:
    columns, rows = read_columns(batch)
    chunks = encode_examples(to_lists(columns, specs)) if rows else ()
    return [record for chunk in chunks for record in chunk.to_pylist()]
