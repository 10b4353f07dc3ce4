"""`run_component`: a component and those before it, with no pipeline and no metadata store."""

import os
import tempfile
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.io.scratch import process_folder
from sparsefx.components.records.output import read_manifest
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.schemas.errors import SparsefxTypeError, SparsefxValueError, warn

from .in_memory import HoldsSettings
from .installation import require_tfx

require_tfx()
with keeping_keras():
    from tfx.dsl.components.base import base_beam_executor, base_driver, base_node
    from tfx.dsl.components.common.importer import Importer
    from tfx.orchestration import data_types_utils
    from tfx.orchestration.portable.data_types import ExecutionInfo

    from .execution import Channels, StepExecutor, earlier_result, set_properties, step_of

# Left to choose, a stock component would first try to download Beam's Prism runner.
_BEAM_ARGS = ["--runner=FnApiRunner"]


def run_component(component: Any, folder: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Runs a TFX component and those before it, with no pipeline and no metadata store.

    Args:
        component: One of ours or a stock one. Its channels come from other components or an Importer, or hold
            artifacts already.
        folder: Where the artifacts go, such as pytest's `tmp_path`. A later call with the same folder reuses
            the results of our components, if nothing has changed. The default is a temporary folder that
            lasts as long as the process.

    Returns:
        The component's output artifacts, by their names.

    Examples:
        >>> from sparsefx.components import load_vocabulary
        >>> config = {"input": {"text": ["fig kiwi"]}, "features": {"text": {"kind": "text"}}}
        >>> artifacts = run_component(SparseExampleGen(config=config))
        >>> load_vocabulary(artifacts["vocabulary"], "text")
        ['fig', 'kiwi']
    """
    if not isinstance(component, base_node.BaseNode):
        raise SparsefxTypeError(
            f"A {type(component).__name__} cannot be run.\n  Pass a component, such as a SpecGen."
        )
    launches = _Launches(files.absolute(folder or tempfile.mkdtemp(dir=process_folder())))
    with keeping_keras():
        outputs = launches.outputs_of(component)
    for message in launches.warnings:
        warn(message, stacklevel=2)
    return {name: artifact for name, (artifact,) in outputs.items()}


class _Launches:
    def __init__(self, root: str) -> None:
        self._root, self._done = root, dict[Any, Channels]()
        self.warnings: dict[str, None] = {}

    def outputs_of(self, node: Any) -> Channels:
        if node not in self._done:
            for earlier in node.upstream_nodes:
                self.outputs_of(earlier)
            self._done[node] = self._run(node)
        return self._done[node]

    def _artifacts_in(self, channel: Any) -> list[Any]:
        if producer := getattr(channel, "producer_component", None):
            return self.outputs_of(producer)[channel.output_key]
        return list(channel.get())

    def _run(self, node: Any) -> Channels:
        if isinstance(node, Importer):
            return {name: [_imported(channel, node)] for name, channel in node.outputs.items()}
        if not hasattr(node, "spec"):
            raise SparsefxValueError(
                f"{node.id} needs a metadata store, and `run_component` has none.\n"
                "  In its place, pass a channel of artifacts: `Channel(type).set_artifacts([artifact])`."
            )
        inputs = {name: self._artifacts_in(channel) for name, channel in node.inputs.items()}
        for name in (name for name in inputs if not inputs[name] and not node.spec.is_optional_input(name)):
            raise SparsefxValueError(
                f"{node.id}: the channel `{name}` is empty.\n"
                "  Pass a component's output, or `Channel(type).set_artifacts([artifact])`."
            )
        if isinstance(node, HoldsSettings):
            node.use_root(self._root)
        outputs, work = self._new_outputs(node)
        properties = {key: value for key, value in node.exec_properties.items() if value is not None}
        if node.driver_class is not base_driver.BaseDriver:
            info = ExecutionInfo(input_dict=inputs, output_dict=outputs, exec_properties=properties)
            driven = node.driver_class(None).run(info)
            properties |= data_types_utils.build_value_dict(driven.exec_properties)
            for name, channel in driven.output_artifacts.items():
                outputs[name][0].set_mlmd_artifact(channel.artifacts[0])
        executor = node.executor_spec.executor_class
        step = step_of(properties) if executor is StepExecutor else None
        if step and (earlier := earlier_result(step, outputs, properties["content_key"])):
            for name, (artifact,) in outputs.items():
                artifact.uri = earlier.outputs[name]
            set_properties(step, inputs, outputs)
        else:
            for (artifact,) in outputs.values():
                files.make_dirs(artifact.uri)
            context = base_beam_executor.BaseBeamExecutor.Context(_BEAM_ARGS, tmp_dir=work, unique_id=node.id)
            executor(context).Do(inputs, outputs, properties)
        if step:
            self.warnings |= dict.fromkeys(read_manifest(outputs[step.outputs[0].name]).warnings)
        return outputs

    def _new_outputs(self, node: Any) -> tuple[Channels, str]:
        """Artifacts in folders that no earlier call has used, and a folder for the executor's own files."""
        outputs = {name: [channel.type()] for name, channel in node.outputs.items()}
        home = files.join(self._root, node.id)
        number = 1
        while any(files.exists(files.join(home, name, str(number))) for name in outputs):
            number += 1
        for name, (artifact,) in outputs.items():
            artifact.uri = files.join(home, name, str(number))
        return outputs, files.join(home, ".system", str(number))


def _imported(channel: Any, importer: Any) -> Any:
    artifact = channel.type()
    artifact.uri = importer.exec_properties["artifact_uri"]
    for name, value in channel.additional_properties.items():
        setattr(artifact, name, value)
    return artifact
