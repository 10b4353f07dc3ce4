"""The steps as data: what each takes and gives, and which part of the config it reads.

A step gets its settings and nothing else of the config, so its cache key cannot miss what it depends on.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from sparsefx.components.config.loading import expand_source
from sparsefx.components.config.model import Config
from sparsefx.components.features import Category
from sparsefx.components.io import files
from sparsefx.components.io.paths import source_files
from sparsefx.components.runtime.user_code import local_files
from sparsefx.schemas.errors import SparsefxValueError

Settings = dict[str, Any]
Folders = Mapping[str, str]
SCHEMA = "schema.pbtxt"


@dataclasses.dataclass(frozen=True)
class Step:
    name: str
    module: str
    """Holds `run(settings, inputs, outputs, runner)`. It is imported only when the step has to run."""
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    settings: Callable[[Config], Settings]
    """Empty where the config does not ask for the step."""
    paths: Callable[[Settings], list[str]] = lambda settings: []
    """The files that the settings name."""


def stock_input(config: dict[str, Any], examples: str | None) -> dict[str, Any]:
    """`config`, reading the splits of a stock component's Examples where there are any."""
    if examples is None:
        return config
    splits = [name.removeprefix("Split-") for name in files.list_dir(examples) if name.startswith("Split-")]
    if "train" not in splits:
        raise SparsefxValueError(f"{examples} has no split `train`.\n  Name one so in the ExampleGen before.")
    folders = {split: files.join(examples, f"Split-{split}") for split in splits}
    sources = {split: [files.join(f, name) for name in files.list_dir(f)] for split, f in folders.items()}
    return config | {"input": sources, "read": {"format": "tfrecord"}}


def _pick(config: Config, *keys: str) -> Settings:
    return {key: value for key, value in config.to_dict().items() if key in keys}


def _raw_settings(config: Config) -> Settings:
    return _pick(config, "label") | {
        "features": {name: f.raw_options() for name, f in config.features.items()}
    }


def _example_settings(config: Config) -> Settings:
    # Keeping these costs little, and episodes or means by one of them can then be added without a rerun.
    likely = [f for name, f in config.fields.items() if f.kind == "label" or isinstance(f, Category)]
    return {
        "config": _raw_settings(config) | _pick(config, "input", "split", "split_by", "seed", "read"),
        "kept_columns": sorted({*config.group_columns, *(feature.column for feature in likely)}),
    }


def _example_paths(settings: Settings) -> list[str]:
    config = Config.parse(settings["config"])
    paths = [path for source in config.sources.values() for path in source_files(expand_source(source))]
    return paths + [path for feature in config.features.values() for path in feature.paths()]


def _transform_paths(settings: Settings) -> list[str]:
    function = settings.get("preprocessing_fn")
    paths = [feature["idf"] for feature in settings["features"].values() if feature.get("idf")]
    return paths + (local_files(function.rpartition(":")[0]) if isinstance(function, str) else [])


EXAMPLE_GEN = Step(
    "ExampleGen", "example_gen.step", (), ("examples", "vocabulary"), _example_settings, _example_paths
)
SPEC_GEN = Step("SpecGen", "spec_gen", ("examples",), ("schema",), _raw_settings)
TRANSFORM = Step(
    "Transform",
    "transform.step",
    ("examples", "schema"),
    ("transform_graph", "transformed_examples"),
    lambda config: _pick(config, "features", "label", "preprocessing_fn"),
    _transform_paths,
)
EPISODE_GEN = Step(
    "EpisodeGen",
    "episode_gen.episodes",
    ("transformed_examples",),
    ("episodes",),
    lambda c: _pick(c, "episodes").get("episodes") or {},
)
MEAN_GEN = Step(
    "MeanGen",
    "mean_gen.means",
    ("transformed_examples",),
    ("means",),
    lambda c: _pick(c, "means").get("means") or {},
)

STEPS = {step.name: step for step in (EXAMPLE_GEN, SPEC_GEN, TRANSFORM, EPISODE_GEN, MEAN_GEN)}
