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


def steps_of(config: Config) -> list[Step]:
    """Those that the config asks for, each with its settings."""
    return [step for kind in STEPS.values() if (step := kind.of(config)) is not None]
