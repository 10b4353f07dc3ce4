"""Apply: ExampleGen's encoding and Transform's graph, on data that neither was fitted on."""

import dataclasses
import functools
from collections.abc import Collection, Iterable
from typing import ClassVar

import pydantic

from sparsefx.components.columns.kept import common_type
from sparsefx.components.config.loading import expand_source
from sparsefx.components.config.model import FeatureConfig, Patterns
from sparsefx.components.features.context import types_of
from sparsefx.components.features.encoding import for_new_data, takes_fractions
from sparsefx.components.features.joins import Joins
from sparsefx.components.features.statistics import load_reference
from sparsefx.components.features.stored import fitted_features
from sparsefx.components.io import files
from sparsefx.components.records.shards import CONTENTS, SCHEMA, Contents, read_contents
from sparsefx.components.sources.options import NewReadOptions
from sparsefx.schemas.errors import quote, warn
from sparsefx.schemas.manifest import WEIGHT, JoinEntry, Manifest
from sparsefx.schemas.record import Json, from_json

from .artifacts import EXAMPLES, RAW_SCHEMA, TRANSFORMED_EXAMPLES
from .example_gen.contents import EncodedContents, keyed
from .example_gen.input import Input
from .step import Artifact, Folders, Runner, Step
from .transform.contents import with_transformed

FITTED_OUTPUT = Artifact("fitted", "Output")
"""The output folder of a run."""


