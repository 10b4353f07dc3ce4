from typing import ClassVar

from sparsefx.components.config.loading import load_config
from sparsefx.components.records.folder import OURS
from sparsefx.components.steps.artifacts import TRANSFORMED_EXAMPLES
from sparsefx.components.steps.catalog import STEPS, steps_of
from sparsefx.components.steps.step import Artifact, Step
from sparsefx.pipeline import create_pipeline

CONFIG = {
    "input": "a.csv",
    "features": {
        "t": {"kind": "text", "max_df": 1, "weighting": "tfidf"},
        "n": {"kind": "dense", "scale": "log1p"},
    },
    "label": "y",
    "means": {"by": "y", "features": ["n"], "encoder": {"top_k": 1}},
}


def test_each_step_has_its_inputs_and_publishes_where_a_later_run_replaces():
    made = set()
    for step in STEPS.values():
        assert made >= set(step.inputs)
        made |= set(step.outputs)
    assert {artifact.place_of("file").partition("/")[0] for artifact in made} <= set(OURS)


def test_settings_survive_their_way_through_a_component():
    steps = steps_of(load_config(CONFIG))
    assert [step.name for step in steps] == ["ExampleGen", "SpecGen", "Transform", "MeanGen"]
    for step in steps:
        assert type(step).parse(step.to_dict()).to_dict() == step.to_dict()
    assert steps[0].to_dict()["features"]["t"] == {"kind": "text", "max_df": 1, "column": "t"}


class CountGen(Step):
    name: ClassVar = "CountGen"
    inputs: ClassVar = (TRANSFORMED_EXAMPLES,)
    outputs: ClassVar = (Artifact("counts", "ExampleStatistics"),)


def test_a_listed_step_becomes_a_tfx_node(tmp_path, monkeypatch):
    monkeypatch.setitem(STEPS, CountGen.name, CountGen)
    nodes = {node.id: node for node in create_pipeline(CONFIG, tmp_path).components}
    assert [node.id for node in nodes["CountGen"].upstream_nodes] == ["SparseTransform"]
