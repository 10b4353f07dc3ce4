"""Exported scikit-learn pipelines against skl2onnx and ONNX Runtime, on Banking77: wrong rows, and latency.

The two are no dependencies of sparsefx. Without them, the peer is scikit-learn alone.
"""

import functools
import importlib.util
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sparsefx.pipeline import export_model

from .timing import repeats, row, seconds_of
from .workload import DATA

VECTORIZERS = {
    "defaults": {},
    "1–2-grams, `min_df=2`, `sublinear_tf`": {"ngram_range": (1, 2), "min_df": 2, "sublinear_tf": True},
    "1–2-grams, `min_df=2`, English stop words": {
        "ngram_range": (1, 2),
        "min_df": 2,
        "stop_words": "english",
    },
    "`char_wb` 2–4-grams": {"analyzer": "char_wb", "ngram_range": (2, 4)},
    "`strip_accents`": {"strip_accents": "unicode"},
}
TOLERANCE = 1e-4
Call = Callable[[np.ndarray], Any]


def ours(estimator: Any) -> Call:
    with tempfile.TemporaryDirectory() as folder:
        export_model(estimator, folder)
        model = tf.saved_model.load(folder)
    return lambda texts: model.signatures["serving_default"](text=tf.constant(texts))


def onnx(estimator: Any) -> Call | None:
    """None where skl2onnx cannot convert it."""
    import onnxruntime
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType

    # Its default locale is one that a machine need not have.
    options = {TfidfVectorizer: {"locale": "C.UTF-8"}, LogisticRegression: {"zipmap": False}}
    try:
        converted = to_onnx(estimator, initial_types=[("text", StringTensorType([None, 1]))], options=options)
    except NotImplementedError:
        return None
    session = onnxruntime.InferenceSession(converted.SerializeToString(), providers=["CPUExecutionProvider"])
    return lambda texts: session.run(None, {"text": texts[:, None]})[-1]


def rows_off(features_of: Call, vectorizer: TfidfVectorizer, texts: np.ndarray) -> int:
    parts = np.array_split(texts, -(-len(texts) // 256))
    errors = (np.abs(features_of(part) - vectorizer.transform(part).toarray()).max(axis=1) for part in parts)
    return sum(int((error > TOLERANCE).sum()) for error in errors)


def unpadded(model: Call, width: int, texts: np.ndarray) -> np.ndarray:
    outputs, features = model(texts), np.zeros((len(texts), width + 1))
    np.put_along_axis(features, outputs["features/indices"].numpy(), outputs["features/values"].numpy(), 1)
    return features[:, :width]  # Padding has the index -1.


def latencies(calls: dict[str, Call], texts: np.ndarray, size: int, quick: bool) -> dict[str, float]:
    batches = [texts[start : start + size] for start in range(0, len(texts) - size + 1, size)][:300]

    def answer(call: Call) -> None:
        for batch in batches:
            call(batch)

    for call in calls.values():
        call(batches[0])
    times = seconds_of(repeats(quick), *(functools.partial(answer, call) for call in calls.values()))
    return {name: time / len(batches) for name, time in zip(calls, times, strict=True)}


def measure(quick: bool) -> Iterator[dict]:
    train, test = (pd.read_csv(DATA / "banking77" / f"{split}.csv") for split in ("train", "test"))
    train, texts = train[:: 10 if quick else 1], test["text"].to_numpy()[:: 10 if quick else 1]
    if not (has_onnx := all(map(importlib.util.find_spec, ["skl2onnx", "onnxruntime"]))):
        print("To compare with ONNX, install skl2onnx and onnxruntime.", file=sys.stderr)
    for name, options in VECTORIZERS.items():
        pipeline = make_pipeline(TfidfVectorizer(**options), LogisticRegression())
        vectorizer = pipeline.fit(train["text"], train["category"])[0]
        served = functools.partial(unpadded, ours(vectorizer), len(vectorizer.vocabulary_))
        what, off = (
            f"TF-IDF, {name}: of {len(texts):,} rows, off by over {TOLERANCE}",
            rows_off(served, vectorizer, texts),
        )
        calls = {"ours": ours(pipeline), "scikit-learn": pipeline.predict_proba}
        if has_onnx and (converted := onnx(vectorizer)):
            calls["skl2onnx"] = onnx(pipeline)
            yield row(what, "skl2onnx", off, rows_off(converted, vectorizer, texts), None, "rows")
        elif has_onnx:
            yield row(what, "skl2onnx, which cannot convert it", off, len(texts), None, "rows")
        else:
            yield row(what, "scikit-learn", off, 0, None, "rows")
        for size in (1, 256):
            times = latencies(calls, texts, size, quick)
            for peer in list(calls)[1:]:
                yield row(
                    f"TF-IDF, {name}, and LogisticRegression: a batch of {size}",
                    peer,
                    times["ours"],
                    times[peer],
                    1 if (size, peer) == (1, "scikit-learn") else None,
                )
