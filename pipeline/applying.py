"""`apply`: new data through a fitted pipeline, with nothing refitted."""

import os
import time
from collections.abc import Mapping
from typing import Any

from sparsefx.components.config.loading import expand_source, refuse_callables, write_source
from sparsefx.components.config.model import Config, check_split_name
from sparsefx.components.features import Fitted
from sparsefx.components.io import files
from sparsefx.components.records.folder import OURS, PRIVATE, check_ours, claim
from sparsefx.components.records.manifest import check_file, read_manifest
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.cache import describe_folder
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import plan_source
from sparsefx.components.steps.example_gen.contents import callable_marks
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings
from sparsefx.schemas.manifest import Manifest

from .publishing import list_stages, published_files, write_output
from .running import Result, result_of

_FITTED_PARTS = ("vocabulary/", "embeddings/", "assets/", "transform_graph/", "serving/")


def apply(
    fitted: str | os.PathLike[str], data: Any, out: str | os.PathLike[str], *, split: str = "apply"
) -> Result:
    """Writes an output folder whose one split is `data`, encoded and transformed as `fitted` was.

    Args:
        fitted: The output folder of a run.
        data: A source, as under `input` in a config. It need not have the label.
        out: Another folder, whose content is replaced.
        split: The name that the rows get.
    """
    source, folder = files.absolute(fitted), files.absolute(out)
    manifest = read_manifest(source)
    config = _fitted_config(manifest, source)
    try:
        check_split_name(split)
    except ValueError as error:
        raise SparsefxValueError(str(error)) from None
    if os.path.relpath(os.path.realpath(folder), os.path.realpath(source)).split(os.sep)[0] in (".", *OURS):
        raise SparsefxValueError(f"{folder} is the fitted folder, or a part of it.\n  Name another.")
    check_ours(folder)
    kept = {
        path: (files.join(source, path), e)
        for path, e in manifest["checksums"].items()
        if path.startswith(_FITTED_PARTS)
    }
    for path in kept:
        check_file(source, manifest, path)

    work = files.join(folder, PRIVATE, "apply")
    written = write_source(data, files.join(folder, PRIVATE, "inputs"))
    patterns = Config.parse({"input": {"train": written}}, "data").sources["train"]
    given = expand_source(patterns)
    read = config.read if isinstance(data, str | os.PathLike | list | tuple | Mapping) else ReadOptions()
    fields = [
        Fitted(name, feature, source, manifest["layouts"][name]) for name, feature in config.fields.items()
    ]
    features = [column for f in fields if f.name not in config.labels for column in f.feature.columns()]
    plan_source(given, read, list(dict.fromkeys(features)))
    labels = [name for name in config.labels if _has_columns(given, read, config.fields[name].columns())]
    fields = [field for field in fields if field.name in labels or field.name not in config.labels]

    with claim(folder):
        started = time.monotonic()
        progress.listener().step_started("Apply")
        files.remove(work)
        try:
            with collecting_warnings() as warned:
                from sparsefx.components.steps.apply import encode_and_transform

                raw, splits = encode_and_transform({split: given}, read, fields, labels, source, work)
            for name in ("examples", "schema", "transformed_examples"):
                kept |= published_files(name, files.join(work, name), describe_folder(files.join(work, name)))
            applied = {key: value for key, value in manifest.items() if key not in ("episodes", "means")} | {
                "splits": list_stages(raw["splits"], splits),
                "labels": {name: manifest["labels"][name] for name in labels if name in manifest["labels"]},
                "profile": raw["profile"],
                "warnings": warned,
                "applied": True,
            }
            step = {"name": "Apply", "seconds": time.monotonic() - started, "cached": False}
            write_output(folder, applied, kept, [step])
        finally:
            files.remove(work)
            files.remove(files.join(folder, PRIVATE, "inputs"))
        progress.listener().step_ended("Apply", time.monotonic() - started, cached=False)
        return result_of(folder)


def _fitted_config(manifest: Manifest, source: str) -> Config:
    if "layouts" not in manifest or manifest.get("applied"):
        raise SparsefxValueError(f"{source} holds examples, but was not fitted.\n  Name the output of a run.")
    stored = {key: value for key, value in manifest["config"].items() if key in ("features", "label", "read")}
    refuse_callables(callable_marks(stored["features"]), "an output folder")
    return Config.parse(stored)


def _has_columns(source: Any, read: ReadOptions, columns: list[str]) -> bool:
    """Whether any file has them. Where only some have, reading then names the one that has not."""
    sources = [source] if isinstance(source, dict) else [[path] for path in source]
    for one in sources:
        try:
            plan_source(one, read, columns)
        except SparsefxValueError:
            continue
        return True
    return False
