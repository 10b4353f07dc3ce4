"""Transform: analyzes `train` with tf.Transform, applies the graph to every split, and exports serving/."""

import concurrent.futures
import dataclasses
from collections.abc import Mapping
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.config.model import Config
from sparsefx.components.features import Fitted
from sparsefx.components.io import files
from sparsefx.components.io.checksums import describe_file
from sparsefx.components.records.shards import CONTENTS
from sparsefx.components.records.specs import write_schema
from sparsefx.components.runtime import progress, user_code
from sparsefx.components.runtime.isolation import loadable
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.catalog import SCHEMA, Folders, Settings
from sparsefx.components.steps.example_gen.contents import FITTED, open_examples, spec_key, storable_options
from sparsefx.components.steps.spec_gen import derive_specs
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.list_names import feature_of_values
from sparsefx.schemas.spec import ExtendedTensorSpec
from sparsefx.schemas.tfmd import to_schema

from . import serving
from .analysis import analyze
from .graph import Application, Graph


def run(settings: Settings, inputs: Folders, outputs: Folders, runner: Runner) -> Mapping[str, Any]:
    """Returns the checksums of the local modules that the user's function came to import."""
    with loadable(outputs["transform_graph"]) as graph_folder, loadable(runner.scratch) as scratch:
        runner = dataclasses.replace(runner, scratch=scratch)
        return _run(settings, inputs, graph_folder, outputs["transformed_examples"], runner)


def _run(
    settings: Settings, inputs: Folders, graph_folder: str, folder: str, runner: Runner
) -> Mapping[str, Any]:
    config = Config.parse(settings)
    source, raw = open_examples(inputs["examples"], settings, runner)
    fields = _fitted_fields(config, source, raw)
    schema = to_schema(derive_specs(raw["layouts"], config.labels))
    train = raw["splits"]["train"]["shards"]

    progress.listener().phase_started("analyzing", None)
    with user_code.loaded(config.preprocessing_fn) as (function, imported):
        analyze(fields, config.labels, function, (source, train), schema, graph_folder, runner)
    application = Application(Graph(graph_folder), fields, source)
    found = application.output_specs(train[0])
    order = [*(name for name in config.features if name in found), *sorted(found), *config.labels]
    specs = {name: found[name] for name in sorted(found, key=lambda n: (n in config.labels, order.index(n)))}
    keyed = {spec_key(name, config.labels): spec for name, spec in specs.items()}
    _write_metadata(graph_folder, schema, keyed)

    features = [field for field in fields if field.name not in config.labels]
    columns = serving.serving_inputs(features)
    with concurrent.futures.ThreadPoolExecutor(1) as beside:
        served = {name: spec for name, spec in specs.items() if name not in config.labels}
        export = columns and beside.submit(
            serving.export, application.graph, features, columns, served, files.join(graph_folder, "serving")
        )
        splits = application.run(raw["splits"], specs, folder, runner)
        if export:
            export.result()

    write_schema(files.join(folder, SCHEMA), keyed)
    # A stock Trainer is given the TransformGraph and no artifact of ours, so this holds all that it needs.
    files.link_tree(files.join(source, FITTED, "vocabulary"), files.join(graph_folder, "vocabulary"))
    files.link_tree(files.join(source, "columns"), files.join(folder, "columns"))
    contents = {
        "splits": splits,
        "forms": {name: form_of(spec) for name, spec in specs.items()},
        "label_columns": {name: config.fields[name].columns() for name in config.labels},
        "serving": columns and {"inputs": columns},
    }
    files.write_json(files.join(folder, CONTENTS), contents)
    return {path: describe_file(path) for path in imported}


def form_of(spec: ExtendedTensorSpec) -> dict[str, Any]:
    return {"shape": spec.shape.as_list(), "dtype": spec.dtype.name, "sparse": spec.is_sparse}


def _fitted_fields(config: Config, source: str, raw: Mapping[str, Any]) -> list[Fitted]:
    options = {name: storable_options(feature.raw_options()) for name, feature in config.fields.items()}
    for name in [*options, *raw["options"]]:
        if options.get(name) != raw["options"].get(name) or (name in config.labels) != (
            name in raw["labels"]
        ):
            raise SparsefxValueError(
                f"feature {quote(name)}: the examples in {source} were made with other options.\n"
                "  Give every component the same config."
            )
    folder = files.join(source, FITTED)
    fields = [Fitted(name, feature, folder, raw["layouts"][name]) for name, feature in config.fields.items()]
    for field in fields:
        field.feature.review(list(raw["profile"][field.name].values()), field)
    return fields


def _write_metadata(folder: str, raw: schema_pb2.Schema, specs: Mapping[str, ExtendedTensorSpec]) -> None:
    """Both schemas of a TransformGraph. Ours has every sparse width; tf.Transform's has the id ranges."""
    files.write_bytes(files.join(folder, "metadata", SCHEMA), text_format.MessageToString(raw).encode())
    path = files.join(folder, "transformed_metadata", SCHEMA)
    inferred = text_format.Parse(files.read_bytes(path), schema_pb2.Schema())
    domains = {f.name: f.int_domain for f in inferred.feature if f.int_domain.is_categorical}
    schema = to_schema(specs)
    for feature in schema.feature:
        if (name := feature_of_values(feature.name)) in domains:
            feature.int_domain.CopyFrom(domains[name])
    files.write_bytes(path, text_format.MessageToString(schema).encode())
