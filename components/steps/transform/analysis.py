"""Transform's analysis: from raw examples to the folder that `tft.TFTransformOutput` opens.

The features' constants come from the statistics that ExampleGen took. The rows themselves are read only
where a user's function calls an analyzer.
"""

import contextlib
import dataclasses
import functools
import operator
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
import tensorflow as tf

from sparsefx.components.config.names import check_name
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.statistics import load_statistics
from sparsefx.components.io import files
from sparsefx.components.io.stores import is_arrows
from sparsefx.components.lazy import Tensor, Tensors
from sparsefx.components.ops import Chain
from sparsefx.components.records.shards import Shard, read_shard
from sparsefx.components.runtime import private_apis
from sparsefx.components.runtime.beam_args import is_local
from sparsefx.components.runtime.graphs import keeping_tables
from sparsefx.components.runtime.isolation import keeping_keras, writable
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.runtime.shipping import Portable
from sparsefx.components.runtime.user_code import explain
from sparsefx.components.steps.artifacts import TRAIN_STATISTICS
from sparsefx.schemas.errors import SparsefxError, SparsefxValueError, quote, suggest
from sparsefx.schemas.spec import ExtendedTensorSpec
from sparsefx.schemas.tfmd import to_schema

with keeping_keras():
    import tensorflow_transform as tft
    import tensorflow_transform.beam as tft_beam
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder
    from tfx_bsl.tfxio.tf_example_record import TFExampleBeamRecord

_ANALYZED_ROWS = 8192


# A worker imports this module when it unpickles the preprocessing_fn, before it traces.
private_apis.trace_one_at_a_time()


class Roles(NamedTuple):
    labels: Sequence[str]
    hidden: Sequence[str]
    """What the user's function does not get: the weight, and the labels that it does not compute."""


@dataclasses.dataclass(frozen=True)
class Analysis:
    fields: Sequence[AnyFitted]
    roles: Roles
    source: str
    train: list[Shard]
    keeps_ids: bool
    """Whether the run extends an earlier one."""

    def run(
        self,
        function: Callable[..., Any] | None,
        specs: Mapping[str, ExtendedTensorSpec],
        folder: str,
        runner: Runner,
    ) -> dict[str, bool]:
        """Writes `transform_fn/` into `folder`, and for a function `transformed_metadata/`.

        Returns the function's own vocabularies, and whether each is stored with frequencies.
        """
        if not files.exists(path := files.join(self.source, TRAIN_STATISTICS)):
            raise SparsefxValueError(
                f"{self.source} was made by another release of sparsefx.\n  Run SparseExampleGen again."
            )
        as_written = tf.autograph.experimental.do_not_convert
        preprocessing_fn = built_in = as_written(functools.partial(_built_in, self.fields, path))
        vocabularies: dict[str, bool] = {}
        if function:
            portable = Portable(function, leaves_process=not is_local(runner.beam_args))
            opened = as_written(functools.partial(operator.methodcaller("opened"), portable))
            checked = as_written(functools.partial(_checked, self.roles, self.keeps_ids, vocabularies))
            preprocessing_fn = functools.partial(_with_function, built_in, opened, checked, self.roles.hidden)
        schema = to_schema(specs)
        tfxio = TFExampleBeamRecord(physical_format="tfrecord", schema=schema)
        inputs = tfxio.TensorAdapter().OriginalTypeSpecs()
        if function and private_apis.calls_analyzers(preprocessing_fn, inputs):
            self._on_beam(
                preprocessing_fn, tfxio.TensorAdapterConfig(), schema.SerializeToString(), folder, runner
            )
        elif function:
            private_apis.analyze_in_place(preprocessing_fn, inputs, folder)
        else:
            private_apis.save_transform_fn(preprocessing_fn, inputs, files.join(folder, "transform_fn"))
        return vocabularies

    def _on_beam(
        self, preprocessing_fn: Any, config: Any, schema: bytes, folder: str, runner: Runner
    ) -> None:
        with _shared_folder(runner) as shared:
            receipt, written = files.join(shared, "saved.json"), files.join(shared, "metadata")
            with runner.pipeline() as pipeline, tft_beam.Context(shared):
                # For a RecordBatch, Beam would choose TFDV's coder once TFX is imported. Workers may lack it.
                split = beam.FlatMap(_in_batches).with_output_types(Any)
                decode = functools.partial(_decode, self.source, schema)
                batches = runner.each(pipeline, "Decode", self.train, decode) | split
                saved, metadata = (batches, config) | tft_beam.AnalyzeDataset(preprocessing_fn)
                _ = saved | beam.Map(lambda path: files.write_json(receipt, path))
                _ = metadata | tft_beam.WriteMetadata(written, pipeline)
            # WriteTransformFn would copy the graph twice and rename folders, which not every store can do.
            # Only the driver links it, so that the tries of a worker cannot mix.
            files.link_tree(files.read_json(receipt), files.join(folder, "transform_fn"))
            files.link_tree(written, files.join(folder, "transformed_metadata"))


