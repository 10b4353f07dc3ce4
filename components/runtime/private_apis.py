"""Every use of what a library does not promise to keep, each with the reason that nothing public serves.

`tests/components/runtime/test_private_apis.py` fails when one of them changes. Each imports its library
when it is called, so a change there breaks only what needs it.
"""

import base64
import bz2
import contextlib
import functools
import sys
import tempfile
import threading
import types
from collections.abc import Iterator
from typing import Any

SKLEARN_COUNTING = ("_count_vocab",)
SKLEARN_NGRAMS = ("_word_ngrams", "_char_ngrams", "_char_wb_ngrams")
"""CountVectorizer's own methods. Subclasses override them, and only their names tell us that one has."""

_tracing = threading.RLock()


class ToldOfPipelineRoot:
    """Tells a TFX component the pipeline's root, which runners name only when they stage its modules."""

    def use_root(self, root: str) -> None:
        raise NotImplementedError

    def _resolve_pip_dependencies(self, pipeline_root: str) -> None:
        self.use_root(pipeline_root)


def is_read_by_kubeflow() -> bool:
    """Whether Kubeflow's runner is reading the calling property of a TFX Pipeline. No runner names itself."""
    return sys._getframe(2).f_globals["__name__"].startswith("tfx.orchestration.kubeflow.")


def regex_internals() -> tuple[Any, Any]:
    """Python's parser and compiler of patterns. Nothing public says what a `token_pattern` is made of."""
    from re import _compiler, _parser  # type: ignore[attr-defined]

    return _parser, _compiler


@contextlib.contextmanager
def as_tensorflow_value(weight: Any) -> Iterator[None]:
    """Makes `tf.TensorSpec.from_tensor` accept a Keras weight, by giving it a base class with no public name.

    A tensor in its place would lack a variable's `name` and `path`, and a copy would not be the model's.
    """
    from tensorflow.python.types.core import Value

    original_class = type(weight)
    if not isinstance(weight, Value):
        weight.__class__ = types.new_class(original_class.__name__, (original_class, Value))
    try:
        yield
    finally:
        if type(weight) is not original_class:
            weight.__class__ = original_class


def keras_layers_in(layer: Any) -> list[Any]:
    """A layer and all inside it. `layers` is for models alone, and hides the input of a Sequential."""
    return layer._flatten_layers()


def last_layer_with_weights(tensor: Any) -> Any:
    """The last layer with weights that led to a symbolic tensor, or None. Nothing public traces it back."""
    layer, call, _ = tensor._keras_history
    inputs = layer._inbound_nodes[call].input_tensors
    if getattr(layer, "weights", None):
        return layer
    return last_layer_with_weights(inputs[0]) if len(inputs) == 1 else None


def compile_arguments(model: Any) -> dict[str, Any]:
    """The arguments of the last `compile`. `get_compile_config` loses a loss that is a plain function."""
    return dict(model._compile_config.config)


def constant_predictor() -> type:
    """What OneVsRestClassifier fits for a label that every row has, or none. The class has no public name."""
    from sklearn.multiclass import _ConstantPredictor

    return _ConstantPredictor


def tree_takes_gaps(tree: Any) -> bool:
    """Whether a scikit-learn tree takes NaN in a dense matrix. Its public tags vary between versions."""
    return tree._support_missing_values(None)


def first_scores(boosting: Any) -> Any:
    """What GradientBoosting's trees are added to. Public methods give it only with trees added."""
    import numpy as np

    return boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_), np.float32))[0]


def histogram_trees(boosting: Any) -> tuple[Any, list[tuple[Any, Any]], Any]:
    """HistGradientBoosting's first scores, each tree's nodes and bitsets, and its encoder. None is public."""
    trees = [(tree.nodes, tree.raw_left_cat_bitsets) for trees in boosting._predictors for tree in trees]
    encoder = None if boosting.is_categorical_ is None else boosting._preprocessor["encoder"]
    return boosting._baseline_prediction.reshape(-1), trees, encoder


def neighbours_rows(model: Any) -> tuple[Any, Any]:
    """The training rows of a model of nearest neighbours, and their targets or class ids."""
    return model._fit_X, model._y


def svm_gamma(model: Any) -> float:
    """An SVM's gamma as a number, also where it was given as `scale` or `auto`."""
    return float(model._gamma)


def svm_calibration(model: Any) -> tuple[Any, Any]:
    """The slopes and offsets of an SVC's probabilities, whose public names are deprecated."""
    return model._probA, model._probB


def power_scaler(transformer: Any) -> Any:
    """The StandardScaler inside a PowerTransformer."""
    return transformer._scaler


def fitted_on_vector(model: Any) -> bool:
    """Whether a TransformedTargetRegressor was fitted on a 1-D target. Only its predictions show that."""
    return model._training_dim == 1


