"""Stored specs: schema files, and those of an output folder."""

from collections.abc import Iterator, Mapping
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from sparsefx.components.io import files
from sparsefx.schemas.errors import SparsefxValueError, printable, quote, suggest
from sparsefx.schemas.layouts import CategoryLayout, EmbeddingLayout
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.meta import create_maml_feature_spec, create_maml_label_spec
from sparsefx.schemas.record import from_json
from sparsefx.schemas.struct import TensorSpecStruct
from sparsefx.schemas.tfmd import from_schema, to_schema

from .locating import Stored, locate
from .manifest import EPISODE_SCHEMA, SCHEMA_FILES, fit_of, stage_of
from .output import NoOutput, Output, from_output


def write_schema(path: str, specs: Any) -> None:
    files.write_bytes(path, text_format.MessageToString(to_schema(specs)).encode())


def read_schema(path: str) -> TensorSpecStruct:
    try:
        schema = text_format.Parse(files.read_bytes(path), schema_pb2.Schema())
    except (OSError, UnicodeDecodeError, text_format.ParseError) as error:
        raise SparsefxValueError(
            f"{path} cannot be read as a schema: {printable(str(error)[:200])}\n  Name a schema.pbtxt."
        ) from None
    return from_schema(schema)


def load_specs(out: Stored, stage: str | None = None, *, layout: str | None = None) -> TensorSpecStruct:
    """Loads the specs of one row, or of one episode, of a stored result.

    Args:
        out: An output folder; a TFX artifact of examples, a schema or a graph; or a Trainer's path of one.
        stage: "raw", "transformed", or None for the latest that the folder has.
        layout: "train_val" or "maml" gives the specs of one episode, as `load_episodes` gives it. The
            artifacts `meta_schema` and `episodes` have only those, and "train_val" is their default.

    Returns:
        The specs in the parts `features` and `labels`, which is empty without a label. With sample weights
        there is also the leaf `weight`. Each spec's `fit` is the identity of the folder's fit.

    Examples:
        >>> specs = load_specs("out")
        >>> specs.features.words.is_sparse, list(specs.labels)
        (True, ['intent'])
        >>> list(load_specs("out", layout="train_val").labels)
        ['train/intent', 'val/intent', 'val_mode']
    """
    if layout is not None:
        check_layout(layout)
    try:
        specs = from_output(out, lambda output: specs_of(output, stage, of_episodes=layout is not None))
    except NoOutput:
        plain = _plain_schema(files.absolute(locate(out).path), layout) if stage is None else None
        if plain is None:
            raise
        specs = plain
    return _as_maml(specs) if layout == "maml" else specs


def check_layout(layout: str) -> None:
    if layout not in (layouts := ("train_val", "maml")):
        raise SparsefxValueError(f"unknown layout {quote(layout)}. {suggest(layout, layouts)}")


def specs_of(output: Output, stage: str | None, of_episodes: bool = False) -> TensorSpecStruct:
    manifest = output.manifest
    if of_episodes or (manifest.artifact and EPISODE_SCHEMA in manifest.checksums):
        specs = _episode_specs(output, stage)
    else:
        output.require("specs", "transformed_examples", "schema", "transform_graph", "examples")
        if stage == "transformed":
            output.require("transformed specs", "transform_graph", "transformed_examples")
        specs = schema_in(output, SCHEMA_FILES[stage := stage_of(manifest, stage)])
        for key, ids in _fitted_ids(manifest, stage):
            if key in specs and specs[key].ids is None:
                specs[key] = specs[key].from_spec(specs[key], ids=ids)
    for name, options in (manifest.config or {}).get("features", {}).items():
        if options.get("ids_of") and (spec := specs.get(key := f"features/{name}")) is not None and spec.ids:
            specs[key] = spec.from_spec(spec, ids_of=options["ids_of"])
    fit = fit_of(manifest)
    return _with_parts({key: spec.from_spec(spec, fit=fit) for key, spec in specs.items()})


def _episode_specs(output: Output, stage: str | None) -> TensorSpecStruct:
    output.require("specs of episodes", "meta_schema", "episodes")
    if EPISODE_SCHEMA not in output.manifest.checksums:
        raise SparsefxValueError(
            f"{output.name} has no episodes.\n  Add `episodes` to the config, and run it again."
        )
    if stage not in (None, "transformed"):
        raise SparsefxValueError("episodes are made of transformed rows.\n  Leave out `stage`.")
    return schema_in(output, EPISODE_SCHEMA)


def _plain_schema(path: str, layout: str | None) -> TensorSpecStruct | None:
    """The specs of a Schema with no manifest beside it, such as a curated copy of SpecGen's; or None."""
    paths = [files.join(path, name) for name in files.list_dir(path)] if files.is_dir(path) else [path]
    if len(paths) != 1 or not paths[0].endswith(".pbtxt") or not files.exists(paths[0]):
        return None
    specs = read_schema(paths[0])
    if not any(key.startswith("features/train/" if layout else "features/") for key in specs):
        raise SparsefxValueError(
            f"{paths[0]} is not the `{'meta_schema' if layout else 'schema'}` of a SpecGen.\n"
            "  Pass that, or read another schema with `from_schema`."
        )
    return _with_parts(specs)


def _with_parts(given: Mapping[str, Any]) -> TensorSpecStruct:
    specs = TensorSpecStruct(given)
    for part in ("features", "labels"):
        specs.setdefault(part, {})
    return specs


def _as_maml(episode: TensorSpecStruct) -> TensorSpecStruct:
    features, labels = (
        {
            key.removeprefix(start): spec.from_spec(
                spec, shape=spec.shape[1:], name=spec.name.removeprefix("train/")
            )
            for key, spec in episode.items()
            if key.startswith(start)
        }
        for start in ("features/train/", "labels/train/")
    )
    return _with_parts(
        {"features": create_maml_feature_spec(features, labels), "labels": create_maml_label_spec(labels)}
    )


def _fitted_ids(manifest: Manifest, stage: str) -> Iterator[tuple[str, int]]:
    """Each leaf's number of ids by the layouts, since raw schemas and older ones do not state it."""
    layouts, config = manifest.layouts or {}, manifest.config or {}
    unchanged = stage == "transformed" and not config.get("preprocessing_fn")
    for name in layouts.keys() & manifest.label_names:
        kind = config["features"].get(name, {}).get("kind")
        if kind == "category" or (kind is None and layouts[name]["label"] == "classes"):
            yield f"labels/{name}", from_json(CategoryLayout, layouts[name]).values
    for name, entry in manifest.features.items() if unchanged else ():
        if entry.kind == "category" and (entry.sparse or entry.dtype == "int64"):
            yield f"features/{name}", from_json(CategoryLayout, layouts[name]).values + 1
        elif entry.kind == "embedding" and entry.dtype == "int64":
            yield f"features/{name}", from_json(EmbeddingLayout, layouts[name]).width


def schema_in(output: Output, name: str) -> TensorSpecStruct:
    return from_schema(text_format.Parse(output.read(name), schema_pb2.Schema()))
