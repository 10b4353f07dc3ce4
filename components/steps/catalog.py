"""The steps of a pipeline, in the order in which they run."""

from sparsefx.components.config.model import Config

from .episode_gen.step import EpisodeGen
from .example_gen.step import ExampleGen
from .mean_gen.step import MeanGen
from .spec_gen import SpecGen
from .step import Step
from .transform.step import Transform

STEPS: dict[str, type[Step]] = {
    step.name: step for step in (ExampleGen, SpecGen, Transform, EpisodeGen, MeanGen)
}


def steps_of(config: Config, out: str | None = None) -> list[Step]:
    """The steps that the config asks for, each with its settings. `out` is the output folder."""
    steps = (step_type.of(config) for step_type in STEPS.values())
    return [step.model_copy(update={"output": out}) for step in steps if step is not None]
