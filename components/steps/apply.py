"""Apply: ExampleGen's encoding and Transform's graph, on data that neither was fitted on."""

import dataclasses
import functools
from typing import TYPE_CHECKING, ClassVar

import pydantic

from sparsefx.components.config.loading import expand_source
from sparsefx.components.config.model import FeatureConfig, Patterns
from sparsefx.components.features.context import Context
from sparsefx.components.io import files
from sparsefx.components.io.paths import Source
from sparsefx.components.records.shards import CONTENTS, SCHEMA, Contents, read_contents
from sparsefx.components.runtime.isolation import loadable
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import plan_source
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.record import Json

from .artifacts import EXAMPLES, RAW_SCHEMA, TRANSFORMED_EXAMPLES
from .example_gen.contents import EncodedContents, keyed
from .example_gen.input import Input
from .step import Artifact, Folders, Step
from .transform.contents import with_transformed

if TYPE_CHECKING:
    from sparsefx.components.runtime.runner import Runner

FITTED_OUTPUT = Artifact("fitted", "Output")
"""The output folder of a run."""


class Apply(Step, FeatureConfig):
    name: ClassVar = "Apply"
    inputs: ClassVar = (FITTED_OUTPUT,)
    outputs: ClassVar = (EXAMPLES, RAW_SCHEMA, TRANSFORMED_EXAMPLES)

    data: Patterns
    split: str
    layouts: dict[str, Json]
    read: ReadOptions = pydantic.Field(default_factory=ReadOptions)

    @functools.cached_property
    def _source(self) -> Source:
        return expand_source(self.data, self.output)

    @functools.cached_property
    def _names(self) -> list[str]:
        """The features, and those of the labels that the data has."""
        fields = self.fields
        return [
            name for name in fields if name not in self.labels or self._has_columns(fields[name].columns())
        ]

    def _has_columns(self, columns: list[str]) -> bool:
        """Whether any file has them. Where only some have, reading then names the one that has not."""
        for source in [self._source] if isinstance(self._source, dict) else [[path] for path in self._source]:
            try:
                if plan_source(source, self.read, columns):
                    return True
            except SparsefxValueError:
                continue
        return False

    @functools.cached_property
    def _input(self) -> Input:
        columns = [
            column
            for name, feature in self.fields.items()
            if name in self._names
            for column in feature.columns()
        ]
        return Input({self.split: self._source}, self.read, columns)

    def paths(self) -> list[str]:
        return self._input.paths()

    def check(self) -> None:
        _ = self.files, self._input.parts

    def run(self, inputs: Folders, outputs: Folders, runner: "Runner") -> None:
        from sparsefx.components.records.specs import load_specs, write_schema

        from .example_gen.encoding import Encoding
        from .example_gen.pieces import scans_of, stage
        from .transform.application import Application
        from .transform.graph import Graph

        fitted, examples, transformed = (
            inputs[FITTED_OUTPUT],
            outputs[EXAMPLES],
            outputs[TRANSFORMED_EXAMPLES],
        )
        fields = [
            feature.fitted(self.layouts[name], Context(name, fitted, new_label=name in self.labels))
            for name, feature in self.fields.items()
            if name in self._names
        ]
        staged = stage(self._input, [(field.feature, field.context) for field in fields], runner)
        fields = [new for f in fields if (new := f.for_new_data(scans_of(staged.pieces, f.name, f.feature)))]
        raw = Encoding(fields, self.labels, [], examples, new_data=True).run(staged.pieces, runner)
        files.write_json(files.join(examples, CONTENTS), dataclasses.replace(raw, reading=staged.reading))
        forms = {field.name: field.layout.form for field in fields}
        write_schema(
            files.join(outputs[RAW_SCHEMA], SCHEMA),
            keyed({n: f.spec(n) for n, f in forms.items()}, self.labels),
        )
        stored = load_specs(fitted, "transformed").items()
        specs = {key: spec for key, spec in stored if key.startswith("features/") or spec.name in forms}
        write_schema(files.join(transformed, SCHEMA), specs)
        with loadable(files.join(fitted, "transform_graph")) as graph_folder:
            by_name = {spec.name: spec for spec in specs.values()}
            splits = Application(Graph(graph_folder), fields, examples).run(
                raw.splits, by_name, transformed, runner
            )
        files.write_json(files.join(transformed, CONTENTS), Contents(splits=splits))

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        """`manifest` is the fitted folder's."""
        raw = read_contents(outputs[EXAMPLES], EncodedContents, cls.name)
        transformed = read_contents(outputs[TRANSFORMED_EXAMPLES], Contents, cls.name)
        return dataclasses.replace(
            manifest,
            splits=with_transformed(raw.split_entries(), transformed.splits),
            labels={name: entry for name, entry in manifest.labels.items() if name in raw.profile},
            profile=raw.profile,
            reading=raw.reading,
            episodes=None,
            means=None,
            applied=True,
        )
