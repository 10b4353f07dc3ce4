"""The last node of a TFX pipeline, which publishes the output folder."""

import json
import uuid
from typing import Any, ClassVar

from tfx import types
from tfx.dsl.components.base import base_component, base_driver, base_executor, executor_spec
from tfx.proto.orchestration import driver_output_pb2
from tfx.types.component_spec import ChannelParameter, ComponentSpec, ExecutionParameter

from sparsefx.components.config.model import Config
from sparsefx.components.config.stored import storable
from sparsefx.components.io import files
from sparsefx.components.records.manifest import MANIFEST, PRIVATE
from sparsefx.components.steps.catalog import STEPS
from sparsefx.components.tfx import artifact_types
from sparsefx.components.tfx.artifact_types import artifact_type
from sparsefx.components.tfx.execution import Channels, folders_of, uris_of
from sparsefx.components.tfx.in_memory import HoldsSettings
from sparsefx.pipeline.publishing import publish
from sparsefx.schemas.manifest import Manifest

PUBLISHED = "published.json"
"""The file in the private folder that lists the artifacts which the output folder was last made from."""

_ARTIFACTS = [artifact for step in STEPS.values() for artifact in step.outputs]


class _Spec(ComponentSpec):
    PARAMETERS: ClassVar = {name: ExecutionParameter(type=str) for name in ("settings", "out")}
    INPUTS: ClassVar = {a.name: ChannelParameter(type=artifact_type(a), optional=True) for a in _ARTIFACTS}
    OUTPUTS: ClassVar = {"manifest": ChannelParameter(type=artifact_types.Manifest)}


class AlwaysDriver(base_driver.BaseDriver):
    """The output folder can change behind TFX's back, so this node is never taken from the cache."""

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        output = driver_output_pb2.DriverOutput()
        output.exec_properties["result_token"].string_value = uuid.uuid4().hex
        return output


class PublishExecutor(base_executor.BaseExecutor):
    def Do(self, input_dict: Channels, output_dict: Channels, exec_properties: dict[str, Any]) -> None:
        out, folders = exec_properties["out"], folders_of(input_dict, _ARTIFACTS)
        steps = [step for step in STEPS.values() if step.outputs[0] in folders]
        publish(Manifest.empty().with_config(json.loads(exec_properties["settings"])), steps, folders, out)
        files.link(files.join(out, MANIFEST), files.join(uris_of(output_dict)["manifest"], MANIFEST))
        files.write_json(files.join(out, PRIVATE, PUBLISHED), uris_of(input_dict) | uris_of(output_dict))


class Publisher(HoldsSettings, base_component.BaseComponent):
    SPEC_CLASS = _Spec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(PublishExecutor)
    DRIVER_CLASS = AlwaysDriver

    def __init__(self, config: Config, out: str, channels: dict[str, Any]) -> None:
        manifest = types.Channel(type=artifact_types.Manifest)
        published = {name: channel for name, channel in channels.items() if name in _Spec.INPUTS}
        super().__init__(spec=_Spec(settings="", out=out, manifest=manifest, **published))
        self.set_settings(storable(config))
