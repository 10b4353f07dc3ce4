"""EpisodeGen draws few-shot episodes from the transformed rows, and stores each as one tf.Example."""

import dataclasses
from typing import ClassVar

from sparsefx.components.config.sections import EpisodeOptions
from sparsefx.components.io import files
from sparsefx.components.records.shards import CONTENTS, Contents, read_contents
from sparsefx.components.steps.artifacts import EPISODES, TRANSFORMED_EXAMPLES
from sparsefx.components.steps.step import Folders, Runner, Step
from sparsefx.schemas.manifest import EpisodesEntry, EpisodeSplit, LeftOutTasks, Manifest
from sparsefx.schemas.record import record


@record
class EpisodeContents(Contents):
    tasks: dict[str, int]
    """By split, the tasks that have enough rows."""
    left_out: dict[str, LeftOutTasks]


class EpisodeGen(Step):
    name: ClassVar = "EpisodeGen"
    inputs: ClassVar = (TRANSFORMED_EXAMPLES,)
    outputs: ClassVar = (EPISODES,)

    episodes: EpisodeOptions

    def run(self, inputs: Folders, outputs: Folders, runner: Runner) -> None:
        from .episodes import write_episodes

        folder = outputs[EPISODES]
        splits, tasks, left_out = write_episodes(self.episodes, inputs[TRANSFORMED_EXAMPLES], folder, runner)
        contents = EpisodeContents(splits=splits, tasks=tasks, left_out=left_out)
        files.write_json(files.join(folder, CONTENTS), contents)

    @classmethod
    def describe(cls, manifest: Manifest, outputs: Folders) -> Manifest:
        contents = read_contents(outputs[EPISODES], EpisodeContents, cls.name)
        splits = {
            name: EpisodeSplit(
                rows=split.rows,
                shards=split.entries(EPISODES.name),
                tasks=contents.tasks[name],
                left_out=contents.left_out[name],
            )
            for name, split in contents.splits.items()
        }
        return dataclasses.replace(manifest, episodes=EpisodesEntry(splits=splits))
