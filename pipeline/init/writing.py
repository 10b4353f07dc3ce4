"""The text of the config, and what `init` says about it."""

import glob
import io
import os
import re
import shlex
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ruamel import yaml

from sparsefx.components.config.json_schema import SCHEMA_FILE
from sparsefx.components.config.model import InputConfig
from sparsefx.components.config.names import check_name, free_name, plain_name
from sparsefx.components.features.label import NUMBERED_CLASSES
from sparsefx.components.features.recognition import FEW_ROWS, ColumnSummary, Proposal
from sparsefx.components.io import files
from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.runtime import progress
from sparsefx.components.sources.detection import detect
from sparsefx.components.sources.formats import FORMATS
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import column_names
from sparsefx.components.sources.row_keys import RowKeys
from sparsefx.schemas.errors import SparsefxValueError, printable, quote, suggest
from sparsefx.schemas.profiles.values import are_misnumbered

from .choices import is_amount
from .header import Header, find_header
from .inputs import find_sources
from .scanning import SHARES, Scanned
from .surveying import Survey

SEPARATE_NUMBERS = 32
"""More columns of numbers than this become one vector."""

_KEPT = "These look like ids. They are stored beside the rows, for `load_columns`, and are no features."


def write_config(
    data: Sequence[str],
    label: str | None,
    config: str,
    header: bool | None = None,
    read: Mapping[str, Any] | None = None,
) -> str:
    """Writes the config, and returns what to tell the user. `header` says whether tables have one."""
    if not data:
        raise SparsefxValueError("init needs data.\n  Name it, as in `sparsefx init train.csv test.csv`.")
    _refuse_existing(config)
    folder = os.path.dirname(files.absolute(config))
    try:
        survey, remark = _start_survey(data, label, header, dict(read or {}), folder)
        progress.listener().step_started("init")
        scanned = survey.run()
    except SparsefxValueError as error:
        if not error.read_key:
            raise
        raise SparsefxValueError(
            f"{error}\n  Give that to `init` as in `--read {error.read_key}=…`."
        ) from None
    choices, label, rows = survey.choices, survey.label, scanned.rows
    if not any(choice.options for choice in choices.values()):
        reasons = "".join(f"\n  {quote(name)}: {c.reason}" for name, c in list(choices.items())[:10])
        raise SparsefxValueError(
            f"no column can be a feature.{reasons}\n  Add one, or write the config by hand."
        )

    label_name, label_feature = (
        _label_entry(scanned.columns[label], scanned.label_problem) if label else ("", None)
    )
    features = _features(choices, label_name) | ({label_name: label_feature} if label_feature else {})
    kept = [name for name, choice in choices.items() if choice.keep]
    candidates = "" if label else _label_candidates(choices, scanned.columns)
    remarks = [
        _without(folder, text) for text in (remark, *_reading_remarks(survey, scanned, read or {})) if text
    ]
    lines = [
        f"# yaml-language-server: $schema={SCHEMA_FILE.as_uri()}",
        *_comment(f"Written by `sparsefx init` from {rows:,} rows. Paths start at this file's folder."),
        "",
        *_input_lines(survey, folder),
        *(line for text in remarks for line in _comment(text)),
        *(
            ["read:", *(f"  {key}: {_yaml(value)}" for key, value in survey.read.items())]
            if survey.read
            else []
        ),
        "",
        *_feature_lines(features, choices, folder),
        *(["", *_comment(_KEPT), f"keep: {_yaml(kept)}"] if kept else []),
        "",
        *_comment("What a model is to predict."),
        *([f"label: {_yaml(label_name)}"] if label else [*_comment(candidates), "# label: COLUMN"]),
    ]
    _create(config, "\n".join(lines) + "\n")

    splits = ", ".join(SHARES if survey.keys else survey.sources)
    summary = [
        f"{rows:,} rows; splits: {splits}" + (f", by {quote(survey.split_by)}" if survey.split_by else ""),
        *remarks,
    ]
    summary += [
        f"feature {name}: {c.options['kind']}" + f". {c.note}" * bool(c.note)
        for name, c in features.items()
        if c.options and name != label_name
    ]
    summary += [
        f"{'kept' if c.keep else 'left out'} {quote(name)}: {_without(folder, c.reason)}"
        for name, c in choices.items()
        if not c.options
    ]
    no_label = f"no label: set `label:` in the file, or delete it and pass --label COLUMN. {candidates}"
    summary = [f"  {line}" for line in (*summary, f"label {label_name}" if label else no_label)]
    summary = [f"Wrote {config}", *summary, f"Read it, then: sparsefx run {shlex.quote(config)}"]
    return "\n".join(printable(line.rstrip()) for line in summary)


