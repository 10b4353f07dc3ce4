"""What EpisodeGen's folder says of itself."""

from sparsefx.components.records.shards import Contents
from sparsefx.schemas.manifest import LeftOutTasks
from sparsefx.schemas.record import record


@record
class EpisodeContents(Contents):
    tasks: dict[str, int]
    """By split, the tasks that have enough rows."""
    left_out: dict[str, LeftOutTasks]