class Apply(Step, FeatureConfig):
    name: ClassVar = "Apply"
    inputs: ClassVar = (FITTED_OUTPUT,)
    outputs: ClassVar = (EXAMPLES, RAW_SCHEMA, TRANSFORMED_EXAMPLES)

    data: Patterns
    split: str
    layouts: dict[str, Json]
    reads: dict[str, list[str]] | None = None
    kept: dict[str, str] = pydantic.Field(default_factory=dict)
    joins: list[Json] = pydantic.Field(default_factory=list)
    """These four are the fitted folder's, as its manifest has them."""
    read: NewReadOptions = pydantic.Field(default_factory=NewReadOptions)

    @functools.cached_property
    def _reads(self) -> dict[str, list[str]]:
        return self.reads or {name: [name] for name in self.layouts}

    @functools.cached_property
    def _joins(self) -> Joins:
        return Joins(from_json(tuple[JoinEntry, ...], self.joins))

    def _has(self, columns: list[str]) -> bool:
        return self._files.has(self._joins.sources_of(columns))

    @functools.cached_property
    def _required(self) -> set[str]:
        """The raw features that the final ones need."""
        return self._raw_of(name for name in self._reads if name not in (*self.labels, WEIGHT))

    def _raw_of(self, outputs: Iterable[str]) -> set[str]:
        fields, names = self.fields, {name for output in outputs for name in self._reads[output]}
        return names.union(*(fields[name].inputs().features for name in names))

    def _columns_of(self, names: Collection[str]) -> list[str]:
        return [
            column
            for name, field in self.fields.items()
            if name in names
            for column in field.inputs().columns
        ]

    @functools.cached_property
    def _files(self) -> Input:
        return Input({self.split: expand_source(self.data, self.output)}, self.read, [])

    @functools.cached_property
    def _names(self) -> set[str]:
        """The required raw features, and those of the labels and the weight that the data has."""

        def are_there(names: set[str]) -> bool:
            return not (columns := self._columns_of(names - self._required)) or self._has(columns)

        labels = [name for name in self.labels if are_there(self._raw_of([name]))]
        weight = [WEIGHT] if labels and WEIGHT in self._reads and are_there({WEIGHT}) else []
        return self._required | self._raw_of(labels + weight)

    @functools.cached_property
    def _kept(self) -> list[str]:
        return [name for name in self.kept if self._has([name])]

    @functools.cached_property
    def _input(self) -> Input:
        return dataclasses.replace(
            self._files, columns=self._joins.sources_and_keys(self._columns_of(self._names) + self._kept)
        )

    def columns(self) -> tuple[list[str], list[str]]:
        """The input columns that new data must have, and those that it may have."""
        needed = self._joins.sources_and_keys(self._columns_of(self._required))
        return needed, [*self._columns_of(self.layouts), *self.kept]

    def paths(self) -> list[str]:
        return self._input.paths()

    def check(self) -> None:
        _ = self.files, self._input.parts

    def run(self, inputs: Folders, outputs: Folders, runner: Runner) -> None:
        from sparsefx.components.records.specs import load_specs, write_schema

        from .example_gen.encoding import Encoding
        from .example_gen.pieces import Staging
        from .transform.application import Application
        from .transform.graph import Graph

        fitted = inputs[FITTED_OUTPUT]
        examples, transformed = outputs[EXAMPLES], outputs[TRANSFORMED_EXAMPLES]
        layouts = {name: layout for name, layout in self.layouts.items() if name in self._names}
        fields = list(fitted_features(self.fields, layouts, fitted, self._names - self._required).values())
        joins = Joins(self._joins.entries, fitted)
        staging = Staging([(field.feature, field.context) for field in fields], self._kept, joins=joins)
        staged = staging.run(self._input, runner)
        staged.written.check(types_of(field.context.inputs for field in fields))
        fields = for_new_data(fields, staged.scans)
        # The fitted type stays where it holds the new values.
        kept = {
            name: common_type(name, [type_name, self.kept[name]]) for name, type_name in staged.kept.items()
        }
        for name in self.kept.keys() - kept.keys() - set(self._columns_of(self.layouts)):
            warn(f"keep: the data has no column {quote(name)}, so it is not kept.")
        reference = load_reference(fitted, {field.name: field.statistics_type for field in fields})
        raw = Encoding(fields, self.labels, [], kept, examples, True, reference, joins.entries).run(
            staged.pieces, runner
        )
        files.write_json(files.join(examples, CONTENTS), dataclasses.replace(raw, reading=staged.reading))
        forms = {field.name: field.layout.form for field in fields}
        write_schema(
            files.join(outputs[RAW_SCHEMA], SCHEMA),
            keyed({n: f.spec(n) for n, f in forms.items()}, self.labels),
        )
        stored = load_specs(fitted, "transformed").items()
        specs = {key: spec for key, spec in stored if set(self._reads.get(spec.name, ())) <= forms.keys()}
        write_schema(files.join(transformed, SCHEMA), specs)
        by_name = {spec.name: spec for spec in specs.values()}
        label_reads = {name: self._reads[name] for name in self.labels if name in by_name}
        graph = Graph(files.join(fitted, "transform_graph"))
        widened = [field.name for field in fields if takes_fractions(field) and field.layout.dtype != "int64"]
        part = graph.only(by_name, widened) if self.reads or widened else graph
        application = Application(part, fields, examples, self.reads is not None, label_reads=label_reads)
        splits, _ = application.run(raw.splits, by_name, transformed, runner)
        files.write_json(files.join(transformed, CONTENTS), Contents(splits=splits))

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        """`manifest` is the fitted folder's."""
        raw = read_contents(outputs[EXAMPLES], EncodedContents, cls.name)
        transformed = read_contents(outputs[TRANSFORMED_EXAMPLES], Contents, cls.name)
        return dataclasses.replace(
            manifest,
            splits=with_transformed(raw.split_entries(), transformed.splits),
            labels={
                name: entry
                for name, entry in manifest.labels.items()
                if set((manifest.reads or {}).get(name, [name])) <= raw.profile.keys()
            },
            weight=manifest.weight if WEIGHT in raw.profile else None,
            kept=raw.kept,
            profile=raw.profile,
            fitted=manifest.train,
            added=None,
            input_digest=None,
            reading=raw.reading,
            episodes=None,
            means=None,
            applied=True,
        )
