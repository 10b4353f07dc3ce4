"""The demo: from which subpackage of scipy or scikit-learn is a docstring? It needs no download."""

import ast
import collections
import importlib.util
import pathlib
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from sparsefx.components.features.stored import stored_features
from sparsefx.components.records.output import read_manifest
from sparsefx.components.tfx.installation import has_tfx
from sparsefx.pipeline.running import run
from sparsefx.pipeline.summary import summarize

LEAST_ROWS = 40
"""A subpackage with fewer docstrings is left out."""

FEATURES = {
    "words": {"kind": "text", "column": "text", "min_df": 2, "weighting": "tfidf", "sublinear_tf": True},
    "sizes": {"kind": "dense", "column": ["arguments", "lines"], "scale": "log1p"},
    "construct": {"kind": "category"},
}


def docstrings() -> pa.Table:
    """The first paragraph of each distinct docstring, with a few facts about what it documents."""
    rows = {row["text"]: row for package in ("scipy", "sklearn") for row in _rows_of(package)}
    sizes = collections.Counter(row["subpackage"] for row in rows.values())
    return pa.Table.from_pylist([row for row in rows.values() if sizes[row["subpackage"]] >= LEAST_ROWS])


def _rows_of(package: str) -> Iterator[dict[str, Any]]:
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    root = pathlib.Path(spec.origin).parent
    for path in sorted(root.glob("[a-z]*/**/*.py")):
        parts = path.relative_to(root).parts
        if {"tests", "externals"} & set(parts):
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and (text := ast.get_docstring(node)):
                is_function = isinstance(node, ast.FunctionDef)
                yield {
                    "text": " ".join(text.split("\n\n")[0].split()),
                    "arguments": len(node.args.args) if isinstance(node, ast.FunctionDef) else 0,
                    "lines": (node.end_lineno or node.lineno) - node.lineno + 1,
                    "construct": "function" if is_function else "class",
                    "subpackage": f"{package}.{parts[0]}",
                }


def run_demo(out: str, orchestrator: str | None) -> None:
    orchestrator = orchestrator or ("tfx" if has_tfx() else "direct")
    table = docstrings()
    print(f"Running the {orchestrator} orchestrator on {len(table):,} docstrings.", flush=True)
    config = {
        "input": {"table": table},
        "split": {"train": 0.8, "eval": 0.2},
        "features": FEATURES,
        "label": "subpackage",
    }
    run(config, out, orchestrator=orchestrator)
    print(summarize(out), flush=True)

    from sparsefx.components import load_dataset, load_vocabulary
    from sparsefx.schemas import load_specs

    specs = load_specs(out)
    print("\nSpecs of one row:", *(f"  {key}: {spec}" for key, spec in specs.items()), sep="\n")
    features, labels = next(iter(load_dataset(out, batch_size=3, shuffle=True, seed=0)))
    print(
        "\nA batch of three:", *(f"  {name}: {_shown(value)}" for name, value in features.items()), sep="\n"
    )
    print(
        f"  label: {_shown(labels)}\n\nTraining a Keras model on the sparse and dense features…", flush=True
    )

    model = _model(specs.features, len(load_vocabulary(out, "subpackage")))
    model.fit(load_dataset(out, batch_size=64, shuffle=True, seed=0), epochs=8, shuffle=False, verbose=0)
    _, accuracy = model.evaluate(load_dataset(out, "eval", batch_size=512), verbose=0)
    label = stored_features(read_manifest(out))["subpackage"]
    majority = label.profiles["eval"].items()[0][1] / label.rows["eval"]
    print(f"Held-out accuracy: {accuracy:.3f} (majority class: {majority:.3f})")


def _shown(tensor: Any) -> str:
    if hasattr(tensor, "indices"):
        return f"SparseTensor {tensor.dense_shape.numpy().tolist()} with {len(tensor.values)} non-zeros"
    return " ".join(str(tensor.numpy().round(2)).split())


def _model(specs: Any, classes: int) -> Any:
    import keras

    from sparsefx.components import keras_inputs

    keras.utils.set_random_seed(0)
    inputs = keras_inputs(specs)
    parts = [
        keras.layers.Dense(classes)(inputs["words"]),
        keras.layers.Dense(classes, kernel_initializer="zeros")(inputs["sizes"]),
        keras.layers.Embedding(3, classes)(inputs["construct"]),
    ]
    model = keras.Model(inputs, keras.layers.Add()(parts))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.03), loss, metrics=["accuracy"], jit_compile=False)
    return model
