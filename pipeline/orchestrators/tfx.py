"""The steps as a TFX pipeline, and the `tfx` orchestrator, which runs it under LocalDagRunner."""

import os
from collections.abc import Sequence
from typing import Any

from sparsefx.components.config.loading import ConfigLike, load_config, refuse_callables
from sparsefx.components.config.model import Config
from sparsefx.components.io import files
from sparsefx.components.records.folder import INPUTS, check_ours
from sparsefx.components.records.manifest import PRIVATE
from sparsefx.components.runtime.beam_args import is_local
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.steps.catalog import steps_of
from sparsefx.components.steps.spec_gen import SpecGen
from sparsefx.components.tfx.installation import require_tfx
from sparsefx.schemas.errors import SparsefxValueError


def create_components(
    config: ConfigLike,
    *,
    out: str | os.PathLike[str] | None = None,
    examples: Any = None,
    extends: Any = None,
) -> list[Any]:
    """Makes the TFX components that a config asks for, to put into a TFX `Pipeline` of your own.

    Args:
        config: The path of a YAML config, or the same as a dict.
        out: An output folder. If it is given, a last node publishes the result there.
        examples: A channel of stock Examples, in place of `input` in the config.
        extends: A channel with an earlier run's `vocabulary`, whose ids then keep their meaning.

    Returns:
        The components in order, with their channels connected.

    Examples:
        >>> config = {"input": "rows.csv", "features": {"text": {"kind": "text"}}}
        >>> [node.id for node in create_components(config, out="published")]
        ['SparseExampleGen', 'SpecGen', 'SparseTransform', 'Publisher']
    """
    return _nodes(load_config(config, needs_input=examples is None), out, examples, extends)


def _nodes(
    parsed: Config,
    out: str | os.PathLike[str] | None,
    examples: Any = None,
    extends: Any = None,
    with_meta_schema: bool = True,
) -> list[Any]:
    folder = None if out is None else files.absolute(out)
    refuse_callables(parsed.callables(), "a TFX pipeline")
    if folder:
        check_ours(folder)
    require_tfx()
    with keeping_keras():
        from sparsefx.components.tfx.components import component_of

        from .tfx_publisher import Publisher

    nodes: list[Any] = []
    channels: dict[str, Any] = {}
    for step in steps_of(parsed):
        inputs = (
            {a.name: channels[a.name] for a in step.inputs}
            if nodes
            else {"examples": examples, "extends": extends}
        )
        sees_episodes = with_meta_schema or not isinstance(step, SpecGen)
        config = parsed if sees_episodes else parsed.model_copy(update={"episodes": None})
        nodes.append(component_of(step.name)(config=config, **inputs))
        nodes[-1].publish_to(folder)
        channels.update(nodes[-1].outputs)
    return [*nodes, Publisher(parsed, folder, channels)] if folder else nodes


def create_pipeline(
    config: ConfigLike,
    pipeline_root: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    name: str = "sparsefx",
    metadata_path: str | os.PathLike[str] | None = None,
    beam_args: Sequence[str] = (),
    cache: bool = True,
) -> Any:
    """Makes a TFX `Pipeline` of a config, for any TFX runner.

    Args:
        config: The path of a YAML config, or the same as a dict.
        pipeline_root: The folder in which TFX keeps the artifacts.
        out: An output folder. If it is given, a last node publishes the result there.
        name: The pipeline's name.
        metadata_path: ML Metadata's SQLite file. It defaults to `metadata.sqlite` in a local root.
        beam_args: Beam's command-line arguments, as for choosing a runner.
        cache: Whether a node is skipped when nothing that it depends on has changed. On Kubeflow none is.

    Examples:
        >>> config = {"input": "rows.csv", "features": {"text": {"kind": "text"}}}
        >>> [node.id for node in create_pipeline(config, "artifacts").components]
        ['SparseExampleGen', 'SpecGen', 'SparseTransform']
    """
    root = files.absolute(pipeline_root)
    is_local(beam_args)  # Refuses wrong arguments before any node is made.
    nodes = create_components(load_config(config, files.join(root, INPUTS)), out=out)
    return _pipeline(nodes, name, root, metadata_path, beam_args, cache)


def _pipeline(
    nodes: list[Any],
    name: str,
    root: str,
    metadata_path: str | os.PathLike[str] | None,
    beam_args: Sequence[str],
    cache: bool,
) -> Any:
    with keeping_keras():
        from tfx.orchestration import metadata

        from sparsefx.components.tfx.execution import ContentCachedPipeline

    if metadata_path is None and not files.is_url(root):
        metadata_path = files.join(root, "metadata.sqlite")
    connection = metadata_path and metadata.sqlite_metadata_connection_config(files.absolute(metadata_path))
    return ContentCachedPipeline(
        name, root, connection, components=nodes, enable_cache=cache, beam_pipeline_args=list(beam_args)
    )


def run_on_tfx(
    config: Config, out: str, workers: int | None, beam_args: Sequence[str], cache: bool
) -> set[str]:
    """Runs the steps as a TFX pipeline, and returns the folders of their results."""
    if files.is_url(out):
        raise SparsefxValueError(
            f"The tfx orchestrator keeps SQLite in the output folder, and {out} is not local.\n"
            "  Use the direct orchestrator, or `create_pipeline` with a `metadata_path`."
        )
    root, database = files.join(out, PRIVATE, "tfx"), files.join(out, PRIVATE, "metadata.sqlite")
    # Nobody can take `meta_schema` from this pipeline, and it would cost a second analysis.
    nodes = _nodes(config, out, with_meta_schema=False)
    pipeline = _pipeline(nodes, "sparsefx", root, database, beam_args, cache)
    with keeping_keras():
        from tfx.orchestration.local.local_dag_runner import LocalDagRunner

        from sparsefx.components.tfx.execution import with_workers

        from .tfx_publisher import PUBLISHED

        with with_workers(workers):
            LocalDagRunner().run(pipeline)
    return set(files.read_json(files.join(out, PRIVATE, PUBLISHED)).values())
