"""ExampleGen scans all splits, fits on `train`, and encodes each piece of the input as one shard."""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Iterable, Mapping
from typing import ClassVar, Self

import pydantic

from sparsefx.components.config.loading import expand_source
from sparsefx.components.config.model import Config, FeatureConfig, InputConfig, KeepConfig
from sparsefx.components.config.stored import storable
from sparsefx.components.features.base import Feature
from sparsefx.components.features.context import Context, types_of
from sparsefx.components.features.image import Image
from sparsefx.components.features.stored import fitted_features
from sparsefx.components.io import files
from sparsefx.components.io.checksums import digest_of
from sparsefx.components.records.output import NoOutput, Output
from sparsefx.components.records.shards import CONTENTS
from sparsefx.components.sources.input_file import gap_marks, matching
from sparsefx.components.steps.artifacts import EXAMPLES, EXTENDED, FITTED, STOCK_EXAMPLES, VOCABULARY
from sparsefx.components.steps.step import Folders, Runner, Step
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.manifest import Checksum, Manifest
from sparsefx.schemas.record import Json, to_json

from .contents import RawContents, raw_contents
from .extending import Base, count_added, write_fits
from .input import Input, stock_input
from .notations import Notations
from .side_tables import SideTable, store_tables, with_columns
from .splitting import Splitter, row_keys, splitter_of


