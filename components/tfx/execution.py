"""One driver and one executor for every step. Neither holds any of a step's logic."""

import contextlib
import contextvars
import json
import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tfx.dsl.components.base import base_beam_executor, base_driver, base_executor
from tfx.orchestration import pipeline
from tfx.proto import example_gen_pb2
from tfx.proto.orchestration import driver_output_pb2

from sparsefx.components.io import files
from sparsefx.components.io.checksums import version_of
from sparsefx.components.records.shards import CONTENTS, Contents, read_contents
from sparsefx.components.runtime import private_apis
from sparsefx.components.runtime.cache import TfxResult, entry_path
from sparsefx.components.steps.artifacts import EXAMPLES, EXTENDED, STOCK_EXAMPLES, write_spans
from sparsefx.components.steps.catalog import STEPS
from sparsefx.components.steps.example_gen.step import ExampleGen
from sparsefx.components.steps.execution import cached, execute, key_of
from sparsefx.components.steps.spec_gen import MetaSpecGen
from sparsefx.components.steps.step import Artifact, Folders, Step
from sparsefx.schemas.errors import SparsefxValueError, quote

from .manifests import open_input, write_manifests

WORKERS_VARIABLE = "SPARSEFX_WORKERS"
"""The variable that sets the number of threads. As a parameter, that would be part of TFX's cache key."""

_workers: contextvars.ContextVar[int | None] = contextvars.ContextVar("workers", default=None)

Channels = Mapping[str, list[Any]]
"""TFX's artifacts, by the names of their channels."""


@contextlib.contextmanager
def with_workers(workers: int | None) -> Iterator[None]:
    """Sets the threads of the components that this thread runs. All threads would share the variable."""
    token = _workers.set(workers)
    try:
        yield
    finally:
        _workers.reset(token)


def _worker_count() -> int | None:
    if (workers := _workers.get()) or not (variable := os.environ.get(WORKERS_VARIABLE, "").strip()):
        return workers
    if not variable.isdecimal():
        raise SparsefxValueError(
            f"{WORKERS_VARIABLE} is {quote(variable)}.\n  Set it to a number of threads."
        )
    return int(variable)


def uris_of(channels: Channels) -> dict[str, str]:
    return {name: files.absolute(artifacts[0].uri) for name, artifacts in channels.items() if artifacts}


def folders_of(channels: Channels, artifacts: Iterable[Artifact]) -> dict[Artifact, str]:
    uris = uris_of(channels)
    return {artifact: uris[artifact.name] for artifact in artifacts if artifact.name in uris}


def _span_of(artifact: Any) -> int:
    """An artifact's span. Stock ExampleGens keep it among the custom properties."""
    return max(getattr(artifact, "span", 0), artifact.get_int_custom_property("span"))


def _read_by(step: Step, channels: Channels) -> dict[Artifact, list[str]]:
    """Every folder of the channels that a step reads, in the order of their spans."""
    read = {}
    for declared in (*step.inputs, STOCK_EXAMPLES, EXTENDED):
        artifacts = sorted(
            channels.get(declared.name, ()),
            key=lambda artifact: (_span_of(artifact), artifact.id, artifact.uri),
        )
        if folders := list(dict.fromkeys(files.absolute(artifact.uri) for artifact in artifacts)):
            read[declared] = folders
        if len(folders) < 2:
            continue
        where = f"{step.name}: the channel `{declared.name}` has {len(folders)} artifacts"
        if declared.tfx_type != "Examples":
            raise SparsefxValueError(f"{where}, and one is needed.\n  Resolve it to the latest.")
        ours = any(files.exists(files.join(folder, CONTENTS)) for folder in folders)
        if ours or declared not in (EXAMPLES, STOCK_EXAMPLES):
            raise SparsefxValueError(
                f"{where}, which were fitted apart, so an id or a column differs in meaning between them.\n"
                "  Give all spans of the stock ExampleGen to one SparseExampleGen, or all files to its "
                "`input`, and pass on what that gives."
            )
    return read


def _version_of(folder: str) -> list[str]:
    """What tells if a folder has changed: its cache entry if it is ours, and else each of its files."""
    if files.exists(entry := entry_path(folder)):
        return [folder, version_of(entry)]
    names = files.walk(folder) if files.is_dir(folder) else []
    return [folder, *(f"{name} {version_of(files.join(folder, name))}" for name in names)]


def step_type(name: str, has_episodes: bool) -> type[Step]:
    return MetaSpecGen if name == MetaSpecGen.name and has_episodes else STEPS[name]


def step_of(properties: Mapping[str, Any]) -> Step:
    settings = json.loads(properties["settings"])
    return step_type(properties["step"], "episodes" in settings).parse(settings)


def _pointer(step: Step, outputs: Channels, key: str) -> str:
    """The file that says where the last result for a key is."""
    return files.join(os.path.dirname(uris_of(outputs)[step.outputs[0].name]), ".keys", f"{key}.json")


