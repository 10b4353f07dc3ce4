"""EpisodeGen draws few-shot episodes from the transformed rows, and stores each as one tf.Example."""

import dataclasses
from typing import TYPE_CHECKING, ClassVar

from sparsefx.components.config.sections import EpisodeOptions
from sparsefx.components.records.shards import read_contents
from sparsefx.components.steps.artifacts import EPISODES, TRANSFORMED_EXAMPLES
from sparsefx.components.steps.step import Folders, Step
from sparsefx.schemas.manifest import EpisodesEntry, EpisodeSplit, Manifest

from .contents import EpisodeContents

if TYPE_CHECKING:
    from sparsefx.components.runtime.runner import Runner


class EpisodeGen(Step):
    name: ClassVar = "EpisodeGen"
    inputs: ClassVar = (TRANSFORMED_EXAMPLES,)
    outputs: ClassVar = (EPISODES,)

    episodes: EpisodeOptions

    def run(self, inputs: Folders, outputs: Folders, runner: "Runner") -> None:
        from .episodes import write_episodes

        write_episodes(self.episodes, inputs[TRANSFORMED_EXAMPLES], outputs[EPISODES], runner)

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        found = read_contents(outputs[EPISODES], EpisodeContents, cls.name)
        splits = {
            name: EpisodeSplit(
                rows=split.rows,
                shards=split.entries(EPISODES.name),
                tasks=found.tasks[name],
                left_out=found.left_out[name],
            )
            for name, split in found.splits.items()
        }
        return dataclasses.replace(manifest, episodes=EpisodesEntry(splits=splits))