class ExampleGen(Step, KeepConfig, FeatureConfig, InputConfig):
    name: ClassVar = "ExampleGen"
    outputs: ClassVar = (EXAMPLES, VOCABULARY)
    unkeyed: ClassVar = (*Step.unkeyed, "has_function")

    group_columns: list[str] = pydantic.Field(default_factory=list)
    """Input columns that are stored beside the shards, for episodes and means."""
    has_function: bool = False
    """Whether a label that is no feature and no column may be an output of the user's function."""

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls.raw_part(config, config.group_columns, config.preprocessing_fn is not None)

    @classmethod
    def raw_part(cls, config: FeatureConfig, grouped_by: list[str], has_function: bool) -> Self:
        # Keeping these costs little, and episodes or means by one of them can then be added without a rerun.
        likely = [feature.column for feature in config.fields.values() if feature.groups_rows]
        features = {name: feature.raw() for name, feature in config.features.items()}
        return cls.taking(
            config, features=features, group_columns=sorted({*grouped_by, *likely}), has_function=has_function
        )

    @functools.cached_property
    def _splitter(self) -> Splitter | None:
        return splitter_of(self, self.features)

    @functools.cached_property
    def _files(self) -> Input:
        sources = {split: expand_source(patterns, self.output) for split, patterns in self.sources.items()}
        return Input(sources, self.read, [])

    @functools.cached_property
    def _input(self) -> tuple[Input, list[SideTable]]:
        return self._with_columns(self._files)

    def _with_columns(self, given: Input) -> tuple[Input, list[SideTable]]:
        """The input with the columns that it must bring, and the tables that bring the others."""
        tables = [SideTable.of(join, self.read) for join in self.join]

        def exists(name: str) -> bool:
            return any(table.has(name) for table in tables) or given.has([name])

        unsure = [name for name in self.labels if self.has_function and name not in self.features]
        computed = {name for name in unsure if not exists(name)}
        columns = [
            c for name, field in self.fields.items() if name not in computed for c in field.inputs().columns
        ]
        # A misspelt name would leave its marks to be read as values.
        for name in self.read.na_values if isinstance(self.read.na_values, dict) else ():
            if not matching(name, [*columns, *self.keep]) and not exists(name):
                raise SparsefxValueError(
                    f"read.na_values: the input has no column {quote(name)}.\n  {suggest(name, columns)}"
                )
        columns += [*filter(None, [self._splitter.column if self._splitter else None]), *self.keep]
        columns += [c for c in self.group_columns if c not in computed]
        tables = with_columns(tables, columns, lambda name: given.has([name]))
        joined = {name for table in tables for name in table.columns}
        images = [field.column for field in self.features.values() if isinstance(field, Image)]
        for name in joined.intersection([self.stratify, *images]):
            what = "`stratify`" if name == self.stratify else "an `image`"
            raise SparsefxValueError(
                f"join: {what} cannot take {quote(name)} from a table.\n  Put it into the input."
            )
        columns = [name for name in [*columns, *(table.on for table in tables)] if name not in joined]
        return dataclasses.replace(given, columns=columns), tables

    def paths(self) -> list[str]:
        tables = [path for join in self.join for path in expand_source(join.table)]
        return (
            self._files.paths()
            + tables
            + [path for feature in self.features.values() for path in feature.paths()]
        )

    @functools.cached_property
    def _base(self) -> Base | None:
        if self.extends is None:
            return None
        is_output = self.output is not None and (
            self.extends == self.output or files.is_same(self.extends, self.output)
        )
        try:
            return Base.of_output(Output.open(self.extends))
        except NoOutput as error:
            if is_output:
                return None
            raise SparsefxValueError(f"extends: {error}") from None

    def base(self, outputs: Folders | None = None) -> str | None:
        if outputs and self.extends:
            return Base.of_artifact(outputs[VOCABULARY]).digest
        return self.extends and (self._base.digest if self._base else "nothing")

    def check(self) -> None:
        if self._base:
            self._base.extended(self.fields, self.labels)
        # Planning reads the head of each file, and a run with nothing to do must download none.
        if not any(map(files.is_url, self.files)):
            _ = self._input[0].parts

    def run(self, inputs: Folders, outputs: Folders, runner: Runner) -> dict[str, Checksum]:
        from .encoding import Encoding
        from .fitting import finish_layouts
        from .pieces import Staging, refuse_empty_splits

        stock, folder = inputs.get(STOCK_EXAMPLES), outputs[EXAMPLES]
        given, tables = self._with_columns(stock_input(stock)) if stock else self._input
        fields, has = (
            self.fields.items(),
            {*given.columns, *(name for item in tables for name in item.columns)},
        )
        features = {name: field for name, field in fields if field.inputs().columns.keys() <= has}
        contexts = {
            name: Context(name, files.join(folder, FITTED), features[name].inputs()) for name in features
        }
        labels = [name for name in self.labels if name in features]
        _refuse_shared_files(features, files.join(runner.scratch, "features"))
        _refuse_shared_files(self.splits, files.join(runner.scratch, "splits"))
        base = Base.of_artifact(inputs[EXTENDED]) if EXTENDED in inputs else self._base
        if base:
            for name in base.extended(features, labels):
                contexts[name].earlier = base.earlier(name)
        for context in contexts.values():
            context.sharers = [
                item for item in features.values() if getattr(item, "ids_of", None) == context.name
            ]
            for key, path in context.inputs.files.items():
                files.write_bytes(context.asset_path(key, path), files.read_bytes(path))

        source = given.paths() if stock else self.sources["train"]
        has_folds = any(context.inputs.label for context in contexts.values())
        keys = row_keys(source, self._splitter, has_folds)
        groups = [column for column in self.group_columns if column in has]
        joins = store_tables(
            tables, types_of(item.inputs for item in contexts.values()), files.join(folder, FITTED)
        )
        # Labels come first, so that a row without one is skipped before a feature can refuse its cells.
        readers = [(features[name], contexts[name]) for name in dict.fromkeys([*labels, *features])]
        staged = Staging(readers, self.keep, groups, self._splitter, keys, joins, has_folds).run(
            given, runner
        )
        fits = {name: feature.fit(staged.scans[name], contexts[name]) for name, feature in features.items()}
        refuse_empty_splits(self._splitter, ((piece.split, piece.rows) for piece in staged.pieces))
        layouts = to_json(finish_layouts(fits, contexts, staged.pieces, runner))
        layouts = self._with_types(features, layouts, staged.written)

        fitted = list(fitted_features(features, layouts, files.join(folder, FITTED)).values())
        extended = [field for field in fitted if contexts[field.name].earlier]
        added = count_added(base, extended) if base else None
        encoded = Encoding(fitted, labels, groups, staged.kept, folder, joins=joins.entries).run(
            staged.pieces, runner
        )
        encoded = dataclasses.replace(encoded, reading=staged.reading)
        options = {name: storable(feature) for name, feature in features.items()}
        contents = RawContents(
            **vars(encoded), layouts=layouts, options=options, labels=labels, added=added, joins=joins.entries
        )
        if self._splitter:
            contents = dataclasses.replace(contents, input_digest=digest_of(given.paths()))
        files.write_json(files.join(folder, CONTENTS), contents)
        files.link_tree(files.join(folder, FITTED, "vocabulary"), outputs[VOCABULARY])
        write_fits(contents, outputs[VOCABULARY])
        scans = (scan for of_feature in staged.scans.values() for scan in of_feature)
        return {path: checksum for scan in scans for path, checksum in (scan.files or {}).items()}

    def _with_types(self, features: Mapping[str, Feature], layouts: Json, written: Notations) -> Json:
        """The layouts, with how each feature's columns were read."""
        untyped = fitted_features(features, {name: layouts[name] | {"types": {}} for name in layouts}, "")
        declared = {name: field.context.inputs for name, field in untyped.items()}
        types = types_of(declared.values())
        shown = written.shown_by(
            column for column, column_type in types.items() if column_type.kind == "number"
        )

        def decide(column: str, column_type: ColumnType) -> Json:
            column_type = dataclasses.replace(column_type, na_values=gap_marks(self.read, column))
            return to_json(written.decide(column, column_type, shown))

        return {
            name: layouts[name]
            | {
                "types": {
                    column: decide(column, column_type) for column, column_type in inputs.columns.items()
                }
            }
            for name, inputs in declared.items()
        }

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        raw = raw_contents(outputs[EXAMPLES])
        return dataclasses.replace(
            manifest,
            splits=raw.split_entries(),
            layouts=raw.layouts,
            profile=raw.profile,
            reading=raw.reading,
            kept=raw.kept,
            added=raw.added,
            joins=raw.joins,
            input_digest=raw.input_digest,
        )


def _refuse_shared_files(names: Iterable[str], scratch: str) -> None:
    """Names become those of files, and macOS takes `Text` and `text` for one."""
    alike = collections.defaultdict(list)
    for name in names:
        alike[unicodedata.normalize("NFD", name).casefold()].append(name)
    for first, second, *_ in (group for group in alike.values() if len(group) > 1):
        files.write_bytes(files.join(scratch, first), b"")
        if files.exists(files.join(scratch, second)):
            raise SparsefxValueError(
                f"{quote(first)} and {quote(second)} are one name to the output's file system.\n  Rename one."
            )
