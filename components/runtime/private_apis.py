"""Every use of what a library does not promise to keep, each with the reason that nothing public serves.

`tests/components/runtime/test_private_apis.py` fails when one of them changes. Each imports its library
when it is called, so a change there breaks only what needs it.
"""

import functools
import threading
from typing import Any

SKLEARN_COUNTING = ("_count_vocab",)
SKLEARN_NGRAMS = ("_word_ngrams", "_char_ngrams", "_char_wb_ngrams")
"""CountVectorizer's own methods. Subclasses override them, and only their names tell us that one has."""

_tracing = threading.RLock()


def regex_internals() -> tuple[Any, Any]:
    """Python's parser and compiler of patterns. Nothing public says what a `token_pattern` is made of."""
    from re import _compiler, _parser  # type: ignore[attr-defined]

    return _parser, _compiler


@functools.cache
def trace_one_at_a_time() -> None:
    """tf.Transform traces through module globals, and a cluster's worker runs several stages on threads."""
    from tensorflow_transform import impl_helper

    trace = impl_helper.trace_and_write_v2_saved_model

    @functools.wraps(trace)
    def locked(*args: Any, **kwargs: Any) -> Any:
        with _tracing:
            return trace(*args, **kwargs)

    impl_helper.trace_and_write_v2_saved_model = locked


def count_analyzers() -> int:
    """The outputs of analyzers in the graph that tf.Transform is tracing. It has no public list of them."""
    import tensorflow as tf
    from tensorflow_transform import analyzer_nodes

    return len(tf.compat.v1.get_default_graph().get_collection(analyzer_nodes.TENSOR_REPLACEMENTS))


def frames_before_autograph(error: BaseException) -> list[tuple[str, int]]:
    """The files and lines, outermost first, that an error passed in code that AutoGraph has rewritten.

    Its traceback names only the rewritten copies.
    """
    metadata = getattr(error, "ag_error_metadata", None)
    return [(frame.filename, frame.lineno) for frame in metadata.translated_stack[::-1]] if metadata else []
