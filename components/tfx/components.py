"""The TFX components. Each passes its step's part of the config on as JSON, which keeps 1 and 1.0 apart."""

import json
from typing import Any, ClassVar

from sparsefx.components.config.loading import ConfigLike, load_config, refuse_callables
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.steps import catalog
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

from .installation import require_tfx

require_tfx()
with keeping_keras():
    from tfx import types
    from tfx.dsl.components.base import base_beam_component, executor_spec
    from tfx.types import standard_artifacts
    from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter

    from .execution import ContentDriver, StepExecutor


class Vocabulary(types.Artifact):
    """A folder with `<name>.txt` for each feature or label that has terms."""

    TYPE_NAME = "sparsefx.Vocabulary"


class Means(types.Artifact):
    TYPE_NAME = "sparsefx.Means"


ARTIFACT_TYPES = {
    "source": standard_artifacts.Examples,
    "examples": standard_artifacts.Examples,
    "vocabulary": Vocabulary,
    "schema": standard_artifacts.Schema,
    "transform_graph": standard_artifacts.TransformGraph,
    "transformed_examples": standard_artifacts.Examples,
    "episodes": standard_artifacts.Examples,
    "means": Means,
}


def _spec_class(step: catalog.Step, *optional: str) -> type[ComponentSpec]:
    inputs = {
        name: ChannelParameter(type=ARTIFACT_TYPES[name], optional=name in optional)
        for name in (*step.inputs, *optional)
    }
    members = {
        "PARAMETERS": {name: ExecutionParameter(type=str) for name in ("step", "settings")},
        "INPUTS": inputs,
        "OUTPUTS": {name: ChannelParameter(type=ARTIFACT_TYPES[name]) for name in step.outputs},
    }
    return type(f"{step.name}Spec", (ComponentSpec,), members)


class _StepComponent(base_beam_component.BaseBeamComponent):
    STEP: ClassVar[catalog.Step]
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(StepExecutor)
    DRIVER_CLASS = ContentDriver

    def __init__(self, config: ConfigLike, **channels: Any) -> None:
        step, given = self.STEP, {name: channel for name, channel in channels.items() if channel is not None}
        parsed = load_config(config, needs_input=not given)
        refuse_callables(parsed.callables(), "a TFX component")
        if not (settings := step.settings(parsed)):
            section = step.outputs[0]
            raise SparsefxValueError(f"{step.name} needs `{section}` in its config.\n  Add that section.")
        if missing := set(step.inputs) - set(given):
            raise SparsefxTypeError(f"{type(self).__name__} needs the channel `{min(missing)}`.")
        if given and "config" in settings:
            settings["config"].pop("input", None)
        outputs = {name: types.Channel(type=ARTIFACT_TYPES[name]) for name in step.outputs}
        super().__init__(
            spec=self.SPEC_CLASS(step=step.name, settings=json.dumps(settings), **given, **outputs)
        )


class SparseExampleGen(_StepComponent):
    """Gives `examples` and `vocabulary`, from `input` in the config or a stock ExampleGen's `examples`."""

    STEP = catalog.EXAMPLE_GEN
    SPEC_CLASS = _spec_class(STEP, "source")

    def __init__(self, *, config: ConfigLike, examples: Any = None) -> None:
        super().__init__(config, source=examples)


class SpecGen(_StepComponent):
    """Gives the `schema` of `examples`."""

    STEP = catalog.SPEC_GEN
    SPEC_CLASS = _spec_class(STEP, "vocabulary")

    def __init__(self, *, config: ConfigLike, examples: Any, vocabulary: Any = None) -> None:
        super().__init__(config, examples=examples, vocabulary=vocabulary)


class SparseTransform(_StepComponent):
    """Gives `transformed_examples`, and a `transform_graph` with `serving/` and `vocabulary/`."""

    STEP = catalog.TRANSFORM
    SPEC_CLASS = _spec_class(STEP, "vocabulary")

    def __init__(self, *, config: ConfigLike, examples: Any, schema: Any, vocabulary: Any = None) -> None:
        super().__init__(config, examples=examples, schema=schema, vocabulary=vocabulary)


class _AfterTransform(_StepComponent):
    """`transformed_examples` holds all that these read. Other channels are recorded as lineage."""

    def __init__(
        self, *, config: ConfigLike, transformed_examples: Any = None, examples: Any = None, **lineage: Any
    ) -> None:
        if transformed_examples is None:
            transformed_examples, examples = examples, None
        if unknown := set(lineage) - set(self.SPEC_CLASS.INPUTS):
            raise SparsefxTypeError(f"{type(self).__name__} has no channel `{min(unknown)}`.")
        super().__init__(config, transformed_examples=transformed_examples, examples=examples, **lineage)


_LINEAGE = ("examples", "vocabulary", "schema", "transform_graph")


class EpisodeGen(_AfterTransform):
    """Gives `episodes`, with their meta schema in the same folder."""

    STEP = catalog.EPISODE_GEN
    SPEC_CLASS = _spec_class(STEP, *_LINEAGE)


class MeanGen(_AfterTransform):
    """Gives `means`."""

    STEP = catalog.MEAN_GEN
    SPEC_CLASS = _spec_class(STEP, *_LINEAGE)
