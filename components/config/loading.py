"""A config from wherever a user has it: a file, or a dict that may hold data and fitted vectorizers."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.io.paths import TABLE, Source, expand
from sparsefx.components.io.scratch import process_folder
from sparsefx.components.records.folder import written_by_us
from sparsefx.components.sources.formats import is_data_file
from sparsefx.components.sources.input_file import matching
from sparsefx.schemas.containers import table_columns
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, quote, suggest

from .model import Config, InputConfig, Patterns
from .reading import read_yaml

ConfigLike = str | os.PathLike[str] | Mapping[str, Any] | Config


def load_config(config: ConfigLike, spill: str | None = None, *, needs_input: bool = True) -> Config:
    """The checked config. What it holds in memory and uses is written as plain files, into `spill`.

    Without `needs_input`, a channel brings the rows, and data in memory is passed over.
    """
    if isinstance(config, Config):
        return config
    if isinstance(config, str | os.PathLike):
        where = os.fspath(config)
        given = read_yaml(where)
        base = os.path.dirname(files.absolute(where))
    elif isinstance(config, Mapping):
        where, base, given = "config", "", _without_vectorizers(config, spill)
        if not needs_input:
            given.pop("input", None)
    else:
        raise SparsefxTypeError(f"A config is a path or a dict, not {type(config).__name__}.")
    if not isinstance(given, dict):
        raise SparsefxValueError(f"{where} holds no keys.\n  A config has at least `input` and `features`.")
    sources = _sources_of(given)
    may_hold_data = isinstance(config, Mapping) and given.get("input") is not None
    # The rest of the config says which columns to write, so it is checked with stand-ins for the sources.
    stand_ins: dict[str, Any] = {"input": dict.fromkeys(sources, "-")} if may_hold_data else {}
    if tables := _tables_in_memory(given):
        stand_ins["join"] = [
            join | {"table": "-"} if position in tables else join
            for position, join in enumerate(given["join"])
        ]
    parsed = Config.parse(given | stand_ins, where, base)
    if needs_input and parsed.input is None:
        raise SparsefxValueError(f"{where}: `input` is missing.\n  Add it, as in `input: data.csv`.")
    if not set(parsed.features) - set(parsed.labels):
        raise SparsefxValueError(
            f"{where}: `features` names nothing but the label, if that.\n"
            "  Add one, as in `text: {kind: text}`."
        )
    for position, table in tables.items():
        join = parsed.join[position]
        written = write_source({TABLE: table}, spill, [join.key or join.on], parsed.columns()[1])
        parsed.join[position] = join.model_copy(update={"table": written[TABLE]})
    if not may_hold_data:
        return parsed
    written = {split: write_source(source, spill, *parsed.columns()) for split, source in sources.items()}
    as_given = written if sources is given["input"] else written["train"]
    return parsed.model_copy(update={"input": InputConfig.parse({"input": as_given}, where).input})


def needs_spill(config: ConfigLike) -> bool:
    """Whether `load_config` has anything to write."""
    if not isinstance(config, Mapping):
        return False
    features = config.get("features")
    has_vectorizer = isinstance(features, Mapping) and any(map(_has_vectorizer, features.values()))
    return (
        has_vectorizer
        or bool(_tables_in_memory(config))
        or any(map(_in_memory, _sources_of(config).values()))
    )


def _tables_in_memory(config: Mapping[str, Any]) -> dict[int, Any]:
    """The tables under `join` that are DataFrames or Arrow tables, by their positions."""
    joins = enumerate(config["join"] if isinstance(config.get("join"), list) else ())
    return {
        number: join["table"]
        for number, join in joins
        if isinstance(join, dict) and hasattr(join.get("table"), "columns")
    }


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
        matches = (expand(pattern) for pattern in ([given] if isinstance(given, str) else given))
        # If a pattern matches only our own output, that stays, so that a later error can say so.
        return [path for paths in matches for path in [p for p in paths if not is_ours(p)] or paths]

    return (
        {c: files_of(paths) for c, paths in patterns.items()}
        if isinstance(patterns, dict)
        else files_of(patterns)
    )


def _sources_of(config: Mapping[str, Any]) -> Mapping[str, Any]:
    source = config.get("input")
    return source if isinstance(source, Mapping) and "train" in source else {"train": source}


def _as_mapping(source: Any) -> Mapping[str, Any]:
    """A source as a mapping of columns. A bare table or matrix is one entry, and paths alone are none."""
    if hasattr(source, "shape"):
        return {TABLE if hasattr(source, "columns") else "matrix": source}
    return source if isinstance(source, Mapping) else {}


def _in_memory(source: Any) -> list[str]:
    return [name for name, column in _as_mapping(source).items() if not _names_files(name, column)]


def write_source(source: Any, spill: str | None, columns: Sequence[str], optional: Sequence[str]) -> Any:
    """A source with files in place of its columns in memory.

    Only `columns`, which the source must have, and those of `optional` that it has are written.
    """
    if not _in_memory(source):
        return (
            dict(source) if isinstance(source, Mapping) else list(source) if type(source) is tuple else source
        )
    from sparsefx.components.columns.memory import write_columns

    folder, given = spill or process_folder(), _as_mapping(source)
    keys, of_table = _used(given, columns, optional)
    written = write_columns({key: given[key] for key in _in_memory(given) if key in keys}, folder, of_table)
    # Each is one file, named alone, so that `split` goes by the rows' positions and not by its name.
    return {key: written[key][0] if key in written else given[key] for key in given if key in keys}


def _used(
    source: Mapping[str, Any], columns: Sequence[str], optional: Sequence[str]
) -> tuple[set[str], set[str]]:
    """The keys of a source that bring the columns, and the names that they have in its table in memory."""
    keys, table = [key for key in source if key != TABLE], table_columns(source.get(TABLE))
    names = [str(name) for name, _ in table or ()]
    used_keys, used_names = set[str](), set[str]()
    for wanted in [*columns, *optional]:
        if matches := matching(wanted, list(map(str, keys))):
            used_keys.update(matches)
        elif (matches := matching(wanted, names)) or (TABLE in source and table is None):
            used_keys.add(TABLE)
            used_names.update(matches)
        elif wanted in columns:
            raise SparsefxValueError(
                f"data in memory has no column {quote(wanted)}.\n  {suggest(wanted, [*keys, *names])}"
            )
    return used_keys, used_names


def read_for(source: Any, fitted: Mapping[str, Any], given: Any) -> dict[str, Any]:
    """The `read` for new data: a call's keys over the fit's, which a bare table or matrix does without."""
    if given is not None and not isinstance(given, Mapping):
        raise SparsefxTypeError(
            f'`read` is a {type(given).__name__}.\n  Pass a dict, such as {{"sheet": "May"}}.'
        )
    may_name_files = isinstance(source, str | os.PathLike | list | tuple | Mapping)
    return {**(fitted if may_name_files else {}), **(given or {})}


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _names_files(name: str, column: Any) -> bool:
    """Whether a column is given as paths. A list of strings is text, unless each names a data file."""
    if not isinstance(column, list) or not column or not all(map(_is_path, column)):
        return _is_path(column)
    return name == "table" or all(is_data_file(os.fspath(item)) for item in column)


def _has_vectorizer(feature: Any) -> bool:
    return isinstance(feature, Mapping) and "vectorizer" in feature and feature.get("kind") == "text"


def _without_vectorizers(config: Mapping[str, Any], spill: str | None) -> dict[str, Any]:
    if not isinstance(features := config.get("features"), Mapping):
        return dict(config)
    plain = {name: _without_vectorizer(name, given, spill) for name, given in features.items()}
    return {**config, "features": plain}


def _without_vectorizer(name: str, feature: Any, spill: str | None) -> Any:
    if not _has_vectorizer(feature):
        return feature
    from sparsefx.components.text.as_config import options_of

    others = {key: value for key, value in feature.items() if key != "vectorizer"}
    if extra := set(others) - {"kind", "column", "serve_from"}:
        raise SparsefxValueError(
            f"config: features.{name}: `vectorizer` brings its own settings.\n  Leave out `{min(extra)}`."
        )
    return options_of(feature["vectorizer"], spill or process_folder()) | others
