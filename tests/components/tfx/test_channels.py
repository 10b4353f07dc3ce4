"""Channels of several artifacts, and of those that stock components make."""

import shutil

import pytest
import tensorflow as tf

from sparsefx.components import load_dataset, load_vocabulary
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.components.tfx import SparseExampleGen, SparseTransform, SpecGen, run_component
from sparsefx.schemas import SparsefxError, load_specs
from tests.support import channel_of, read_examples

with keeping_keras():
    from tfx import v1 as tfx

CONFIG = {"features": {"t": {"kind": "text"}}}


def stock(folder, text):
    (folder / "Split-train").mkdir(parents=True, exist_ok=True)
    example = tf.train.Example(features={"feature": {"t": {"bytes_list": {"value": [text.encode()]}}}})
    with tf.io.TFRecordWriter(str(folder / "Split-train/data.gz"), "GZIP") as writer:
        writer.write(example.SerializeToString())
    return folder


def spans(folders):
    channel = channel_of("Examples", *folders.values())
    for artifact, span in zip(channel.get(), folders, strict=True):
        artifact.set_int_custom_property("span", span)
    return channel


def examples_of(channel, folder):
    return run_component(SparseExampleGen(config=CONFIG, examples=channel), folder)["examples"]


def test_every_span_is_read_in_order_and_the_latest_is_passed_on(tmp_path):
    both = spans({10: stock(tmp_path / "a", "kiwi"), 9: stock(tmp_path / "b", "plum fig")})
    examples = examples_of(both, tmp_path)
    assert [row["t$sparse_indices_0"] for row in read_examples(examples.uri)] == [[0, 2], [1]]
    assert examples.span == examples.get_int_custom_property("span") == 10

    schema = run_component(SpecGen(config=CONFIG, examples=both), tmp_path)["schema"]
    assert load_specs(schema).features.t.shape == [3]

    apart = channel_of("Examples", examples.uri, examples_of(spans({1: tmp_path / "a"}), tmp_path).uri)
    with pytest.raises(SparsefxError, match="2 artifacts, which were fitted apart.*\n.*one SparseExampleGen"):
        run_component(SpecGen(config=CONFIG, examples=apart), tmp_path)


def test_a_result_is_taken_again_until_a_span_or_its_content_changes(tmp_path):
    first, second = stock(tmp_path / "a", "fig"), stock(tmp_path / "b", "kiwi")
    made = examples_of(spans({1: first, 2: second}), tmp_path)
    again = examples_of(spans({2: second, 1: first}), tmp_path)
    assert (again.uri, again.span, again.split_names) == (made.uri, 2, '["train"]')
    assert load_vocabulary(examples_of(spans({1: first}), tmp_path), "t") == ["fig"]
    changed = examples_of(spans({1: first, 2: stock(second, "plum")}), tmp_path)
    assert (load_vocabulary(changed, "t"), load_vocabulary(made, "t")) == (["fig", "plum"], ["fig", "kiwi"])


def test_a_new_result_at_an_old_path_is_not_taken_for_the_old_one(tmp_path):
    for text in ("fig", "kiwi plum"):
        shutil.rmtree(tmp_path / "SparseExampleGen", ignore_errors=True)
        examples = SparseExampleGen(config=CONFIG | {"input": {"t": [text]}}).outputs["examples"]
        schema = run_component(SpecGen(config=CONFIG, examples=examples), tmp_path)["schema"]
        assert load_specs(schema).features.t.shape == [len(text.split())]


def test_stock_examples_from_an_importer_give_a_whole_artifact(tmp_path):
    kind = tfx.types.standard_artifacts.Examples
    examples = tfx.dsl.Importer(str(stock(tmp_path / "a", "fig kiwi fig")), kind).outputs["result"]
    schema = SpecGen(config=CONFIG, examples=examples).outputs["schema"]
    made = run_component(SparseTransform(config=CONFIG, examples=examples, schema=schema), tmp_path)
    (row,) = load_dataset(made["transformed_examples"])
    assert row["t"].values.numpy().tolist() == [2, 1]
    assert load_vocabulary(made["transformed_examples"], "t") == ["fig", "kiwi"]


def test_what_cannot_run_alone_is_named(tmp_path):
    empty = tfx.dsl.Channel(tfx.types.standard_artifacts.Examples)
    with pytest.raises(SparsefxError, match="SpecGen: the channel `examples` is empty"):
        run_component(SpecGen(config=CONFIG, examples=empty), tmp_path)
    latest = tfx.dsl.Resolver(tfx.dsl.experimental.LatestArtifactStrategy, examples=empty)
    with pytest.raises(SparsefxError, match="Resolver needs a metadata store"):
        run_component(SpecGen(config=CONFIG, examples=latest.outputs["examples"]), tmp_path)
    with pytest.raises(SparsefxError, match="A dict cannot be run"):
        run_component(CONFIG, tmp_path)


def test_a_number_of_workers_that_is_no_number_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSEFX_WORKERS", "many")
    with pytest.raises(SparsefxError, match='SPARSEFX_WORKERS is "many"'):
        examples_of(spans({1: stock(tmp_path / "a", "kiwi")}), tmp_path / "root")
