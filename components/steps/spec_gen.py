"""SpecGen: the specs of one raw row, derived from what ExampleGen found, stored as a TFMD schema."""

from typing import ClassVar, Self

from sparsefx.components.config.model import Config, FeatureConfig, FunctionConfig
from sparsefx.components.config.sections import EpisodeOptions
from sparsefx.components.io import files
from sparsefx.components.records.shards import SCHEMA

from .artifacts import EXAMPLES, META_SCHEMA, RAW_SCHEMA
from .example_gen.contents import raw_contents
from .step import Folders, Runner, Step
from .transform.step import Transform


class SpecGen(Step, FeatureConfig):
    name: ClassVar = "SpecGen"
    inputs: ClassVar = (EXAMPLES,)
    outputs: ClassVar = (RAW_SCHEMA,)
    # An import cannot be broken off. TensorFlow's slowest part comes apart, so an early error need not wait.
    imports: ClassVar = ("ml_dtypes", "tensorflow")

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls.taking(config, features={name: feature.raw() for name, feature in config.features.items()})

    def run(self, inputs: Folders, outputs: Folders, runner: Runner) -> None:
        from sparsefx.components.records.specs import write_schema

        write_schema(files.join(outputs[RAW_SCHEMA], SCHEMA), raw_contents(inputs[EXAMPLES]).specs())


class MetaSpecGen(Step, FunctionConfig, FeatureConfig):
    """SpecGen under TFX, where the config has `episodes`. An output folder has their specs from EpisodeGen.

    Episodes hold transformed rows, and only the transform graph knows their shapes. So this builds one too.
    """

    name: ClassVar = SpecGen.name
    inputs: ClassVar = SpecGen.inputs
    outputs: ClassVar = (RAW_SCHEMA, META_SCHEMA)

    episodes: EpisodeOptions

    @classmethod
    def of(cls, config: Config) -> Self | None:
        if config.episodes is None:
            return None
        # The draws change no spec, and a new Schema would make TFX run Transform again.
        shape = {
            key: value for key, value in config.episodes.to_dict().items() if key not in ("count", "seed")
        }
        return cls.taking(config, episodes=EpisodeOptions.parse(shape))

    def paths(self) -> list[str]:
        return Transform.taking(self).paths()

    @property
    def is_cacheable(self) -> bool:
        return Transform.taking(self).is_cacheable

    def run(self, inputs: Folders, outputs: Folders, runner: Runner) -> None:
        from sparsefx.components.records.specs import write_schema

        from .episode_gen.specs import Episode
        from .transform.metadata import inferred_ids

        SpecGen.taking(self).run(inputs, outputs, runner)
        source, graph = inputs[EXAMPLES], files.join(runner.scratch, "graph")
        _, final, _ = Transform.taking(self).analyze(source, raw_contents(source), graph, runner)
        row = final.stored_specs(final.untouched_ids | inferred_ids(graph))
        episode = Episode(self.episodes, row, final.label_columns)
        write_schema(files.join(outputs[META_SCHEMA], SCHEMA), episode.specs)
