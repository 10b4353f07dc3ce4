"""`run`: a config to an output folder, under either orchestrator."""

import dataclasses
import os
import pathlib
from collections.abc import Sequence

from sparsefx.components.config.loading import ConfigLike, expand_source, load_config
from sparsefx.components.config.model import Config
from sparsefx.components.io import files
from sparsefx.components.records.folder import PRIVATE, check_ours, claim
from sparsefx.components.records.manifest import read_manifest
from sparsefx.components.runtime.beam_args import thread_count
from sparsefx.components.runtime.cache import existing_paths
from sparsefx.components.runtime.user_code import check_defined
from sparsefx.components.sources.plan import plan_source
from sparsefx.components.steps.catalog import EXAMPLE_GEN, TRANSFORM
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest, warn
from sparsefx.schemas.manifest import Manifest

from .orchestrators.direct import run_direct
from .orchestrators.tfx import run_on_tfx

ORCHESTRATORS = {"direct": run_direct, "tfx": run_on_tfx}


@dataclasses.dataclass(frozen=True)
class Result:
    out: pathlib.Path | str
    """The output folder: a path, or the URL that was given."""
    manifest: Manifest = dataclasses.field(repr=False)


def run(
    config: ConfigLike,
    out: str | os.PathLike[str] = "out",
    *,
    orchestrator: str = "direct",
    workers: int | None = None,
    beam_args: Sequence[str] = (),
    cache: bool = True,
) -> Result:
    """Runs a pipeline. If it fails, `out` stays as it was.

    Args:
        config: The path of a YAML config, or the same as a dict.
        out: A new or empty folder, or the output of an earlier run.
        orchestrator: "direct", or "tfx" for TFX components under LocalDagRunner.
        workers: The threads that work on shards. The default is one for each core.
        beam_args: Beam's command-line arguments, as for choosing a runner.
        cache: Whether a step is skipped when nothing that it depends on has changed.
    """
    if orchestrator not in ORCHESTRATORS:
        raise SparsefxValueError(
            f"unknown orchestrator {quote(orchestrator)}. {suggest(orchestrator, ORCHESTRATORS)}"
        )
    thread_count(workers, beam_args)
    folder = files.absolute(out)
    check_ours(folder)
    spill = files.join(folder, PRIVATE, "inputs")
    parsed = load_config(config, spill)
    used = check_inputs(parsed)
    with claim(folder):
        ORCHESTRATORS[orchestrator](parsed, folder, workers, tuple(beam_args), cache)
        for path in files.walk(spill) if files.exists(spill) else ():
            if files.join(spill, path) not in used:
                files.remove(files.join(spill, path))
        return result_of(folder)


def check_inputs(config: Config) -> set[str]:
    """Finds the mistakes that need neither Beam nor TensorFlow. Returns the files that the config names."""
    paths = {
        path for step in (EXAMPLE_GEN, TRANSFORM) for path in existing_paths(step, step.settings(config))
    }
    columns = [column for feature in config.fields.values() for column in feature.columns()]
    columns += config.group_columns + ([config.split_by] if config.split_by else [])
    for source in config.sources.values():
        plan_source(expand_source(source), config.read, list(dict.fromkeys(columns)))
    if isinstance(config.preprocessing_fn, str):
        check_defined(config.preprocessing_fn)
    return paths


def result_of(out: str) -> Result:
    """Warns again of all that the steps found, also of those that came from the cache."""
    manifest = read_manifest(out)
    for message in manifest["warnings"]:
        warn(message, stacklevel=3)
    return Result(out if files.is_url(out) else pathlib.Path(out), manifest)
