"""Transform analyzes `train` with tf.Transform, applies the graph to every split, and exports serving/."""

import concurrent.futures
import dataclasses
import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from sparsefx.components.config.model import FeatureConfig, FunctionConfig
from sparsefx.components.config.stored import storable
from sparsefx.components.features.base import AnyFitted, Serving
from sparsefx.components.features.joins import Joins
from sparsefx.components.features.stored import fitted_features, stored_features
from sparsefx.components.io import files
from sparsefx.components.records.shards import CONTENTS, SCHEMA
from sparsefx.components.runtime import progress, user_code, user_imports
from sparsefx.components.runtime.isolation import writable
from sparsefx.components.steps.artifacts import (
    EXAMPLES,
    FITTED,
    GROUPS,
    RAW_SCHEMA,
    STOCK_EXAMPLES,
    TRANSFORM_GRAPH,
    TRANSFORMED_EXAMPLES,
)
from sparsefx.components.steps.example_gen.contents import RawContents, raw_contents
from sparsefx.components.steps.step import Folders, Runner, Step
from sparsefx.schemas.errors import SparsefxValueError, quote, warn
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.manifest import WEIGHT, Manifest, ServingEntry, TensorEntry

from .contents import TransformedContents, transformed_contents, with_transformed

if TYPE_CHECKING:
    from .application import Application
    from .outputs import Outputs


