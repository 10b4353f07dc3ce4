"""A Keras model and the features of its output folder as one SavedModel."""

import os
from collections.abc import Callable, Collection
from typing import Any

import keras

from sparsefx.components.config.stored import parse_stored
from sparsefx.components.features.base import Tensors
from sparsefx.components.io import files
from sparsefx.components.records.output import Output, from_output
from sparsefx.schemas.errors import SparsefxValueError

from . import served_features
from .checking import check_same, stacked
from .description import DESCRIPTION, EXTRA, FORMAT_VERSION, Description, FittedFeatures
from .exported import ExportedModel
from .keras_call import KerasCall
from .keras_targets import heads_of
from .signatures import save, signatures, traced


def export_keras(
    model: keras.Model,
    folder: str,
    sample: Any,
    features: str | os.PathLike[str],
    load_graph: Callable[[str], Any],
) -> None:
    """`load_graph` is Transform's `Graph`."""

    def save_with(output: Output) -> Callable[[Tensors], Tensors]:
        with output.on_disk("transform_graph/transform_fn/") as root:
            return _save(model, folder, output, lambda: load_graph(files.join(root, "transform_graph")))

    from_stored = from_output(features, save_with)
    if sample is not None:
        exported = ExportedModel(folder)
        with exported.rows_of(sample) as rows:
            pairs = [
                (ours, from_stored(exported.feed.tensors(batch))) for batch, ours in exported.answer(rows)
            ]
        check_same([ours for ours, _ in pairs], lambda: stacked([theirs for _, theirs in pairs]))


def _save(
    model: keras.Model, folder: str, output: Output, load_graph: Callable[[], Any]
) -> Callable[[Tensors], Tensors]:
    """Returns what it saved as `from_stored`, on the model itself."""
    manifest = output.manifest
    if manifest.config is None or manifest.layouts is None:
        raise SparsefxValueError(
            f"{output.name} holds examples, but was not fitted.\n  Name the output of a run."
        )
    call = KerasCall(model, manifest.features, output.name)
    call.try_ids({name: entry.ids or 0 for name, entry in manifest.features.items()})
    heads = heads_of(call, output)
    specs = {name: manifest.features[name].spec(name) for name in call.used}

    graph = load_graph().only(call.used)
    options = manifest.config["features"]
    needed = {part for name in graph.inputs for part in [name, *parse_stored(name, options[name]).made_of()]}
    names = [name for name in options if name in needed]
    stored = FittedFeatures(
        options={name: options[name] for name in names},
        layouts={name: manifest.layouts[name] for name in names},
    )
    files.remove(folder)
    _copy_files(output, names, extra := files.join(folder, EXTRA))
    fitted = stored.fitted(extra)
    serving = {own.name: own.serving() for own in fitted}
    inputs = served_features.describe_inputs(serving)

    def from_stored(raw: Tensors) -> Tensors:
        results = call(served_features.finished(graph(raw), specs))
        return {name: tensor for head in heads for name, tensor in head.outputs(results).items()}

    shared = traced(from_stored, {own.name: own.layout.form for own in fitted})
    predict = traced(lambda columns: shared(served_features.encoded(serving, columns)), inputs)
    named = signatures(predict, inputs, served_features.required_columns(serving))
    save(folder, named, predict=predict, from_stored=shared, graph=graph.saved, weights=call.state())
    description = Description(
        format_version=FORMAT_VERSION,
        inputs=inputs,
        targets=[head.target for head in heads],
        features=stored,
        kept=manifest.kept or {},
        read=manifest.config.get("read", {}),
    )
    files.write_json(files.join(folder, DESCRIPTION), description)
    return from_stored


def _copy_files(output: Output, features: Collection[str], folder: str) -> None:
    for path in output.manifest.checksums:
        part, _, rest = path.partition("/")
        owner = {"vocabulary": rest.removesuffix(".txt"), "assets": rest.partition("/")[0]}.get(part)
        if owner in features:
            files.write_bytes(files.join(folder, path), output.read(path))
