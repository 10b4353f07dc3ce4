"""One driver and one executor for every step. Neither holds any of a step's logic."""

import json
import logging
import os
import uuid
from typing import Any

from tfx.dsl.components.base import base_beam_executor, base_driver, base_executor
from tfx.proto import example_gen_pb2
from tfx.proto.orchestration import driver_output_pb2
from tfx.types import standard_artifacts

from sparsefx.components.io import files
from sparsefx.components.records.shards import CONTENTS
from sparsefx.components.runtime.cache import cache_key, execute, intact_seal
from sparsefx.components.steps.catalog import STEPS

WORKERS_VARIABLE = "SPARSEFX_WORKERS"
"""The number of threads. As a parameter it would be part of TFX's cache key."""


def folders_of(artifacts: dict[str, list[Any]]) -> dict[str, str]:
    return {name: files.absolute(found[0].uri) for name, found in artifacts.items() if found}


def _pointer(first_output: str, key: str) -> str:
    """The file that says where the last result for a key is."""
    return files.join(os.path.dirname(first_output), ".keys", f"{key}.json")


class ContentDriver(base_driver.BaseDriver):
    """Makes TFX's cache, which keys on paths and parameters, depend on content.

    It adds a token to the parameters. The token is the last run's while all that the step reads, and that
    run's output, are unchanged. Otherwise it is new, and TFX finds nothing in its cache.
    """

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        properties = execution_info.exec_properties
        step = STEPS[properties["step"]]
        key = cache_key(
            step, json.loads(properties["settings"]), sorted(folders_of(execution_info.input_dict).items())
        )
        pointer = _pointer(folders_of(execution_info.output_dict)[step.outputs[0]], key)
        last = files.read_json(pointer) if files.exists(pointer) else None
        reusable = last and intact_seal(step, last["outputs"])
        output = driver_output_pb2.DriverOutput()
        output.exec_properties["content_key"].string_value = key
        output.exec_properties["result_token"].string_value = (
            last["token"] if last and reusable else uuid.uuid4().hex
        )
        return output


class StepExecutor(base_beam_executor.BaseBeamExecutor):
    def __init__(self, context: Any = None) -> None:
        # BaseBeamExecutor's own constructor builds a source distribution of TFX, which no step needs.
        base_executor.BaseExecutor.__init__(self, context)
        self._beam_args = list(getattr(context, "beam_pipeline_args", None) or ())

    def Do(
        self, input_dict: dict[str, Any], output_dict: dict[str, Any], exec_properties: dict[str, Any]
    ) -> None:
        step, outputs = STEPS[exec_properties["step"]], folders_of(output_dict)
        workers = int(os.environ[WORKERS_VARIABLE]) if os.environ.get(WORKERS_VARIABLE) else None
        settings = json.loads(exec_properties["settings"])
        seal = execute(step, settings, folders_of(input_dict), outputs, self._beam_args, workers)
        for warning in seal["warnings"]:
            logging.getLogger("sparsefx").warning(warning)
        for name, (artifact,) in output_dict.items():
            if artifact.type_name == standard_artifacts.Examples.TYPE_NAME:
                splits = files.read_json(files.join(outputs[name], CONTENTS))["splits"]
                artifact.split_names = json.dumps(list(splits))
                payload = example_gen_pb2.PayloadFormat.Name(example_gen_pb2.FORMAT_TF_EXAMPLE)
                artifact.set_string_custom_property("payload_format", payload)
                artifact.set_string_custom_property("file_format", "tfrecords_gzip")
        if key := exec_properties.get("content_key"):
            result = {"token": exec_properties["result_token"], "outputs": outputs}
            files.write_json(_pointer(outputs[step.outputs[0]], key), result)