class Transform(Step, FunctionConfig, FeatureConfig):
    name: ClassVar = "Transform"
    inputs: ClassVar = (EXAMPLES, RAW_SCHEMA)
    outputs: ClassVar = (TRANSFORM_GRAPH, TRANSFORMED_EXAMPLES)
    imports: ClassVar = (f"{__package__}.analysis", f"{__package__}.application")

    def paths(self) -> list[str]:
        features, function = self.features.values(), self.preprocessing_fn
        paths = [
            path for feature in features for path in feature.paths() if path not in feature.raw().paths()
        ]
        module = function.rpartition(":")[0] if isinstance(function, str) else None
        return paths if module is None else paths + user_code.local_files(module)

    @property
    def is_cacheable(self) -> bool:
        """A user's function can read any file, variable or package, in ways that nothing can watch."""
        return self.preprocessing_fn is None

    def check(self) -> None:
        if isinstance(self.preprocessing_fn, str):
            user_code.check_defined(self.preprocessing_fn)

    def analyze(
        self, source: str, raw: RawContents, folder: str, runner: Runner
    ) -> tuple["Application", "Outputs", str]:
        """Writes the graph into `folder`. Returns what applies it, what it gives, and the fit's identity."""
        from sparsefx.components.export.saved_graph import detach

        from .analysis import Analysis
        from .application import Application
        from .graph import Graph
        from .identity import fit_identity
        from .outputs import Outputs, Plan
        from .vocabularies import write_function_vocabularies

        fields, train = self._fitted(source, raw), raw.splits["train"].shards
        plan = Plan(fields, [*self.features], self.labels, self.preprocessing_fn is not None)
        progress.listener().phase_started("analyzing", None)
        # This also keeps other threads' analyses out, which tf.Transform traces through the same globals.
        with user_imports.loaded(self.preprocessing_fn) as function, writable(folder) as plain:
            analysis = Analysis([*fields.values()], plan.roles, source, train, raw.added is not None)
            write_function_vocabularies(plain, analysis.run(function, raw.specs(), plain, runner))
            detach(saved := files.join(plain, "transform_fn"))
            fit = fit_identity(fields, self.labels, files.join(source, FITTED), saved)
        application = Application(graph := Graph(folder), analysis.fields, source, plan.has_function)
        return application, Outputs(plan, graph, application.output_specs(train[0])), fit

    def run(self, inputs: Folders, outputs: Folders, runner: Runner) -> None:
        from sparsefx.components.export.joined import served_by_keys
        from sparsefx.components.export.served_features import save_features
        from sparsefx.components.records.specs import write_schema

        from .batch_check import refuse_batch_dependence
        from .metadata import inferred_ids, write_metadata
        from .schema_check import check_schema
        from .vocabularies import IdCheck

        graph_folder, folder = outputs[TRANSFORM_GRAPH], outputs[TRANSFORMED_EXAMPLES]
        raw = raw_contents(source := inputs[EXAMPLES])
        fields, train = self._fitted(source, raw), raw.splits["train"].shards
        columns = [column for field in fields.values() for column in field.context.inputs.columns]
        columns += [join.on for join in raw.joins]
        check_schema(inputs[RAW_SCHEMA], raw.specs(), source, inputs.get(STOCK_EXAMPLES), columns, runner)
        application, final, fit = self.analyze(source, raw, graph_folder, runner)
        specs, served = final.specs, final.served
        check = IdCheck.of(final.origins, final.numbered, application, train[0])
        application = dataclasses.replace(application, inspect=check)

        features = served_by_keys(final.served_from.values(), Joins(raw.joins, files.join(source, FITTED)))
        entry, path = _describe_inputs(features), files.join(graph_folder, "serving")
        with concurrent.futures.ThreadPoolExecutor(1) as beside:
            export = entry and beside.submit(
                save_features, final.part or final.graph, features, entry.inputs, served, path
            )
            splits, seen = application.run(raw.splits, specs, folder, runner)
            if export:
                export.result()
        if self.preprocessing_fn:
            runner.map(
                "CheckBatches", [train], functools.partial(refuse_batch_dependence, application), type(None)
            )

        ids = final.untouched_ids | check.ids(seen, specs) | inferred_ids(graph_folder)
        stored = final.stored_specs(ids)
        write_metadata(graph_folder, raw.specs(), stored)
        write_schema(files.join(folder, SCHEMA), stored)
        # These are the vocabularies that name the final features' ids, for readers of a TransformGraph.
        files.link_tree(files.join(source, FITTED, "vocabulary"), files.join(graph_folder, "vocabulary"))
        for name in (outdated := check.outdated(seen)):
            files.remove(files.join(graph_folder, "vocabulary", f"{name}.txt"))
        files.link_tree(files.join(source, GROUPS), files.join(folder, GROUPS))
        contents = TransformedContents(
            splits=splits,
            forms={name: Form.of(spec) for name, spec in specs.items() if name != WEIGHT},
            label_columns=final.label_columns,
            serving=entry,
            ids=ids,
            reads=final.reads,
            outdated=tuple(outdated),
            fit=fit,
        )
        files.write_json(files.join(folder, CONTENTS), contents)

    def _fitted(self, source: str, raw: RawContents) -> dict[str, AnyFitted]:
        absent = [name for name in self.labels if name not in self.features and name not in raw.options]
        if absent and not self.preprocessing_fn:
            raise SparsefxValueError(
                f"label: the examples have no column {quote(absent[0])}.\n  Name one that they have."
            )
        features = {name: feature for name, feature in self.fields.items() if name not in absent}
        options = {name: storable(feature.raw()) for name, feature in features.items()}
        for name in [*options, *raw.options]:
            if (options.get(name), name in self.labels) != (raw.options.get(name), name in raw.labels):
                raise SparsefxValueError(
                    f"feature {quote(name)}: the examples in {source} were made with other options.\n"
                    "  Give every component the same config."
                )
        return fitted_features(features, raw.layouts, files.join(source, FITTED))

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        final, raw = transformed_contents(outputs[TRANSFORMED_EXAMPLES]), stored_features(manifest)
        entries = {
            name: TensorEntry(
                **vars(form),
                kind=raw[name].kind,
                ids=final.ids.get(name),
                coverage=raw[name].coverage,
                vocabulary_outdated=name in final.outdated,
            )
            if name in raw
            else TensorEntry(**vars(form), kind=None, ids=final.ids.get(name))
            for name, form in final.forms.items()
        }
        return dataclasses.replace(
            manifest,
            splits=with_transformed(manifest.splits, final.splits),
            features={name: entry for name, entry in entries.items() if name not in final.label_columns},
            labels={name: entries[name] for name in final.label_columns},
            serving=final.serving,
            reads=final.reads,
            fit=final.fit,
        )


def _describe_inputs(features: Mapping[str, Serving]) -> ServingEntry | None:
    """The form of each column of a request; or None, with a warning, where no graph repeats the features."""
    from sparsefx.components.export.served_features import NotServable, describe_inputs

    try:
        return ServingEntry(inputs=describe_inputs(features))
    except NotServable as error:
        warn(f"serving/ is not written: {error}")
        return None