def _start_survey(
    data: Sequence[str], label: str | None, header: bool | None, read: dict[str, Any], folder: str
) -> tuple[Survey, str]:
    """A survey from the heads of the files, and what the user is told about their header."""
    sources = find_sources(data, options := ReadOptions.parse(read, "--read"))
    is_stated = options.columns or options.header_row
    columns, remark = Header() if is_stated else find_header(sources, options, header, label)
    options = ReadOptions.parse(read := read | ({"columns": columns} if columns else {}))
    if not (names := list(dict.fromkeys(column_names(sources["train"], options)))):
        raise SparsefxValueError(
            f"{source_files(sources['train'])[0]} has no columns.\n  Name a file with data."
        )
    written = InputConfig.parse({"input": _relative(sources["train"], folder)}, base=folder)
    keys = RowKeys.of(written.sources["train"]) if len(sources) == 1 else None
    label = _find_label(label, names, sources["train"], options, remark)
    return Survey(sources, names, label, read, keys), remark


def _reading_remarks(survey: Survey, scanned: Scanned, given: Mapping[str, Any]) -> Iterator[str]:
    """A remark for each thing that `init` has put under `read`."""
    if (rows := survey.read.get("footer_rows")) and "footer_rows" not in given:
        which = f"the last {rows} rows, which start with" if rows > 1 else "the last row, which is"
        yield f"`footer_rows` leaves out {which} a total. If that is data, set it to 0."
    if skipped := scanned.reading.skipped:
        first, label = scanned.reading.first_skipped[0], scanned.columns.get(survey.label or "")
        may_be_class = first.cause.endswith("has no label.") and label is not None and label.is_words
        advice = " If that is a class, make the label a `category` whose `vocabulary` lists it."
        yield (
            f"`bad_rows: skip` leaves out {skipped:,} row{'s' * (skipped > 1)} with no label, or that "
            f"cannot be read. The first is {first.place}: {first.cause}{advice * may_be_class}"
        )
    for name, marks in survey.marks.items():
        yield f"`na_values` takes {', '.join(map(quote, marks))} in {quote(name)} for a gap."


def _without(folder: str, text: str) -> str:
    return text.replace(folder.rstrip("/") + "/", "") if folder != "/" else text


def _refuse_existing(config: str) -> None:
    path = files.absolute(config)
    if os.path.islink(path) or files.exists(path):
        raise SparsefxValueError(
            f"{config} exists already.\n  Remove it, or name another file with --config."
        )


def _create(config: str, text: str) -> None:
    _refuse_existing(config)
    path = files.absolute(config)
    if files.is_url(path):
        return files.write_bytes(path, text.encode())
    try:
        files.make_dirs(os.path.dirname(path))
        with open(path, "x", encoding="utf-8") as file:
            file.write(text)
    except (PermissionError, NotADirectoryError, FileExistsError) as error:
        raise SparsefxValueError(
            f"{config} cannot be written: {error.strerror}.\n  Name another file with --config."
        ) from None


def _find_label(
    given: str | None, names: Sequence[str], train: Source, read: ReadOptions, remark: str
) -> str | None:
    if given is None:
        # Only these formats say which column is the label.
        says = "label" in names and isinstance(train, list) and FORMATS[detect(train[0], read)].labelled
        return "label" if says else None
    alike = [name for name in names if name.strip().casefold() == given.strip().casefold()]
    if given not in names and len(alike) != 1:
        hint = f"{suggest(given, names)}\n  {remark}".rstrip()
        raise SparsefxValueError(f"--label: there is no column {quote(given)}. {hint}")
    return given if given in names else alike[0]


def _label_entry(column: ColumnSummary, problem: str | None) -> tuple[str, Proposal | None]:
    """The label's name, and its feature where it needs one."""
    try:
        name, column_key = check_name(column.name), {}
    except ValueError:
        name, column_key = plain_name(column.name), {"column": column.name}
    classes = len(column.counts)
    if problem:
        if column.listed or column.sparse:
            raise SparsefxValueError(problem)
        if classes > FEW_ROWS and not column.are_mixed_codes:
            fix = "Name a gap to `init` as in `--read 'na_values=[CELL]'`."
            raise SparsefxValueError(f"{column.not_dense or problem}\n  {fix}")
        return name, Proposal(
            "The label. Its classes are numbers and words.", {"kind": "category"} | column_key
        )
    if is_amount(column):
        reason = (
            "The label, scaled so that a network can learn it. An exported model answers in its own units."
        )
        return name, Proposal(reason, {"kind": "dense", "scale": "z_score"} | column_key)
    are_classes = column.is_integers and classes < NUMBERED_CLASSES
    if are_classes and are_misnumbered(column.low, column.high, classes):
        reason = (
            "The label. Its numbers look like classes, which get ids from 0. For amounts, use `kind: dense`."
        )
        return name, Proposal(reason, {"kind": "category"} | column_key)
    options = {"kind": "sparse" if column.sparse else "category"} | column_key
    if column.numbers == column.rows and not (column.not_dense or column.gaps):
        options |= {"kind": "dense", "dtype": "int64" if column.whole else "float32"}
    return name, Proposal("The label, whose header cannot be a name.", options) if column_key else None


