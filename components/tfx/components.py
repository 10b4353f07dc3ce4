"""The TFX components. Each passes its step's settings on as JSON, which keeps 1 and 1.0 apart."""

import json
from types import new_class
from typing import Any, ClassVar

from sparsefx.components.config.loading import ConfigLike, load_config, refuse_callables
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.steps import artifacts
from sparsefx.components.steps.catalog import STEPS
from sparsefx.components.steps.step import Artifact, Step
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError

from .artifact_types import artifact_type
from .in_memory import HoldsSettings

with keeping_keras():
    from tfx import types
    from tfx.dsl.components.base import base_beam_component, executor_spec
    from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter

    from .execution import ContentDriver, StepExecutor, step_type


class _StepComponent(HoldsSettings, base_beam_component.BaseBeamComponent):
    STEP: ClassVar[type[Step]]
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(StepExecutor)
    DRIVER_CLASS = ContentDriver

    def __init_subclass__(cls, step: str | None = None, optional: tuple[Artifact, ...] = ()) -> None:
        """Derives the component's spec from what its step declares."""
        if step is None:
            return
        cls.STEP = STEPS[step]
        inputs, outputs = (*cls.STEP.inputs, *optional), step_type(step, has_episodes=True).outputs
        members = {
            "PARAMETERS": {name: ExecutionParameter(type=str) for name in ("step", "settings")},
            "INPUTS": {
                a.name: ChannelParameter(type=artifact_type(a), optional=a in optional) for a in inputs
            },
            "OUTPUTS": {
                a.name: ChannelParameter(type=artifact_type(a), optional=a not in cls.STEP.outputs)
                for a in outputs
            },
        }
        cls.SPEC_CLASS = type(f"{step}Spec", (ComponentSpec,), members)
        _COMPONENTS.setdefault(step, cls)

    def __init__(self, config: ConfigLike, **channels: Any) -> None:
        given = {name: channel for name, channel in channels.items() if channel is not None}
        has_rows = bool(given.keys() - {artifacts.EXTENDED.name})
        parsed = load_config(config, needs_input=not has_rows)
        refuse_callables(parsed.callables(), "a TFX component")
        if (step := step_type(self.STEP.name, parsed.episodes is not None).of(parsed)) is None:
            section = next(key for key, field in self.STEP.model_fields.items() if field.is_required())
            raise SparsefxValueError(
                f"{self.STEP.name} needs `{section}` in its config.\n  Add that section."
            )
        if missing := {artifact.name for artifact in step.inputs} - set(given):
            raise SparsefxTypeError(f"{type(self).__name__} needs the channel `{min(missing)}`.")
        # Where a channel brings the rows, the config's `input` must not enter the cache key.
        settings = {key: value for key, value in step.to_dict().items() if key != "input" or not has_rows}
        outputs = {a.name: types.Channel(type=artifact_type(a)) for a in step.outputs}
        super().__init__(spec=self.SPEC_CLASS(step=step.name, settings="", **given, **outputs))
        self.set_settings(settings)

    def publish_to(self, out: str | None) -> None:
        """Tells the step of the output folder, so that it takes none of that folder's files for its input."""
        self.set_settings(json.loads(self.exec_properties["settings"]) | {"output": out})


_COMPONENTS: dict[str, type[_StepComponent]] = {}


def component_of(step: str) -> Any:
    """The public component of a step, or else one made from the step's declaration."""
    return _COMPONENTS.get(step) or new_class(step, (_StepComponent,), {"step": step})


class SparseExampleGen(
    _StepComponent, step="ExampleGen", optional=(artifacts.STOCK_EXAMPLES, artifacts.EXTENDED)
):
    """The TFX component that reads the input, fits vocabularies, and writes raw tf.Examples.

    Its outputs are `examples` and `vocabulary`.

    Args:
        config: The path of a YAML config, or the same as a dict, which may hold matrices, frames and fitted
            vectorizers. Give every component the same one.
        examples: A stock ExampleGen's channel, in place of `input` in the config.
        extends: A channel with an earlier run's `vocabulary`, as a Resolver finds it, whose ids are kept. It
            may be empty, as on the first run.

    Examples:
        >>> config = {"input": "rows.csv", "features": {"text": {"kind": "text"}}}
        >>> sorted(SparseExampleGen(config=config).outputs)
        ['examples', 'vocabulary']
    """

    def __init__(self, *, config: ConfigLike, examples: Any = None, extends: Any = None) -> None:
        super().__init__(config, source=examples, extends=extends)