def earlier_result(step: Step, outputs: Channels, key: str) -> TfxResult | None:
    """The last result for a key, if it is still as it was written."""
    if not files.exists(pointer := _pointer(step, outputs, key)):
        return None
    last = files.read_record(pointer, TfxResult)
    return last if cached(step, last.outputs) else None


def set_properties(step: Step, inputs: Channels, outputs: Channels) -> None:
    """Sets the properties that stock components need on our Examples artifacts."""
    span = max(
        (_span_of(given) for declared in _read_by(step, inputs) for given in inputs[declared.name]), default=0
    )
    for declared in (artifact for artifact in step.outputs if artifact.tfx_type == "Examples"):
        (artifact,) = outputs[declared.name]
        artifact.split_names = json.dumps(list(read_contents(artifact.uri, Contents, step.name).splits))
        artifact.span = span
        artifact.set_int_custom_property("span", span)
        payload = example_gen_pb2.PayloadFormat.Name(example_gen_pb2.FORMAT_TF_EXAMPLE)
        artifact.set_string_custom_property("payload_format", payload)
        artifact.set_string_custom_property("file_format", "tfrecords_gzip")


class ContentDriver(base_driver.BaseDriver):
    """Makes TFX's cache, which keys on paths and parameters, depend on content.

    It adds a token to the parameters. The token is the last run's while all that the step reads, and that
    run's output, are unchanged. Otherwise it is new, and TFX finds nothing in its cache.
    """

    def run(self, execution_info: Any) -> driver_output_pb2.DriverOutput:
        step = step_of(execution_info.exec_properties)
        read = _read_by(step, execution_info.input_dict)
        key = key_of(step, {a.name: list(map(_version_of, folders)) for a, folders in read.items()})
        last = earlier_result(step, execution_info.output_dict, key)
        output = driver_output_pb2.DriverOutput()
        output.exec_properties["content_key"].string_value = key
        output.exec_properties["result_token"].string_value = last.token if last else uuid.uuid4().hex
        return output


class ContentCachedPipeline(pipeline.Pipeline):
    """Caches only where ContentDriver runs. Kubeflow skips it, and its own cache misses a changed file."""

    @property
    def enable_cache(self) -> bool:
        return self._caches and not private_apis.is_read_by_kubeflow()

    @enable_cache.setter
    def enable_cache(self, caches: bool) -> None:
        self._caches = caches


class StepExecutor(base_beam_executor.BaseBeamExecutor):
    def __init__(self, context: Any = None) -> None:
        # BaseBeamExecutor's own constructor builds a source distribution of TFX, which no step needs.
        base_executor.BaseExecutor.__init__(self, context)
        self._beam_args = list(getattr(context, "beam_pipeline_args", None) or ())

    def Do(self, input_dict: Channels, output_dict: Channels, exec_properties: dict[str, Any]) -> None:
        step = step_of(exec_properties)
        read, outputs = _read_by(step, input_dict), folders_of(output_dict, step.outputs)
        inputs, scratch = {}, outputs[step.outputs[0]] + ".inputs"
        for declared, folders in read.items():
            inputs[declared] = folders[0] if len(folders) == 1 else scratch
            if len(folders) > 1:
                write_spans(scratch, folders)
        try:
            if EXAMPLES in inputs and not files.exists(files.join(inputs[EXAMPLES], CONTENTS)):
                stock = inputs[EXAMPLES]
                inputs |= {STOCK_EXAMPLES: stock, EXAMPLES: self._vectorized(step, stock, scratch)}
            self._execute(step, inputs, outputs)
        finally:
            files.remove(scratch)
        set_properties(step, input_dict, output_dict)
        if key := exec_properties.get("content_key"):
            result = TfxResult(token=exec_properties["result_token"], outputs=uris_of(output_dict))
            files.write_json(_pointer(step, output_dict, key), result)

    def _execute(self, step: Step, inputs: Folders, outputs: Folders) -> None:
        before = open_input(step, inputs)
        entry = execute(step, inputs, outputs, self._beam_args, _worker_count())
        write_manifests(step, before, outputs, entry)
        for warning in entry.warnings:
            logging.getLogger("sparsefx").warning(warning)

    def _vectorized(self, step: Any, stock: str, scratch: str) -> str:
        """The `examples` that SparseExampleGen would make of a stock component's."""
        if step.extends:
            raise SparsefxValueError(
                "`extends` needs SparseExampleGen.\n  Give it the stock Examples, and pass on what it gives."
            )
        outputs = {artifact: files.join(scratch, artifact.name) for artifact in ExampleGen.outputs}
        self._execute(ExampleGen.raw_part(step, [], has_function=True), {STOCK_EXAMPLES: stock}, outputs)
        return outputs[EXAMPLES]
