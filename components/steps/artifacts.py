"""The folders that pass between the built-in steps."""

from sparsefx.components.io import files
from sparsefx.components.records.manifest import FITTED_PARTS, PARQUET, SCHEMA_FILES
from sparsefx.components.records.shards import CONTENTS

from .step import Artifact

FITTED = "fitted"
"""In ExampleGen's examples: the `vocabulary`, `embeddings` and `assets` of the output folder."""

TRAIN_STATISTICS = "statistics.npz"
"""In ExampleGen's examples: what Transform makes its constants of."""

GROUPS = "groups"
"""The working files beside the shards, with the input columns that group their rows."""

ARROW = "arrow"
"""The working files beside the raw shards, with the same rows as Arrow."""

_WORKING_FILES: dict[str, str | None] = dict.fromkeys([CONTENTS, TRAIN_STATISTICS, f"{GROUPS}/", f"{ARROW}/"])

STOCK_EXAMPLES = Artifact("source", "Examples")
EXAMPLES = Artifact("examples", "Examples", _WORKING_FILES | {f"{FITTED}/": "", "columns/": "columns/"})
VOCABULARY = Artifact("vocabulary", "Vocabulary")
EXTENDED = Artifact("extends", "Vocabulary")
RAW_SCHEMA = Artifact("schema", "Schema")
META_SCHEMA = Artifact("meta_schema", "Schema", {"": "episodes/"})
_FIT = (*FITTED_PARTS, *SCHEMA_FILES.values())
TRANSFORM_GRAPH = Artifact(
    "transform_graph", "TransformGraph", {"serving/": "serving/", "vocabulary/": None}, _FIT
)
TRANSFORMED_EXAMPLES = Artifact(
    "transformed_examples", "Examples", _WORKING_FILES | {f"{PARQUET}/": f"{PARQUET}/"}, (*_FIT, "columns/")
)
EPISODES = Artifact("episodes", "Examples", _WORKING_FILES)
MEANS = Artifact("means", "Means", _WORKING_FILES)

_SPANS = "spans.json"
"""Lists several folders of stock Examples, as the one folder that a step takes."""


def write_spans(folder: str, spans: list[str]) -> None:
    files.write_json(files.join(folder, _SPANS), spans)


def stock_splits(folder: str) -> dict[str, list[str]]:
    """The files of each split, span after span."""
    splits: dict[str, list[str]] = {}
    for span in files.read_json(path) if files.exists(path := files.join(folder, _SPANS)) else [folder]:
        for name in files.list_dir(span):
            if name.startswith("Split-"):
                paths = [files.join(span, name, file) for file in files.list_dir(files.join(span, name))]
                splits.setdefault(name.removeprefix("Split-"), []).extend(paths)
    return splits
