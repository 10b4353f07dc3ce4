"""ExampleGen scans all splits, fits on `train`, and encodes each piece of the input as one shard."""

import collections
import dataclasses
import functools
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Self

import pydantic

from sparsefx.components.config.loading import expand_source
from sparsefx.components.config.model import Config, FeatureConfig, InputConfig
from sparsefx.components.config.stored import storable
from sparsefx.components.features.context import Context
from sparsefx.components.io import files
from sparsefx.components.records.shards import CONTENTS, read_contents
from sparsefx.components.steps.artifacts import EXAMPLES, FITTED, STOCK_EXAMPLES, VOCABULARY
from sparsefx.components.steps.step import Folders, Step
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.manifest import Checksum, Manifest
from sparsefx.schemas.record import to_json

from .contents import RawContents
from .input import Input, stock_input

if TYPE_CHECKING:
    from sparsefx.components.runtime.runner import Runner


class ExampleGen(Step, FeatureConfig, InputConfig):
    name: ClassVar = "ExampleGen"
    outputs: ClassVar = (EXAMPLES, VOCABULARY)

    kept_columns: list[str] = pydantic.Field(default_factory=list)
    """Input columns that are stored beside the shards, for episodes and means."""

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls.raw_part(config, config.group_columns)

    @classmethod
    def raw_part(cls, config: FeatureConfig, grouped_by: list[str]) -> Self:
        # Keeping these costs little, and episodes or means by one of them can then be added without a rerun.
        likely = [feature.column for feature in config.fields.values() if feature.groups_rows]
        features = {name: feature.raw() for name, feature in config.features.items()}
        return cls.taking(config, features=features, kept_columns=sorted({*grouped_by, *likely}))

    @property
    def _columns(self) -> list[str]:
        columns = [column for feature in self.fields.values() for column in feature.columns()]
        return columns + self.kept_columns + ([self.split_by] if self.split_by else [])

    @functools.cached_property
    def _input(self) -> Input:
        sources = {split: expand_source(patterns, self.output) for split, patterns in self.sources.items()}
        return Input(sources, self.read, self._columns)

    def paths(self) -> list[str]:
        return self._input.paths() + [path for feature in self.features.values() for path in feature.paths()]

    def check(self) -> None:
        _ = self._input.parts

    def run(self, inputs: Folders, outputs: Folders, runner: "Runner") -> dict[str, Checksum]:
        from .encoding import Encoding
        from .pieces import divide, scans_of, stage
        from .vocabularies import finish_layouts

        folder, features = outputs[EXAMPLES], self.fields
        _refuse_shared_files(features, files.join(runner.scratch, "features"))
        _refuse_shared_files(self.splits, files.join(runner.scratch, "splits"))
        contexts = {name: Context(name, files.join(folder, FITTED)) for name in features}
        for name, feature in features.items():
            for key, path in feature.assets().items():
                files.write_bytes(contexts[name].asset_path(key, path), files.read_bytes(path))

        given = (
            stock_input(inputs[STOCK_EXAMPLES], self._columns) if STOCK_EXAMPLES in inputs else self._input
        )
        staged = stage(given, [(features[name], contexts[name]) for name in features], runner)
        pieces = staged.pieces
        scans = {name: scans_of(pieces, name, feature) for name, feature in features.items()}
        inferred = {name: feature.infer(scans[name], contexts[name]) for name, feature in features.items()}
        if self.split:
            pieces = divide(pieces, self, runner)
        layouts = to_json(finish_layouts(inferred, pieces, runner))

        fitted = [feature.fitted(layouts[name], contexts[name]) for name, feature in features.items()]
        encoded = Encoding(fitted, self.labels, self.kept_columns, folder).run(pieces, runner)
        encoded = dataclasses.replace(encoded, reading=staged.reading)
        options = {name: storable(feature) for name, feature in features.items()}
        contents = RawContents(**vars(encoded), layouts=layouts, options=options, labels=self.labels)
        files.write_json(files.join(folder, CONTENTS), contents)
        files.link_tree(files.join(folder, FITTED, "vocabulary"), outputs[VOCABULARY])
        return {
            path: own for found in scans.values() for scan in found for path, own in scan.files_read().items()
        }

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        raw = read_contents(outputs[EXAMPLES], RawContents, "SparseExampleGen")
        return dataclasses.replace(
            manifest,
            splits=raw.split_entries(),
            layouts=raw.layouts,
            profile=raw.profile,
            reading=raw.reading,
        )


def _refuse_shared_files(names: Iterable[str], scratch: str) -> None:
    """Names become those of files, and macOS takes `Text` and `text` for one."""
    alike = collections.defaultdict(list)
    for name in names:
        alike[unicodedata.normalize("NFD", name).casefold()].append(name)
    for one, other, *_ in (group for group in alike.values() if len(group) > 1):
        files.write_bytes(files.join(scratch, one), b"")
        if files.exists(files.join(scratch, other)):
            raise SparsefxValueError(
                f"{quote(one)} and {quote(other)} are one name to the output's file system.\n  Rename one."
            )


def open_examples(folder: str, config: FeatureConfig, runner: "Runner") -> tuple[str, RawContents]:
    """ExampleGen's folder and its contents. The Examples of a stock component go through ExampleGen first."""
    if not files.exists(files.join(folder, CONTENTS)):
        outputs = {artifact: files.join(runner.scratch, artifact.name) for artifact in ExampleGen.outputs}
        ExampleGen.raw_part(config, []).run({STOCK_EXAMPLES: folder}, outputs, runner)
        folder = outputs[EXAMPLES]
    return folder, read_contents(folder, RawContents, "SparseExampleGen")
