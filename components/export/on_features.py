"""The features of an output folder, and a model that was trained on them, as one SavedModel."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from sparsefx.components.config.stored import parse_stored, portable
from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.encoding import takes_fractions
from sparsefx.components.features.joins import TABLES, Joins
from sparsefx.components.features.statistics import REFERENCE, load_reference, save_statistics
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensors
from sparsefx.components.records.locating import Stored
from sparsefx.components.records.output import Output, from_output
from sparsefx.components.sources.options import read_of_fit
from sparsefx.schemas.errors import SparsefxValueError, quote

from . import served_features
from .checking import check_same, check_sample
from .description import DESCRIPTION, EXTRA, FORMAT_VERSION, Description, FittedFeatures, Target
from .exported import ExportedModel
from .joined import served_by_keys
from .label_units import label_columns
from .saved_graph import detach
from .signatures import save, signatures, traced


@dataclasses.dataclass(frozen=True)
class Model:
    """The part of an exported model that follows the features: a Keras model, or an estimator."""

    used: Sequence[str]
    """The names of the features that it reads."""
    targets: list[Target]
    answer: Callable[[Tensors], Tensors]
    """Computes its outputs from those features, in a graph."""
    original: Callable[[Tensors], Mapping[str, Any]]
    """Computes the same outputs with the user's own model, to check the export against."""
    weights: Callable[[], Any] | None = None
    """Gives the objects that own its variables. Without it, `answer` makes its own."""
    row_bytes: int = 0


def export_on_features(
    model_of: Callable[[Output, Any], Model],
    folder: str,
    features: Stored,
    sample: Any,
    load_graph: Callable[[str], Any],
) -> None:
    """Saves the model that `model_of` makes of the output folder and its graph, which `load_graph` opens."""

    def save_with(output: Output) -> Callable[[Tensors], Mapping[str, Any]]:
        check_fitted(output)
        with output.on_disk("transform_graph/transform_fn/") as root:
            graph = load_graph(files.join(root, "transform_graph"))
            return _save(model_of(output, graph), folder, output, graph)

    original = from_output(features, save_with)
    detach(folder)
    if sample is not None:
        exported = ExportedModel(folder, folder)
        batches, answers = check_sample(exported, sample)
        check_same(answers, [original(exported.feed.tensors(batch)) for batch in batches])


def check_fitted(folder: Output) -> None:
    """Refuses a folder that does not say what a model's inputs and outputs mean."""
    manifest, fix = folder.manifest, "Name the output of a run."
    folder.require("transform graph", "transform_graph", "transformed_examples")
    if manifest.config is None or manifest.layouts is None:
        raise SparsefxValueError(f"{folder.name} holds examples, but was not fitted.\n  {fix}")
    for name in manifest.label_names:
        if manifest.applied and name not in manifest.labels:
            raise SparsefxValueError(
                f"{folder.name} is from `apply`, and lacks the label {quote(name)}.\n  {fix}"
            )


def _save(
    model: Model, folder: str, output: Output, whole_graph: Any
) -> Callable[[Tensors], Mapping[str, Any]]:
    """Returns the twin of the saved `from_stored` that calls the user's own model, for the check."""
    manifest = output.manifest
    specs = {name: manifest.features[name].spec(name) for name in model.used}
    stored = _fitted_features(output, [raw for name in model.used for raw in whole_graph.reads[name]])
    files.remove(folder)
    fitted = stored.fitted(extra := files.join(folder, EXTRA))
    _copy_files(output, fitted, extra)
    widened = [feature.name for feature in fitted if takes_fractions(feature)]
    graph = whole_graph.only(model.used, widened)
    with output.on_disk(TABLES) as root:
        columns = [column for feature in fitted for column in feature.context.inputs.columns]
        joins = Joins(manifest.joins, root).copy_of(columns, extra)
    stored, serving = dataclasses.replace(stored, joins=joins.entries), served_by_keys(fitted, joins)
    inputs = served_features.describe_inputs(serving)

    def final(raw: Tensors) -> Tensors:
        return served_features.finished(graph(raw), specs)

    forms = {feature.name: feature.layout.form for feature in fitted}
    forms |= {name: dataclasses.replace(forms[name], dtype="float64") for name in widened}
    shared = traced(lambda raw: model.answer(final(raw)), forms, exact=not model.weights)
    predict = traced(
        lambda columns: shared(
            served_features.as_float64(served_features.encoded(serving, columns), widened)
        ),
        inputs,
    )
    named = signatures(predict, inputs, served_features.required_columns(serving), model.targets)
    weights = model.weights and model.weights()
    save(folder, named, predict=predict, from_stored=shared, graph=graph.saved, weights=weights)
    description = Description(
        format_version=FORMAT_VERSION,
        inputs=inputs,
        targets=[
            dataclasses.replace(target, columns=label_columns(target.label, output))
            for target in model.targets
        ],
        features=stored,
        kept={
            name: type_name
            for name, type_name in (manifest.kept or {}).items()
            if name not in Joins(manifest.joins).columns
        },
        weight=manifest.weight,
        read=read_of_fit(manifest),
        row_bytes=model.row_bytes,
    )
    files.write_json(files.join(folder, DESCRIPTION), description)
    return lambda raw: model.original(final(raw))


def _fitted_features(output: Output, used: Sequence[str]) -> FittedFeatures:
    """The `used` features and those that they are made of, without any path or row of the training data."""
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
