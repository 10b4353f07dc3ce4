"""A Keras model and the features of its output folder as one SavedModel."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras

from sparsefx.components.config.stored import parse_stored, portable
from sparsefx.components.datasets.encoder import fits_of
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.encoding import serving_of, takes_fractions
from sparsefx.components.features.statistics import REFERENCE, load_reference, save_statistics
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensors
from sparsefx.components.records.locating import Stored
from sparsefx.components.records.manifest import fit_of
from sparsefx.components.records.output import Output, from_output
from sparsefx.components.sources.options import read_of_fit
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import RAW_FIT

from . import served_features
from .checking import check_same, check_sample, stacked
from .description import DESCRIPTION, EXTRA, FORMAT_VERSION, Description, FittedFeatures
from .exported import ExportedModel
from .keras_call import KerasCall, ModelOutput
from .keras_targets import check_fitted, full_floats, heads_of
from .saved_graph import detach
from .signatures import save, signatures, traced


def export_keras(
    model: keras.Model,
    folder: str,
    sample: Any,
    features: Stored,
    as_features: bool,
    load_graph: Callable[[str], Any],
) -> None:
    """`load_graph` is Transform's `Graph`."""

    def save_with(output: Output) -> Callable[[Tensors], Tensors]:
        _check_fit(model, output)
        call = KerasCall(model, output.manifest.features, output.name)
        call.try_ids({name: entry.ids or 0 for name, entry in output.manifest.features.items()})
        with output.on_disk("transform_graph/transform_fn/") as root:
            return _save(call, folder, output, load_graph(files.join(root, "transform_graph")), as_features)

    from_stored = from_output(features, save_with)
    detach(folder)
    if sample is not None:
        exported = ExportedModel(folder, folder)
        batches, answers = check_sample(exported, sample)
        check_same(answers, stacked([from_stored(exported.feed.tensors(batch)) for batch in batches]))


def _check_fit(model: keras.Model, output: Output) -> None:
    check_fitted(output)
    manifest = output.manifest
    if not (others := fits_of(model) - {fit_of(manifest)}):
        return
    if RAW_FIT in others:
        raise SparsefxValueError(
            "The model was made from the specs of raw examples, and would be served transformed ones.\n"
            "  Make it from the specs of `transformed_examples`, and train it on those."
        )
    fix = (
        "This fit extends that one, so `extend_model` carries the model over. Train the result further."
        if others <= (manifest.extended_fits or {}).keys()
        else "Name the folder that it was trained on, or train it anew. To carry a model over with "
        "`extend_model`, fit with `extends`."
    )
    raise SparsefxValueError(
        f"The model was made for another fit than {output.name} has, so its inputs would mean something "
        f"else.\n  {fix}"
    )


def _save(
    call: KerasCall, folder: str, output: Output, whole_graph: Any, as_features: bool
) -> Callable[[Tensors], Tensors]:
    """Returns what it saved as `from_stored`, on the model itself."""
    manifest = output.manifest
    if as_features and not isinstance(call.outputs, ModelOutput):
        raise SparsefxValueError("`as_features` is for a model with one output.\n  Export one of them.")
    heads = [] if as_features else heads_of(call, output, whole_graph)
    specs = {name: manifest.features[name].spec(name) for name in call.used}
    reads = [raw for name in call.used for raw in whole_graph.reads[name]]
    stored = _fitted_features(output, reads)
    files.remove(folder)
    fitted = stored.fitted(extra := files.join(folder, EXTRA))
    _copy_files(output, fitted, extra)
    widened = [feature.name for feature in fitted if takes_fractions(feature)]
    graph = whole_graph.only(call.used, widened)
    serving = {feature.name: serving_of(feature) for feature in fitted}
    inputs = served_features.describe_inputs(serving)

    def from_stored(raw: Tensors) -> Tensors:
        results = call(served_features.finished(graph(raw), specs))
        if as_features:
            return {"features": full_floats(results)}
        return {name: tensor for head in heads for name, tensor in head.outputs(results).items()}

    forms = {feature.name: feature.layout.form for feature in fitted}
    shared = traced(
        from_stored, forms | {name: dataclasses.replace(forms[name], dtype="float64") for name in widened}
    )
    predict = traced(
        lambda columns: shared(
            served_features.as_float64(served_features.encoded(serving, columns), widened)
        ),
        inputs,
    )
    targets = [head.target for head in heads]
    named = signatures(predict, inputs, served_features.required_columns(serving), targets)
    save(folder, named, predict=predict, from_stored=shared, graph=graph.saved, weights=call.state())
    description = Description(
        format_version=FORMAT_VERSION,
        inputs=inputs,
        targets=targets,
        features=stored,
        kept=manifest.kept or {},
        read=read_of_fit(manifest),
    )
    files.write_json(files.join(folder, DESCRIPTION), description)
    return from_stored


def _fitted_features(output: Output, used: Sequence[str]) -> FittedFeatures:
    """Those that the graph reads and their parts, with no path and no row of the trainer's."""
    manifest = output.manifest
    features = parse_stored((manifest.config or {})["features"])
    needed = {part for name in used for part in [name, *features[name].inputs().features]}
    names = [name for name in features if name in needed]
    layouts, train = manifest.layouts or {}, manifest.train
    return FittedFeatures(
        options={name: portable(features[name]) for name in names},
        layouts={
            name: {k: value for k, value in layouts[name].items() if k != "first_row"} for name in names
        },
        train=dataclasses.replace(train, profile={name: train.profile[name] for name in names}),
    )


def _copy_files(output: Output, features: Sequence[AnyFitted], folder: str) -> None:
    types = {feature.name: feature.statistics_type for feature in features}
    for path in output.manifest.checksums:
        part, _, rest = path.partition("/")
        owner = {"vocabulary": rest.removesuffix(".txt"), "assets": rest.partition("/")[0]}.get(part)
        if owner in types:
            files.write_bytes(files.join(folder, path), output.read(path))
    with output.on_disk(REFERENCE) as root:
        save_statistics(files.join(folder, REFERENCE), load_reference(root, types))
