"""The rows to evaluate on: a source as `predict` takes it, or one split of a config's input."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sparsefx.components.columns.column import Batch
from sparsefx.components.config.loading import expand_source, load_config
from sparsefx.components.config.model import Config
from sparsefx.components.config.stored import parse_stored
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.export.new_rows import NewRows
from sparsefx.components.features.joins import Joins
from sparsefx.components.io import files
from sparsefx.components.io.checksums import digest_of
from sparsefx.components.io.scratch import scratch_folder
from sparsefx.components.records.folder import INPUTS
from sparsefx.components.records.manifest import MANIFEST, split_of
from sparsefx.components.records.output import Output
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.steps.example_gen.input import Input
from sparsefx.components.steps.example_gen.side_tables import SideTable, store_tables, with_columns
from sparsefx.components.steps.example_gen.splitting import Splitter, row_keys, splitter_of
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings


@dataclasses.dataclass(frozen=True)
class Data:
    """A source, of which all rows count."""

    given: Any
    read: Mapping[str, Any] | None
    labels: Sequence[str] = ()
    weight: str | None = None
    """`labels` and `weight` are a config's, for a model that records neither."""

    def rows(
        self, model: ExportedModel, needed: Sequence[str], optional: Sequence[str]
    ) -> contextlib.AbstractContextManager[NewRows]:
        return model.rows_of(self.given, needed, self.read, optional=optional)

    def joins(self, models: Sequence[ExportedModel], columns: Sequence[str], scratch: str) -> list[Joins]:
        """For each model, the joined tables that bring any of `columns`."""
        return [model.feed.joins for model in models]

    @property
    def columns(self) -> list[str]:
        """The columns that `is_chosen` reads."""
        return []

    def is_chosen(self, batch: Batch) -> Any:
        return True


@dataclasses.dataclass(frozen=True, kw_only=True)
class Split(Data):
    """`given` is the config. Its rows are read and divided as `run` does it."""

    name: str
    out: str | None = None

    @functools.cached_property
    def _splitter(self) -> Splitter | None:
        return splitter_of(self.given, self.given.features)

    @contextlib.contextmanager
    def rows(self, model: ExportedModel, needed: Sequence[str], optional: Sequence[str]) -> Iterator[NewRows]:
        config: Config = self.given
        patterns = config.sources.get(self.name, config.sources["train"])
        read = ReadOptions.parse(config.read.to_dict() | dict(self.read or {}), "read")
        keys = row_keys(patterns, self._splitter)
        yield NewRows(expand_source(patterns, self.out), read, keys=keys)

    def joins(self, models: Sequence[ExportedModel], columns: Sequence[str], scratch: str) -> list[Joins]:
        config: Config = self.given
        given = Input({"train": expand_source(config.sources["train"], self.out)}, config.read, [])
        tables = [SideTable.of(join, config.read) for join in config.join]
        lacking = [name for name in columns if tables and not given.has([name])]
        with collecting_warnings():  # A table may well bring none of them.
            tables = with_columns(tables, lacking, lambda name: given.has([name]))
        return [store_tables(tables, {}, scratch)] * len(models)

    @property
    def columns(self) -> list[str]:
        return [self._splitter.column] if self._splitter and self._splitter.column else []

    def is_chosen(self, batch: Batch) -> Any:
        if not (splitter := self._splitter):
            return True
        return splitter.assign(splitter.keys(dict(batch)), 0) == list(splitter.splits).index(self.name)


@contextlib.contextmanager
def data_of(
    given: Any, split: str | None, read: Mapping[str, Any] | None, columns: Sequence[str]
) -> Iterator[Data]:
    """The rows that `given` stands for. A config with data in memory also keeps `columns`."""
    only = given[0] if isinstance(given, list | tuple) and len(given) == 1 else given
    path = os.fspath(only) if isinstance(only, str | os.PathLike) else ""
    with scratch_folder() as scratch:
        if path.lower().endswith((".yaml", ".yml")):
            yield _split(load_config(path), split, read)
        elif split and isinstance(given, Mapping) and "features" in given:
            config = load_config({**given, "keep": [*given.get("keep", ()), *columns]}, scratch)
            yield _split(config, split, read)
        elif path and files.exists(files.join(files.absolute(path), MANIFEST)):
            yield _fitted_split(Output.open(path), split, read)
        elif split:
            raise SparsefxValueError(
                "`split` takes its rows from a fit.\n"
                "  In place of the data, name the output folder or the config."
            )
        else:
            yield Data(given, read)


def _split(config: Config, name: str | None, read: Mapping[str, Any] | None, out: str | None = None) -> Split:
    others = [split for split in config.splits if split != "train"]
    if not name and not others:
        raise SparsefxValueError(
            "the config has no split but `train`.\n  Name a file of other labelled rows."
        )
    name = name or ("eval" if "eval" in others else others[0])
    split_of(dict.fromkeys(config.splits), name, "the config has no split")
    return Split(config, read, config.labels, config.weight, name=name, out=out)


def _fitted_split(output: Output, name: str | None, read: Mapping[str, Any] | None) -> Split:
    manifest = output.manifest
    if manifest.writer != "run" or not (stored := manifest.config or {}).get("input"):
        raise SparsefxValueError(
            f"{output.name} has no input of its own.\n  Name the files of the labelled rows."
        )
    keys = {
        key: value for key, value in stored.items() if key not in ("features", "preprocessing_fn", "means")
    }
    config = Config.parse(keys, output.name).model_copy(update={"features": parse_stored(stored["features"])})
    if f"/{INPUTS}/" in str([config.input, config.join]):
        raise SparsefxValueError(
            f"{output.name} was fitted on data in memory, which it does not keep.\n"
            '  In Python, pass the config in place of the data, with `split="eval"`.'
        )
    if manifest.input_digest:
        sources = {"train": expand_source(config.sources["train"], output.root)}
        if digest_of(Input(sources, config.read, []).paths()) != manifest.input_digest:
            raise SparsefxValueError(
                f"the input of {output.name} has changed since its run, so rows of `train` may be in "
                "another split now.\n  Put the files back, run and train again, or name other labelled rows."
            )
    return _split(config, name, read, output.root)