class SpecGen(_StepComponent, step="SpecGen", optional=(artifacts.VOCABULARY,)):
    """The TFX component that derives the schema of the raw examples.

    Its output is `schema`. With `episodes` in the config, it also gives the episodes' `meta_schema`.

    Args:
        config: The config that `SparseExampleGen` got.
        examples: The `examples` of `SparseExampleGen`, or of a stock ExampleGen.
        vocabulary: The `vocabulary` of `SparseExampleGen`. It is only recorded as lineage.

    Examples:
        >>> config = {"input": "rows.csv", "features": {"text": {"kind": "text"}}}
        >>> examples = SparseExampleGen(config=config).outputs["examples"]
        >>> schema = SpecGen(config=config, examples=examples).outputs["schema"]
    """

    def __init__(self, *, config: ConfigLike, examples: Any, vocabulary: Any = None) -> None:
        super().__init__(config, examples=examples, vocabulary=vocabulary)


class SparseTransform(_StepComponent, step="Transform", optional=(artifacts.VOCABULARY,)):
    """The TFX component that scales and weighs the raw examples, with tf.Transform.

    Its outputs are `transformed_examples`, and a `transform_graph` with `serving/` and `vocabulary/`.

    Args:
        config: The config that `SparseExampleGen` got.
        examples: The `examples` of `SparseExampleGen`, or of a stock ExampleGen.
        schema: The `schema` of `SpecGen`, or another Schema. It is refused if it disagrees with the examples.
        vocabulary: The `vocabulary` of `SparseExampleGen`. It is only recorded as lineage.

    Examples:
        >>> config = {"input": "rows.csv", "features": {"text": {"kind": "text"}}}
        >>> examples = SparseExampleGen(config=config).outputs["examples"]
        >>> schema = SpecGen(config=config, examples=examples).outputs["schema"]
        >>> transform = SparseTransform(config=config, examples=examples, schema=schema)
    """

    def __init__(self, *, config: ConfigLike, examples: Any, schema: Any, vocabulary: Any = None) -> None:
        super().__init__(config, examples=examples, schema=schema, vocabulary=vocabulary)


class _AfterTransform(_StepComponent):
    """A component that reads only `transformed_examples`. Other channels are recorded as lineage."""

    def __init__(
        self, *, config: ConfigLike, transformed_examples: Any = None, examples: Any = None, **lineage: Any
    ) -> None:
        if transformed_examples is None:
            transformed_examples, examples = examples, None
        if unknown := set(lineage) - set(self.SPEC_CLASS.INPUTS):
            raise SparsefxTypeError(f"{type(self).__name__} has no channel `{min(unknown)}`.")
        super().__init__(config, transformed_examples=transformed_examples, examples=examples, **lineage)


_LINEAGE = (artifacts.EXAMPLES, artifacts.VOCABULARY, artifacts.RAW_SCHEMA, artifacts.TRANSFORM_GRAPH)


class EpisodeGen(_AfterTransform, step="EpisodeGen", optional=_LINEAGE):
    """The TFX component that groups the final rows into episodes, for few-shot learning.

    Its output is `episodes`, with their meta schema in the same folder.

    Args:
        config: The config that `SparseExampleGen` got, which must have `episodes`.
        transformed_examples: The `transformed_examples` of `SparseTransform`.
        examples: Another name for `transformed_examples`, as stock components call it.
        **lineage: Other channels of the earlier components. They are only recorded as lineage.

    Examples:
        >>> from tfx.types import Channel, standard_artifacts
        >>> episodes = {"task": "intent", "train_samples": 5, "val_samples": 1}
        >>> config = {"features": {"text": {"kind": "text"}}, "episodes": episodes}
        >>> node = EpisodeGen(config=config, transformed_examples=Channel(standard_artifacts.Examples))
    """


class MeanGen(_AfterTransform, step="MeanGen", optional=_LINEAGE):
    """The TFX component that averages features over groups of the final rows.

    Its output is `means`, which `load_means` reads.

    Args:
        config: The config that `SparseExampleGen` got, which must have `means`.
        transformed_examples: The `transformed_examples` of `SparseTransform`.
        examples: Another name for `transformed_examples`, as stock components call it.
        **lineage: Other channels of the earlier components. They are only recorded as lineage.

    Examples:
        >>> from tfx.types import Channel, standard_artifacts
        >>> config = {"features": {"text": {"kind": "text"}}, "means": {"by": "intent", "features": ["text"]}}
        >>> node = MeanGen(config=config, transformed_examples=Channel(standard_artifacts.Examples))
    """