@contextlib.contextmanager
def _shared_folder(runner: Runner) -> Iterator[str]:
    """A working folder that TensorFlow can open, on the driver and on every worker."""
    root = runner.temp_location if is_arrows(runner.scratch) else runner.scratch
    if root is None or is_arrows(root):
        raise SparsefxValueError(
            "preprocessing_fn: tf.Transform's analyzers pass files between workers, and TensorFlow cannot "
            "open the output's store.\n  Give Beam a `--temp_location` that all workers have mounted."
        )
    try:
        with writable(folder := files.join(root, f"tft-{uuid.uuid4().hex}")) as plain:
            yield plain
    finally:
        files.remove(folder)


def _decode(folder: str, schema: bytes, shard: Shard) -> pa.RecordBatch:
    return ExamplesToRecordBatchDecoder(schema).DecodeBatch(read_shard(folder, shard))


def _in_batches(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    for start in range(0, batch.num_rows, _ANALYZED_ROWS):
        yield batch.take(np.arange(start, min(start + _ANALYZED_ROWS, batch.num_rows)))


def _built_in(fields: Sequence[AnyFitted], statistics: str, raw: Tensors) -> dict[str, Tensor]:
    train, final = load_statistics(statistics, {field.name: field.statistics_type for field in fields}), {}
    with keeping_tables(tft.make_and_track_object):
        for field in fields:
            tensor = raw[field.name]
            if field.layout.sparse:
                # In some traces the input has no static width.
                tensor = tf.SparseTensor(
                    tensor.indices, tensor.values, [tensor.dense_shape[0], *field.layout.shape]
                )
            ops = [field.transform(train[field.name])]
            # A label's mean is scaled as the label is.
            if (label := field.context.label) and getattr(label.feature, "is_scaled", False):
                ops.append(label.transform(train[label.name]))
            final[field.name] = _annotated(Chain(*ops).graph(tensor))
    return final


def _with_function(
    built_in: Any, opened: Any, checked: Any, hidden: Sequence[str], raw: Any
) -> dict[str, Any]:
    """AutoGraph converts this, and through it the user's function, as it does for any preprocessing_fn."""
    tensors = built_in(raw)
    try:
        with opened() as function:
            outputs = function({name: tensors[name] for name in tensors if name not in hidden})
    except SparsefxError:
        raise
    except Exception as error:
        raise explain(error) from error
    return checked(tensors, outputs)


def _refuse_fitted_ids() -> None:
    """tf.Transform's analyzers start afresh in each run, so `extends` has no way to keep their ids."""
    if private_apis.fits_vocabulary():
        fitted, fix = "a vocabulary", "a `category` or `text` feature"
    elif private_apis.fits_ids():
        fitted, fix = "buckets", "a `bucket` feature"
    else:
        return
    raise SparsefxValueError(
        f"extends: preprocessing_fn fits {fitted}, whose ids would change from run to run.\n"
        f"  Make the column {fix} in place of that call of tf.Transform, or leave out `extends`."
    )


def _checked(
    roles: Roles, keeps_ids: bool, vocabularies: dict[str, bool], tensors: Tensors, outputs: Any
) -> dict[str, Any]:
    if keeps_ids:
        _refuse_fitted_ids()
    vocabularies.update(private_apis.traced_vocabularies())
    computed = set(roles.labels) - set(roles.hidden)
    if not isinstance(outputs, Mapping) or not outputs.keys() - computed:
        raise SparsefxValueError(
            "preprocessing_fn: returns no features.\n  Return a dict of tensors by name."
        )
    for name, tensor in outputs.items():
        try:
            check_name(name)
        except ValueError:
            problem = "has a name with /, \\ or $ in it.\n  Rename it."
        else:
            fix = "Rename it. To compute the label from its column, make that a `raw` feature."
            problem = f"has the label's name.\n  {fix}" if name in roles.hidden else _problem_with(tensor)
        if problem:
            raise SparsefxValueError(f"preprocessing_fn: its output {quote(name)} {problem}")
    passed = {name: tensors[name] for name in (*roles.labels, *roles.hidden) if name in tensors}
    for name in roles.labels:
        if name not in passed and name not in outputs:
            raise SparsefxValueError(
                f"label: {quote(name)} is no feature, no column, and no output of preprocessing_fn.\n"
                f"  {suggest(name, outputs)}"
            )
    return passed | {name: _annotated(tensor) for name, tensor in outputs.items()}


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
