"""One driver and one executor for every step. Neither holds any of a step's logic."""

import json
import logging
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from tfx.dsl.components.base import base_beam_executor, base_driver, base_executor
from tfx.proto import example_gen_pb2
from tfx.proto.orchestration import driver_output_pb2

from sparsefx.components.io import files
from sparsefx.components.records.shards import Contents, read_contents
from sparsefx.components.runtime.cache import TfxResult, intact_entry
from sparsefx.components.steps.artifacts import STOCK_EXAMPLES
from sparsefx.components.steps.catalog import STEPS
from sparsefx.components.steps.execution import execute, key_of
from sparsefx.components.steps.step import Artifact, Step

WORKERS_VARIABLE = "SPARSEFX_WORKERS"
"""The number of threads. As a parameter it would be part of TFX's cache key."""

Channels = Mapping[str, list[Any]]
"""TFX's artifacts, by the names of their channels."""


def uris_of(channels: Channels) -> dict[str, str]:
    return {name: files.absolute(found[0].uri) for name, found in channels.items() if found}


def folders_of(channels: Channels, artifacts: Iterable[Artifact]) -> dict[Artifact, str]:
    uris = uris_of(channels)
    return {artifact: uris[artifact.name] for artifact in artifacts if artifact.name in uris}


def _step_of(properties: Mapping[str, Any]) -> Step:
    return STEPS[properties["step"]].parse(json.loads(properties["settings"]))


def _pointer(step: Step, outputs: Channels, key: str) -> str:
    """The file that says where the last result for a key is."""
    return files.join(os.path.dirname(uris_of(outputs)[step.outputs[0].name]), ".keys", f"{key}.json")


class ContentDriver(base_driver.BaseDriver):
    """Makes TFX's cache, which keys on paths and parameters, depend on content.

    It adds a token to the parameters. The token is the last run's while all that the step reads, and that
    run's output, are unchanged. Otherwise it is new, and TFX finds nothing in its cache.
    """

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        step, token = _step_of(execution_info.exec_properties), uuid.uuid4().hex
        key = key_of(step, sorted(uris_of(execution_info.input_dict).items()))
        if files.exists(pointer := _pointer(step, execution_info.output_dict, key)):
            last = files.read_record(pointer, TfxResult)
            token = last.token if intact_entry(last.outputs[step.outputs[0].name], last.outputs) else token
        output = driver_output_pb2.DriverOutput()
        output.exec_properties["content_key"].string_value = key
        output.exec_properties["result_token"].string_value = token
        return output


class StepExecutor(base_beam_executor.BaseBeamExecutor):
    def __init__(self, context: Any = None) -> None:
        # BaseBeamExecutor's own constructor builds a source distribution of TFX, which no step needs.
        base_executor.BaseExecutor.__init__(self, context)
        self._beam_args = list(getattr(context, "beam_pipeline_args", None) or ())

    def Do(self, input_dict: Channels, output_dict: Channels, exec_properties: dict[str, Any]) -> None:
        step = _step_of(exec_properties)
        inputs, outputs = (
            folders_of(input_dict, (*step.inputs, STOCK_EXAMPLES)),
            folders_of(output_dict, step.outputs),
        )
        workers = int(os.environ[WORKERS_VARIABLE]) if os.environ.get(WORKERS_VARIABLE) else None
        for warning in execute(step, inputs, outputs, self._beam_args, workers).warnings:
            logging.getLogger("sparsefx").warning(warning)
        for declared in (artifact for artifact in step.outputs if artifact.tfx_type == "Examples"):
            (artifact,) = output_dict[declared.name]
            artifact.split_names = json.dumps(
                list(read_contents(outputs[declared], Contents, step.name).splits)
            )
            payload = example_gen_pb2.PayloadFormat.Name(example_gen_pb2.FORMAT_TF_EXAMPLE)
            artifact.set_string_custom_property("payload_format", payload)
            artifact.set_string_custom_property("file_format", "tfrecords_gzip")
        if key := exec_properties.get("content_key"):
            result = TfxResult(token=exec_properties["result_token"], outputs=uris_of(output_dict))
            files.write_json(_pointer(step, output_dict, key), result)
