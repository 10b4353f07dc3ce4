"""Channels of several artifacts, through the driver and the executor that every component has."""

import types

import pytest
import tensorflow as tf

from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.tfx import SparseExampleGen, SpecGen
from sparsefx.schemas import SparsefxError
from tests.support import read_examples

with keeping_keras():
    from tfx.types import Channel, standard_artifacts

    from sparsefx.components.tfx.execution import ContentDriver, StepExecutor

CONFIG = {"features": {"t": {"kind": "text"}}}
CHANNEL = Channel(standard_artifacts.Examples)


def stock(folder, span, text):
    (folder / "Split-train").mkdir(parents=True, exist_ok=True)
    example = tf.train.Example(features={"feature": {"t": {"bytes_list": {"value": [text.encode()]}}}})
    with tf.io.TFRecordWriter(str(folder / "Split-train/data.gz"), "GZIP") as writer:
        writer.write(example.SerializeToString())
    artifact = standard_artifacts.Examples()
    artifact.uri = str(folder)
    artifact.set_int_custom_property("span", span)
    return artifact


def launch(component, inputs, folder):
    """The arguments of an executor."""
    outputs = {name: [channel.type()] for name, channel in component.outputs.items()}
    for name, (artifact,) in outputs.items():
        artifact.uri = str(folder / name / "1")
    return {"input_dict": inputs, "output_dict": outputs, "exec_properties": component.exec_properties}


def execute(component, inputs, folder):
    StepExecutor().Do(**(arguments := launch(component, inputs, folder)))
    return arguments["output_dict"]


def test_every_span_is_read_in_order_and_the_latest_is_passed_on(tmp_path):
    spans = [stock(tmp_path / "a", 10, "kiwi"), stock(tmp_path / "b", 9, "plum fig")]
    example_gen, spec_gen = (kind(config=CONFIG, examples=CHANNEL) for kind in (SparseExampleGen, SpecGen))
    (examples,) = execute(example_gen, {"source": spans}, tmp_path / "both")["examples"]
    assert [row["t$sparse_indices_0"] for row in read_examples(examples.uri)] == [[0, 2], [1]]
    assert examples.span == examples.get_int_custom_property("span") == 10

    execute(spec_gen, {"examples": spans}, tmp_path)
    assert "max: 2" in (tmp_path / "schema/1/schema.pbtxt").read_text()

    apart = execute(example_gen, {"source": spans[:1]}, tmp_path / "one")["examples"]
    with pytest.raises(SparsefxError, match="2 artifacts, which were fitted apart.*\n.*one SparseExampleGen"):
        execute(spec_gen, {"examples": [examples, *apart]}, tmp_path)


def test_every_span_and_its_content_enters_the_cache_key(tmp_path):
    def key(*spans):
        arguments = launch(SparseExampleGen(config=CONFIG, examples=CHANNEL), {"source": spans}, tmp_path)
        output = ContentDriver(None).run(types.SimpleNamespace(**arguments))
        return output.exec_properties["content_key"].string_value

    first, second = stock(tmp_path / "a", 1, "fig"), stock(tmp_path / "b", 2, "kiwi")
    assert key(first, second) == key(second, first) != key(first)
    assert key(first, second) != key(first, stock(tmp_path / "b", 2, "plum"))
