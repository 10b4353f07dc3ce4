"""Exported trees against their own libraries and ONNX Runtime: latency, and the memory of a large export.

The converters to ONNX are no dependencies of sparsefx. Without them, that peer is left out.
"""

import importlib.util
import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import tensorflow as tf
import xgboost
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from sparsefx.pipeline import export_model

from .export import Call, latencies, ours
from .timing import bound, row, run
from .workload import DATA

COLUMNS = 20
TARGETS = {1: 3, 256: 0.5}
"""For a forest, by the rows of a batch."""


def measure(quick: bool) -> Iterator[dict]:
    rows, y = make_classification(
        4000 if quick else 63_000, COLUMNS, n_informative=12, flip_y=0.2, random_state=0
    )
    rows, new, y = rows[:-3000].astype(np.float32), rows[-3000:].astype(np.float32), y[:-3000]
    if not (has_onnx := all(map(importlib.util.find_spec, ["skl2onnx", "onnxmltools", "onnxruntime"]))):
        print("To compare with ONNX, install skl2onnx, onnxmltools and onnxruntime.", file=sys.stderr)
    forests = [RandomForestClassifier(max_depth=depth, n_jobs=-1, random_state=0) for depth in (8, 16, None)]
    boosted = [HistGradientBoostingClassifier(early_stopping=False), xgboost.XGBClassifier()]
    for model in (*forests, *boosted, lightgbm.LGBMClassifier(verbose=-1)):
        what, is_forest = type(model.fit(rows, y)).__name__, model in forests
        if is_forest:
            # It predicts such batches quickest on one thread, which is its default.
            trees = model.set_params(n_jobs=None).estimators_
            nodes = sum(tree.tree_.node_count for tree in trees)
            what += f" of depth {max(tree.get_depth() for tree in trees)}, {nodes:,} nodes"
        calls = {"ours": _ours(model), "its `predict_proba`": model.predict_proba}
        calls |= {"ONNX Runtime": converted} if has_onnx and (converted := _onnx(model)) else {}
        np.testing.assert_allclose(calls["ours"](new), model.predict_proba(new), 0, 1e-5)
        for size, target in TARGETS.items():
            times = latencies(calls, new, size, quick)
            for at, peer in enumerate(list(calls)[1:]):
                wanted = target if is_forest and not at else None
                yield row(f"{what}: a batch of {size}", peer, times["ours"], times[peer], wanted)
    yield from _on_text(quick)
    yield bound(
        f"peak memory: the export of a forest of {nodes:,} nodes", _export_peak(forests[-1]), 2000, "MB"
    )


def _on_text(quick: bool) -> Iterator[dict]:
    """Trees on words are long chains. Each side starts from the texts."""
    train, test = (pd.read_csv(DATA / "banking77" / f"{split}.csv") for split in ("train", "test"))
    train, forest = train[:: 10 if quick else 1], RandomForestClassifier(n_jobs=-1, random_state=0)
    pipeline = make_pipeline(TfidfVectorizer(), forest).fit(train["text"], train["category"])
    depth = max(tree.get_depth() for tree in forest.set_params(n_jobs=None).estimators_)
    for size, target in TARGETS.items():
        times = latencies(
            {"ours": ours(pipeline), "": pipeline.predict_proba}, test["text"].to_numpy(), size, quick
        )
        what = f"TF-IDF and a forest of depth {depth}, on Banking77: a batch of {size}"
        yield row(what, "its `predict_proba`", *times.values(), target)


def _ours(model: Any) -> Call:
    with tempfile.TemporaryDirectory() as folder:
        export_model(model, folder)
        saved = tf.saved_model.load(folder)
    return lambda rows: saved.signatures["serving_default"](matrix=tf.constant(rows, tf.float64))[
        "scores"
    ].numpy()


def _onnx(model: Any) -> Call | None:
    """None where its converter fails."""
    import onnxmltools
    import onnxruntime
    import skl2onnx

    onnxruntime.set_default_logger_severity(3)
    library = type(model).__module__.partition(".")[0]
    types = [("rows", onnxmltools.convert.common.data_types.FloatTensorType([None, COLUMNS]))]
    try:
        if library == "sklearn":
            converted = skl2onnx.to_onnx(model, np.zeros((1, COLUMNS), np.float32), options={"zipmap": False})
        else:
            options = {"zipmap": False} if library == "lightgbm" else {}
            converted = getattr(onnxmltools, f"convert_{library}")(model, initial_types=types, **options)
    except (TypeError, ValueError) as error:
        print(f"{type(model).__name__} has no ONNX form: {str(error)[:200]}", file=sys.stderr)
        return None
    session = onnxruntime.InferenceSession(converted.SerializeToString(), providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda rows: session.run(None, {name: rows})[-1]


def _export_peak(model: Any) -> float:
    """Of a whole process, with its imports and the forest itself."""
    code = "import pickle, sys; from sparsefx.pipeline import export_model; "
    code += "export_model(pickle.load(open(sys.argv[1], 'rb')), sys.argv[1] + '.model')"
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "forest")).write_bytes(pickle.dumps(model))
        return run([sys.executable, "-c", code, str(path)], memory=True).megabytes
