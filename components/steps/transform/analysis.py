"""Transform's analysis: from raw examples to the folder that `tft.TFTransformOutput` opens.

The built-in statistics come from one analyzer that adds up the tallies of `train`'s shards. Only the
analyzers of a user's function need the rows themselves.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import tensorflow as tf

from sparsefx.components.config.model import check_name
from sparsefx.components.features import Fitted
from sparsefx.components.features.statistics import load_tallies
from sparsefx.components.io import files
from sparsefx.components.records.shards import Shard, read_shard, sidecar_path
from sparsefx.components.runtime import private_apis
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.runtime.user_code import explain
from sparsefx.components.steps.example_gen.statistics import AddTallies, Tallies
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, quote

with keeping_keras():
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder
    from tfx_bsl.tfxio.tf_example_record import TFExampleBeamRecord

_ANALYZED_ROWS = 8192


# A worker imports this module when it unpickles the preprocessing_fn, before it traces.
private_apis.trace_one_at_a_time()


def analyze(
    fields: Sequence[Fitted],
    labels: Sequence[str],
    function: Callable[..., Any] | None,
    examples: tuple[str, list[Shard]],
    schema: Any,
    folder: str,
    runner: Runner,
) -> None:
    """Writes `transform_fn/` and `transformed_metadata/` into `folder`."""
    source, shards = examples
    tallies = [sidecar_path(source, "tallies", shard["path"]) for shard in shards]
    built_in = tf.autograph.experimental.do_not_convert(functools.partial(_built_in, fields, tallies))
    checked = tf.autograph.experimental.do_not_convert(functools.partial(_checked, labels))
    preprocessing_fn = (
        functools.partial(_with_function, built_in, function, checked, labels) if function else built_in
    )
    config = TFExampleBeamRecord(physical_format="tfrecord", schema=schema).TensorAdapterConfig()
    decode = functools.partial(_decode, source, schema.SerializeToString())
    with runner.pipeline() as pipeline, tft_beam.Context(files.join(runner.scratch, "tft")):
        read = shards if function else [{**shards[0], "rows": 1}]
        batches = runner.each(pipeline, "Decode", read, decode) | beam.FlatMap(_in_batches)
        saved, metadata = (batches, config) | tft_beam.AnalyzeDataset(preprocessing_fn)
        # WriteTransformFn would copy the graph twice and rename folders, which not every store can do.
        _ = saved | beam.Map(files.link_tree, files.join(folder, "transform_fn"))
        _ = metadata | tft_beam.WriteMetadata(files.join(folder, "transformed_metadata"), pipeline)


def _decode(folder: str, schema: bytes, shard: Shard) -> Any:
    return ExamplesToRecordBatchDecoder(schema).DecodeBatch(read_shard(folder, shard))


def _in_batches(batch: Any) -> Iterator[Any]:
    for start in range(0, batch.num_rows, _ANALYZED_ROWS):
        yield batch.take(np.arange(start, min(start + _ANALYZED_ROWS, batch.num_rows)))


def _built_in(fields: Sequence[Fitted], tallies: list[str], raw: Mapping[str, Any]) -> dict[str, Any]:
    outputs = {}
    for field, statistics in zip(fields, _statistics(fields, tallies, raw), strict=True):
        tensor = raw[field.name]
        if field.layout["sparse"]:
            # In some traces the input has no static width.
            tensor = tf.SparseTensor(
                tensor.indices, tensor.values, [tensor.dense_shape[0], *field.layout["shape"]]
            )
        outputs[field.name] = _annotated(field.feature.transform(tensor, statistics, field))
    return outputs


def _statistics(fields: Sequence[Fitted], tallies: list[str], raw: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Each feature's constants, as slices of one vector: every output of an analyzer costs Beam stages."""
    shapes = [field.feature.statistic_shapes(field) for field in fields]
    sizes = [math.prod(shape) for wanted in shapes for shape in wanted.values()]
    if not sizes:
        return shapes
    first = raw[fields[0].name]
    rows = tf.zeros([first.dense_shape[0] if fields[0].layout["sparse"] else tf.shape(first)[0]], tf.int64)
    (vector,) = tft.experimental.ptransform_analyzer(
        [rows], _FromTallies(fields, tallies), [tf.float64], [[sum(sizes)]], name="statistics"
    )
    parts = iter(tf.split(vector, sizes))
    return [{key: tf.reshape(next(parts), shape) for key, shape in wanted.items()} for wanted in shapes]


