"""A config from wherever a user has it: a file, or a dict that may hold data and fitted vectorizers."""

import os
from collections.abc import Mapping
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.io.paths import Source, expand
from sparsefx.components.records.folder import written_by_us
from sparsefx.components.sources.formats import is_data_file
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

from .model import Config, Patterns
from .reading import read_yaml

ConfigLike = str | os.PathLike[str] | Mapping[str, Any] | Config


def load_config(config: ConfigLike, spill: str | None = None, *, needs_input: bool = True) -> Config:
    """The checked config. What it holds in memory is first written as plain files, into `spill`."""
    if isinstance(config, Config):
        return config
    if isinstance(config, str | os.PathLike):
        where = os.fspath(config)
        given = read_yaml(where)
        base = os.path.dirname(files.absolute(where))
    elif isinstance(config, Mapping):
        where, base, given = "config", "", _written_out(dict(config), spill)
    else:
        raise SparsefxTypeError(f"A config is a path or a dict, not {type(config).__name__}.")
    if not isinstance(given, dict):
        raise SparsefxValueError(f"{where} holds no keys.\n  A config has at least `input` and `features`.")
    parsed = Config.parse(given, where, base)
    if needs_input and parsed.input is None:
        raise SparsefxValueError(f"{where}: `input` is missing.\n  Add it, as in `input: data.csv`.")
    if not set(parsed.features) - set(parsed.labels):
        raise SparsefxValueError(
            f"{where}: `features` names nothing but the label, if that.\n"
            "  Add one, as in `text: {kind: text}`."
        )
    return parsed


def refuse_callables(keys: list[str], carrier: str) -> None:
    if keys:
        fix = "Name it as file.py:function" if keys[0] == "preprocessing_fn" else "Use the built-in options"
        raise SparsefxValueError(
            f"`{keys[0]}` is a Python callable, which {carrier} cannot hold.\n"
            f"  {fix}, or call `run` with the direct orchestrator."
        )


def expand_source(patterns: Patterns, out: str | None = None) -> Source:
    """The files that one source names today. A glob passes over those of the output folder `out`."""
    is_ours = written_by_us(out)

    def files_of(given: str | list[str]) -> list[str]:
        found = (expand(pattern) for pattern in ([given] if isinstance(given, str) else given))
        # Where only ours are named, they stay, for the error that says so.
        return [path for paths in found for path in [p for p in paths if not is_ours(p)] or paths]

    return (
        {c: files_of(paths) for c, paths in patterns.items()}
        if isinstance(patterns, dict)
        else files_of(patterns)
    )


def _written_out(config: dict[str, Any], spill: str | None) -> dict[str, Any]:
    source = config.get("input")
    if isinstance(source, Mapping) and "train" in source:
        config["input"] = {split: write_source(given, spill) for split, given in source.items()}
    elif source is not None:
        config["input"] = write_source(source, spill)
    if isinstance(features := config.get("features"), Mapping):
        config["features"] = {
            name: _without_vectorizer(name, given, spill) for name, given in features.items()
        }
    return config


def write_source(source: Any, spill: str | None) -> Any:
    """A source with files in place of its columns in memory. A bare table or matrix is such a column."""
    if _is_path(source) or (isinstance(source, list | tuple) and all(map(_is_path, source))):
        return list(source) if isinstance(source, tuple) else source
    if not isinstance(source, Mapping):
        if not hasattr(source, "shape"):
            return source
        source = {"table" if hasattr(source, "columns") else "matrix": source}
    in_memory = {name: column for name, column in source.items() if not _names_files(name, column)}
    if not in_memory:
        return dict(source)
    from sparsefx.components.columns.memory import write_columns

    return {**source, **write_columns(in_memory, _spill_folder(spill, "input"))}


def may_name_files(source: Any) -> bool:
    """Whether the `read` of a fitted config is for it. A bare table or matrix needs none."""
    return isinstance(source, str | os.PathLike | list | tuple | Mapping)


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _names_files(name: str, column: Any) -> bool:
    """A list of strings is a column of text, unless each names a data file."""
    if not isinstance(column, list) or not column or not all(map(_is_path, column)):
        return _is_path(column)
    return name == "table" or all(is_data_file(os.fspath(item)) for item in column)


def _without_vectorizer(name: str, feature: Any, spill: str | None) -> Any:
    if not isinstance(feature, Mapping) or "vectorizer" not in feature or feature.get("kind") != "text":
        return feature
    from sparsefx.components.text.as_config import options_of

    others = {key: value for key, value in feature.items() if key != "vectorizer"}
    if extra := set(others) - {"kind", "column", "serve_from"}:
        raise SparsefxValueError(
            f"config: features.{name}: `vectorizer` brings its own settings.\n  Leave out `{min(extra)}`."
        )
    return options_of(feature["vectorizer"], _spill_folder(spill, f"features.{name}.vectorizer")) | others


def _spill_folder(spill: str | None, key: str) -> str:
    if spill is None:
        raise SparsefxValueError(
            f"config: {key} holds data in memory, which a component cannot carry.\n"
            "  Save it to files, or use `create_pipeline`, which does."
        )
    return spill