def _label_candidates(choices: Mapping[str, Proposal], summaries: Mapping[str, ColumnSummary]) -> str:
    likely = [
        name
        for name, choice in choices.items()
        if choice.options
        and choice.options["kind"] not in ("text", "datetime")
        and summaries[name].filled == summaries[name].rows
        and 1 < len(summaries[name].counts) <= 1000
    ]
    likely.sort(key=lambda name: (choices[name].options or {})["kind"] != "category")
    return f"Columns that could be one: {', '.join(map(quote, likely[:5]))}." if likely else ""


def _features(choices: Mapping[str, Proposal], label: str) -> dict[str, Proposal]:
    kept = {header: choice for header, choice in choices.items() if choice.options}
    numbers = {h: c.options for h, c in kept.items() if c.options and c.options["kind"] == "dense"}
    taken = {label.casefold()} if label else set()
    features = {}
    if len(numbers) > SEPARATE_NUMBERS:
        fills = {options["missing"] for options in numbers.values()}
        options = {"kind": "dense", "scale": "z_score", "missing": 0 if 0 in fills else "mean"}
        reason = f"{len(numbers):,} columns of numbers as one vector. Each element is scaled."
        notes = " ".join(f"{quote(header)}: {kept[header].note}" for header in numbers if kept[header].note)
        features[free_name("numbers", taken)] = Proposal(
            reason, options | {"column": list(numbers)}, note=notes
        )
        kept = {header: choice for header, choice in kept.items() if header not in numbers}
    for header, choice in kept.items():
        name = free_name(plain_name(header), taken)
        features[name] = choice._replace(
            options=(choice.options or {}) | ({} if name == header else {"column": header})
        )
    return features


def _input_lines(survey: Survey, folder: str) -> Iterator[str]:
    if len(sources := survey.sources) > 1:
        yield from _comment(
            "The splits follow the files' names. Vocabularies and scales come from train alone."
        )
        yield "input:"
        yield from (
            f"  {_yaml(split)}: {_yaml(_relative(paths, folder))}" for split, paths in sources.items()
        )
        return
    yield f"input: {_yaml(_relative(sources['train'], folder))}"
    if survey.keys:
        how = "by a hash of their position. `split_by: COLUMN` keeps rows with equal values together."
        how = f"by a hash of one column. {survey.split_reason}" if survey.split_by else how
        if survey.stratify:
            how = "class by class, since one is rare. To keep equal values together, use `split_by` instead."
        yield from _comment(f"No file is named as a held-out split, so rows are divided {how}")
        yield f"split: {_yaml(SHARES)}"
        yield from [f"split_by: {_yaml(survey.split_by)}"] if survey.split_by else []
        yield from [f"stratify: {_yaml(survey.stratify)}"] if survey.stratify else []
    else:
        yield from _comment("These are too few rows to hold some out. With more, add:")
        yield f"# split: {_yaml(SHARES)}"


def _relative(source: Any, folder: str) -> Any:
    if isinstance(source, dict):
        return {column: _relative(paths, folder) for column, paths in source.items()}
    if isinstance(source, list):
        paths = [_relative(path, folder) for path in source]
        return paths if len(paths) > 1 else paths[0]
    if files.is_url(source) or files.is_url(folder):
        return source
    return re.sub("^~", "./~", glob.escape(os.path.relpath(source, folder)))


def _feature_lines(
    features: Mapping[str, Proposal], choices: Mapping[str, Proposal], folder: str
) -> Iterator[str]:
    yield "features:"
    for name, feature in features.items():
        yield from _comment(_without(folder, f"{feature.reason} {feature.note}"), "  ")
        options = ", ".join(f"{key}: {_yaml(value)}" for key, value in (feature.options or {}).items())
        yield f"  {_yaml(name)}: {{{options}}}"
    for header, choice in choices.items():
        if not (choice.options or choice.keep):
            yield from _comment(f"Left out {quote(header)}: {_without(folder, choice.reason)}", "  ")


def _comment(text: str, indent: str = "") -> list[str]:
    lines = textwrap.wrap(printable(text), 104, break_long_words=False, break_on_hyphens=False)
    return [f"{indent}# {line}" for line in lines]


def _yaml(value: Any) -> str:
    """A value as YAML on one line. The library is slow, so it gets only what may need quotes."""
    if isinstance(value, list):
        return f"[{', '.join(map(_yaml, value))}]"
    if type(value) is int or (isinstance(value, str) and _is_bare(value)):
        return str(value)
    writer, text = yaml.YAML(typ="safe", pure=True), io.StringIO()
    writer.Representer, writer.default_flow_style, writer.width = _Representer, True, sys.maxsize
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump({0: value}, text)  # Inside a mapping, since a bare value would get a mark of its end.
    return text.getvalue().removeprefix("{0: ").removesuffix("}\n")


def _is_bare(text: str) -> bool:
    """Whether a text needs no quotes, since no version of YAML could take it for something else."""
    reserved = text.lower() in ("yes", "no", "on", "off", "true", "false", "null")
    return bool(re.fullmatch(r"(\.\./|[A-Za-z])[\w./-]*", text, re.ASCII)) and not reserved


class _Representer(yaml.SafeRepresenter):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if _is_bare(text) else '"')


_Representer.add_representer(str, _Representer.represent_text)