@functools.cache
def trace_one_at_a_time() -> None:
    """Locks tf.Transform's tracing, which uses module globals: a worker may run several stages on threads."""
    from tensorflow_transform import impl_helper

    trace = impl_helper.trace_and_write_v2_saved_model

    @functools.wraps(trace)
    def locked(*args: Any, **kwargs: Any) -> Any:
        with _tracing:
            return trace(*args, **kwargs)

    impl_helper.trace_and_write_v2_saved_model = locked


def calls_analyzers(preprocessing_fn: Any, inputs: Any) -> bool:
    """Whether a function calls analyzers, which tf.Transform tells only by building a Beam pipeline.

    `inputs` are the specs of a batch.
    """
    from tensorflow_transform import analyzer_nodes, impl_helper

    with _tracing, tempfile.TemporaryDirectory() as folder:
        graph, _, _ = impl_helper.trace_preprocessing_function(preprocessing_fn, inputs, False, folder)
    return bool(graph.get_collection(analyzer_nodes.TENSOR_REPLACEMENTS))


def analyze_in_place(preprocessing_fn: Any, inputs: Any, folder: str) -> None:
    """Writes what AnalyzeDataset would for a function without analyzers, but does not start Beam."""
    from tensorflow_transform import impl_helper

    with _tracing:
        impl_helper.analyze_in_place(preprocessing_fn, False, None, inputs, folder)


def save_transform_fn(preprocessing_fn: Any, inputs: Any, folder: str) -> None:
    """As `analyze_in_place`, without the second trace from which tf.Transform infers a schema."""
    from tensorflow_transform import impl_helper

    with _tracing:
        impl_helper._trace_and_write_transform_fn(folder, preprocessing_fn, inputs, None, None, None, None)


def opaque_calls() -> Any:
    """A context for tracing calls whose shapes TensorFlow then infers only once.

    It would go through all that they call again for each function around them, and saving adds several.
    """
    import tensorflow as tf

    if tf.executing_eagerly():
        return contextlib.nullcontext()
    attributes = {"_disable_call_shape_inference": tf.compat.v1.AttrValue(b=True)}
    return tf.compat.v1.get_default_graph()._attr_scope(attributes)


def _vocabulary_writers() -> Iterator[Any]:
    """The steps of tf.Transform's plan that write a vocabulary, for the graph that is being traced."""
    import tensorflow as tf
    from tensorflow_transform import analyzer_nodes

    sinks = tf.compat.v1.get_default_graph().get_collection(analyzer_nodes.TENSOR_REPLACEMENTS)
    waiting = [sink.future for sink in sinks]
    while waiting:
        operation = waiting.pop().parent_operation
        if isinstance(operation.operation_def, analyzer_nodes.VocabularyOrderAndWrite):
            yield operation
        else:
            waiting += operation.inputs


def traced_vocabularies() -> dict[str, bool]:
    """By file name, whether each vocabulary in the graph that is being traced is stored with frequencies.

    tf.Transform keeps that nowhere, and a term can look like a count and a term.
    """
    steps = (writer.operation_def for writer in _vocabulary_writers())
    return {step.vocab_filename: step.store_frequency for step in steps}


def fits_vocabulary() -> bool:
    """Whether the graph being traced fits a vocabulary. Statistics by key look like one, and don't count."""
    from tensorflow_transform import analyzer_nodes

    sources = (writer.inputs[0].parent_operation.operation_def for writer in _vocabulary_writers())
    return any(not isinstance(step, analyzer_nodes.CacheableCombinePerKeyFormatLarge) for step in sources)


def fits_ids() -> bool:
    """Whether an analyzer's result reaches a tensor that tf.Transform has marked as ids, such as buckets."""
    import tensorflow as tf
    from tensorflow_transform import analyzer_nodes, schema_inference

    graph = tf.compat.v1.get_default_graph()
    fitted = {sink.tensor.op for sink in graph.get_collection(analyzer_nodes.TENSOR_REPLACEMENTS)}
    # A graph lists an operation after its inputs.
    for op in graph.get_operations():
        if any(tensor.op in fitted for tensor in op.inputs):
            fitted.add(op)
    return any(
        ids.op in fitted for ids in graph.get_collection(schema_inference._TF_METADATA_TENSOR_COLLECTION)
    )


def pickled_by_beam(value: Any) -> bytes:
    """A plain pickle of whatever Beam can send to a worker, such as a lambda. Its pickler is internal."""
    from apache_beam.internal import cloudpickle_pickler

    return bz2.decompress(base64.b64decode(cloudpickle_pickler.dumps(value)))


def frames_before_autograph(error: BaseException) -> list[tuple[str, int]]:
    """The files and lines, outermost first, that an error passed in code that AutoGraph has rewritten.

    Its traceback names only the rewritten copies.
    """
    metadata = getattr(error, "ag_error_metadata", None)
    return [(frame.filename, frame.lineno) for frame in metadata.translated_stack[::-1]] if metadata else []
