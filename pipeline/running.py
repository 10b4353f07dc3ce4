"""`run`: a config to an output folder, under either orchestrator."""

import contextlib
import dataclasses
import html
import os
import pathlib
from collections.abc import Sequence
from typing import Any

from sparsefx.components.config.loading import ConfigLike, load_config, needs_spill
from sparsefx.components.config.stored import storable
from sparsefx.components.io import files
from sparsefx.components.records.folder import INPUTS, check_ours, claim
from sparsefx.components.records.output import read_manifest
from sparsefx.components.runtime.beam_args import thread_count
from sparsefx.components.steps.catalog import steps_of
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest, warn
from sparsefx.schemas.manifest import Manifest
from sparsefx.schemas.record import from_json, to_json

from .orchestrators.cleanup import clean_up, note_contents
from .orchestrators.direct import run_direct
from .orchestrators.tfx import run_on_tfx
from .summary import summary_of

ORCHESTRATORS = ("direct", "tfx")


@dataclasses.dataclass(frozen=True)
class Result:
    """What `run` and `apply` give. A notebook shows it as a summary."""

    out: pathlib.Path | str
    """The output folder: a path, or the URL that was given."""
    manifest: dict[str, Any] = dataclasses.field(repr=False)
    """What manifest.json holds."""

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._summary())

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self._summary())}</pre>"

    def _summary(self) -> str:
        """What a notebook shows."""
        return summary_of(from_json(Manifest, self.manifest), self.out)


def run(
    config: ConfigLike,
    out: str | os.PathLike[str] = "out",
    *,
    orchestrator: str = "direct",
    workers: int | None = None,
    beam_args: Sequence[str] = (),
    cache: bool = True,
) -> Result:
    """Fits a config's features on `train`, and writes every split to an output folder.

    Read the result with `load_dataset` or `load_matrix`. If the run fails, `out` stays as it was.

    Args:
        config: The path of a YAML config, or the same as a dict.
        out: A new or empty folder, or the output of an earlier run, which is replaced.
        orchestrator: `"direct"`, or `"tfx"` to run the steps as TFX components under `LocalDagRunner`.
        workers: The number of threads. The default is one for each core, up to 16.
        beam_args: Beam's command-line arguments, as for choosing a runner.
        cache: Whether a step is skipped when nothing that it depends on has changed. `False` also deletes
            all that is left of earlier results.

    Returns:
        A result with `out`, the folder's path or URL, and `manifest`, its `manifest.json` as a dict.

    Examples:
        >>> features = {"text": {"kind": "text", "weighting": "tfidf"}}
        >>> result = run({"input": "rows.csv", "features": features, "label": "intent"}, "first")
        >>> result.manifest["features"]["text"]["sparse"]
        True
    """
    if orchestrator not in ORCHESTRATORS:
        raise SparsefxValueError(
            f"unknown orchestrator {quote(orchestrator)}. {suggest(orchestrator, ORCHESTRATORS)}"
        )
    thread_count(workers, beam_args)  # Refuses wrong arguments before anything is written.
    folder = files.absolute(out)
    check_ours(folder)
    with contextlib.ExitStack() as claimed:
        spill = files.join(folder, INPUTS)

        def take_folder() -> None:
            claimed.enter_context(claim(folder))
            claimed.callback(files.remove, spill)

        # A mistake in a config leaves no folder behind, unless its data has to be written there first.
        if is_taken := needs_spill(config):
            take_folder()
        parsed = load_config(config, spill)
        steps = steps_of(parsed, folder)
        for step in steps:
            _ = step.files  # A missing file is named before any file is looked into.
        for step in steps:
            step.check()
        if not is_taken:
            take_folder()
        note_contents(folder, parsed)
        if orchestrator == "tfx":
            current = run_on_tfx(parsed, folder, workers, tuple(beam_args), cache)
        else:
            manifest = Manifest.empty().with_config(storable(parsed))
            current = run_direct(steps, manifest, folder, workers, tuple(beam_args), cache)
        clean_up(folder, parsed, current, cache)
        return result_of(folder)


def result_of(out: str) -> Result:
    """The result in `out`. It gives the warnings of all steps, also of those that came from the cache."""
    manifest = read_manifest(out)
    for message in manifest.warnings:
        warn(message, stacklevel=3)
    return Result(out if files.is_url(out) else pathlib.Path(out), to_json(manifest))
