"""A compiled pipeline, task by task through the entry point of TFX's container, with local folders."""

import json
import subprocess
import sys

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from sparsefx.components import load_episodes, load_means, load_vocabulary
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.pipeline import create_components, create_pipeline, run
from sparsefx.schemas import load_specs
from tests.support import assert_close, read_all, unpacked, write_csv

with keeping_keras():
    from tfx import v1 as tfx
    from tfx.orchestration.kubeflow.v2.container import kubeflow_v2_run_executor as entry_point


def compiled(pipeline, folder):
    kubeflow = tfx.orchestration.experimental
    runner = kubeflow.KubeflowV2DagRunner(kubeflow.KubeflowV2DagRunnerConfig(), str(folder), "spec.json")
    runner.run(pipeline)
    return json.loads((folder / "spec.json").read_text())["pipelineSpec"]


def in_this_process(container, arguments):
    from absl import logging

    level = logging.get_verbosity()
    with keeping_keras():
        entry_point.main(entry_point._parse_flags(["", *arguments]))
    logging.set_verbosity(level)


def in_a_new_process(container, arguments):
    done = subprocess.run(
        [sys.executable, *container["command"][1:], *arguments], capture_output=True, text=True, cwd="/"
    )
    assert done.returncode == 0, done.stderr[-3000:]


def run_tasks(spec, root, launch=in_this_process):
    """What Kubeflow's driver does, without its cache. Returns each task's artifacts."""
    made, tasks = {}, spec["root"]["dag"]["tasks"]
    while ready := [
        n for n in tasks if n not in made and set(tasks[n].get("dependentTasks", ())) <= set(made)
    ]:
        task, folder = tasks[name := ready[0]], root / name
        component = spec["components"][task["componentRef"]["name"]]
        outputs = {
            key: {"name": f"{name}/{key}", "uri": str(folder / key), "type": declared["artifactType"]}
            for key, declared in component["outputDefinitions"]["artifacts"].items()
        }
        sources = {
            key: given["taskOutputArtifact"] for key, given in task["inputs"].get("artifacts", {}).items()
        }
        inputs = {
            key: made[source["producerTask"]][source["outputArtifactKey"]] for key, source in sources.items()
        }
        values = {
            key: given["runtimeValue"]["constantValue"] for key, given in task["inputs"]["parameters"].items()
        }
        invocation = {
            "inputs": {"artifacts": listed(inputs), "parameters": values},
            "outputs": {"artifacts": listed(outputs), "outputFile": str(folder / "executor_output.json")},
        }
        container = spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
        launch(
            container, [json.dumps(invocation) if given == "{{$}}" else given for given in container["args"]]
        )
        reported = json.loads((folder / "executor_output.json").read_text())["artifacts"]
        made[name] = {key: outputs[key] | reported[key]["artifacts"][0] for key in outputs}
    assert made.keys() == tasks.keys()
    return made


def listed(artifacts):
    return {key: {"artifacts": [artifact]} for key, artifact in artifacts.items()}


def assert_as_local(made, published, local):
    assert len(made) == 6
    ours, theirs = (json.loads((at / "manifest.json").read_text()) for at in (published, local))
    assert (ours["checksums"].keys(), ours["fit"]) == (theirs["checksums"].keys(), theirs["fit"])
    exact = [name for name in ours["checksums"] if "Split-" in name or name.endswith((".txt", ".pbtxt"))]
    assert unpacked(published, exact) == unpacked(local, exact)

    rows, expected = made["SparseTransform"]["transformed_examples"], read_all(local, "eval")
    assert json.loads(rows["metadata"]["split_names"]) == ["train", "eval"]
    for name, values in read_all(rows["uri"], "eval").items():
        assert_close(values, expected[name], 0)
    assert load_specs(made["SpecGen"]["meta_schema"]["uri"]) == load_specs(local, layout="train_val")
    assert len(load_episodes(made["EpisodeGen"]["episodes"]["uri"], "eval")) == 9
    assert_close(load_means(made["MeanGen"]["means"]["uri"], "words")[1], load_means(local, "words")[1])


def test_data_in_memory_gives_the_local_result_in_a_pipeline_that_is_wired_by_hand(tmp_path):
    rows = {"t": ["fig kiwi", "kiwi", "plum fig", "plum"], "y": [*"aabb"]}
    config = {
        "input": {"train": rows, "eval": rows},
        "features": {
            "words": {"kind": "text", "column": "t", "vectorizer": TfidfVectorizer().fit(rows["t"])}
        },
        "label": "y",
        "episodes": {"task": "y", "train_samples": 1, "val_samples": 1, "count": 9},
        "means": {"by": "y", "features": ["words"]},
    }
    nodes = create_components(config, out=tmp_path / "out")
    spec = compiled(tfx.dsl.Pipeline("by-hand", str(tmp_path / "root"), components=nodes), tmp_path)
    assert "sparsefx-scratch" not in json.dumps(spec)
    assert_as_local(run_tasks(spec, tmp_path / "root"), tmp_path / "out", run(config, tmp_path / "local").out)
    assert_close(read_all(tmp_path / "out")["words"], TfidfVectorizer().fit_transform(rows["t"]))


@pytest.mark.slow
def test_every_kind_gives_the_local_result_with_a_process_for_each_task(project, out, tmp_path):
    pipeline = create_pipeline(project.folder / "pipeline.yaml", tmp_path / "root", out=tmp_path / "out")
    made = run_tasks(compiled(pipeline, tmp_path), tmp_path / "root", in_a_new_process)
    assert_as_local(made, tmp_path / "out", out)


def test_no_task_is_cached_on_kubeflow_although_they_are_on_this_machine(tmp_path):
    config = {"input": write_csv(tmp_path / "a.csv", {"t": ["fig"]}), "features": {"t": {"kind": "text"}}}
    tasks = compiled(pipeline := create_pipeline(config, tmp_path / "root"), tmp_path)["root"]["dag"]["tasks"]
    assert [task.get("cachingOptions", {}) for task in tasks.values()] == [{}, {}, {}]

    def vocabularies():
        with keeping_keras():
            tfx.orchestration.LocalDagRunner().run(pipeline)
        return [load_vocabulary(at, "t") for at in sorted(tmp_path.glob("root/*/vocabulary/[0-9]*/"))]

    assert vocabularies() == vocabularies() == [["fig"]]
    write_csv(tmp_path / "a.csv", {"t": ["kiwi"]})
    assert vocabularies() == [["fig"], ["kiwi"]]