class _FromTallies(beam.PTransform):
    def __init__(self, fields: Sequence[Fitted], paths: list[str]) -> None:
        super().__init__()
        self._fields, self._paths = fields, paths

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        return (
            rows.pipeline
            | beam.Create(self._paths, reshuffle=len(self._paths) > 1000)
            | beam.Map(load_tallies)
            | beam.CombineGlobally(AddTallies()).without_defaults()
            | beam.Map(_to_vector, self._fields)
        )


def _to_vector(train: Tallies, fields: Sequence[Fitted]) -> np.ndarray:
    parts = []
    for field in fields:
        if shapes := field.feature.statistic_shapes(field):
            statistics = field.feature.statistics(train[field.name], field)
            parts += [np.ravel(statistics[key]) for key in shapes]
    return np.concatenate(parts, dtype=np.float64)


def _with_function(
    built_in: Any, function: Any, checked: Any, labels: Sequence[str], raw: Any
) -> dict[str, Any]:
    """AutoGraph converts this, and through it the user's function, as it does for any preprocessing_fn."""
    tensors = built_in(raw)
    try:
        outputs = function({name: tensors[name] for name in tensors if name not in labels})
    except SparsefxError:
        raise
    except Exception as error:
        raise explain(error) from error
    return {**checked(outputs), **{name: tensors[name] for name in labels}}


def _checked(labels: Sequence[str], outputs: Any) -> dict[str, Any]:
    if not isinstance(outputs, Mapping) or not outputs:
        raise SparsefxValueError(
            "preprocessing_fn: returns no features.\n  Return a dict of tensors by name."
        )
    for name, tensor in outputs.items():
        try:
            check_name(name)
        except ValueError:
            problem = "has a name with /, \\ or $ in it.\n  Rename it."
        else:
            problem = "has the label's name.\n  Rename it." if name in labels else _problem_with(tensor)
        if problem:
            raise SparsefxValueError(f"preprocessing_fn: its output {quote(name)} {problem}")
    return {name: _annotated(tensor) for name, tensor in outputs.items()}


def _problem_with(tensor: Any) -> str:
    if not isinstance(tensor, tf.Tensor | tf.SparseTensor):
        return (
            f"is a {type(tensor).__name__}.\n  Return a Tensor or a SparseTensor, of one shape for all rows."
        )
    if tensor.dtype not in (tf.float32, tf.int64, tf.string):
        return f"is {tensor.dtype.name}.\n  Cast it to float32, int64 or string."
    sparse = isinstance(tensor, tf.SparseTensor)
    if (tensor.shape.rank or 0) < 1 + sparse or not (sparse or tensor.shape[1:].is_fully_defined()):
        return f"has the shape {tensor.shape}.\n  Give it a batch axis and fixed sizes, by a reshape."
    return ""


def _annotated(tensor: Any) -> Any:
    if not isinstance(tensor, tf.SparseTensor):
        return tensor
    # The annotation is kept on the values, which sparse ops often pass on to a result of another shape.
    shape, tensor = tensor.shape[1:], tensor.with_values(tf.identity(tensor.values))
    if shape.is_fully_defined():
        # tf.Transform drops the column indices of an unannotated sparse output.
        tft.experimental.annotate_sparse_output_shape(tensor, shape.as_list())
    return tensor
