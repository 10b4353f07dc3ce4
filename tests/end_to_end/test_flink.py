"""`run`, `apply` and `predict` on Apache Flink, whose workers share a store and a folder with the driver."""

import json
import sys

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from sparsefx.components import FeatureEncoder, load_dataset, load_means
from sparsefx.components.io import files, spans
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.schemas import SparsefxError, SparsefxWarning, load_specs
from tests.conftest import ROOT
from tests.end_to_end.servers import free_port, serving
from tests.support import assert_close, read_all, read_examples, shard_per_file, unpacked, write_csv

pytestmark = pytest.mark.flink

# One process for all jobs, so that TensorFlow is imported once.
WORKER_POOL = """
import sys
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
_, server = BeamFnExternalWorkerPoolServicer.start(port=int(sys.argv[1]))
server.wait_for_termination()
"""


@pytest.fixture(scope="module")
def beam_args(s3, tmp_path_factory):
    folder, jobs, workers = tmp_path_factory.mktemp("flink"), free_port(), free_port()
    java = ["java", "-cp", f"{ROOT}/.tools/flink/*", "org.apache.beam.runners.flink.FlinkJobServerDriver"]
    java += ["--job-host=127.0.0.1", f"--job-port={jobs}", "--artifact-port=0", "--expansion-port=0"]
    java += ["--flink-master=[local]", f"--artifacts-dir={folder}/artifacts"]
    pool = [sys.executable, "-c", WORKER_POOL, str(workers)]
    with serving(java, jobs, folder / "server"), serving(pool, workers, folder / "workers"):
        yield [
            "--runner=PortableRunner",
            f"--job_endpoint=127.0.0.1:{jobs}",
            "--environment_type=EXTERNAL",
            f"--environment_config=127.0.0.1:{workers}",
            "--parallelism=2",
        ]


def test_flink_gives_the_local_result(project, out, s3, beam_args, tmp_path):
    s3.upload(project.folder, "flink")
    config = json.dumps(project.config | {"preprocessing_fn": f"{project.folder}/extend.py:extend"})
    s3.put("flink/pipeline.yaml", config.encode())
    run(
        "s3://data/flink/pipeline.yaml",
        "s3://data/flink/out",
        beam_args=[*beam_args, f"--temp_location={tmp_path}"],
    )
    on_flink = s3.download("flink/out", tmp_path / "out")
    ours, theirs = (
        json.loads((folder / "manifest.json").read_text())["checksums"] for folder in (out, on_flink)
    )
    assert ours.keys() == theirs.keys()
    exact = [path for path in ours if path.startswith(("examples", "vocabulary", "schema", "embeddings"))]
    assert unpacked(out, exact) == unpacked(on_flink, exact)
    for split in ("train", "eval"):
        expected = read_all(out, split)
        for name, values in read_all(on_flink, split).items():
            assert_close(values, expected[name])
    assert_close(load_means(on_flink, "words")[1], load_means(out, "words")[1])
    assert (
        read_examples(on_flink / "episodes", "eval")[0]["val/exact"]
        == read_examples(out / "episodes", "eval")[0]["val/exact"]
    )


@shard_per_file()
def test_many_shards_keep_their_order(beam_args, tmp_path):
    for i in range(12):
        write_csv(
            tmp_path / f"part-{i:02}.csv",
            {"t": [f"w{j % 50} w{j % 7}" for j in range(i, i + 100)], "n": range(100 * i, 100 * i + 100)},
        )
    features = {
        "t": {"kind": "text", "min_df": 20, "weighting": "tfidf"},
        "n": {"kind": "dense", "scale": "z_score"},
    }
    config = {"input": tmp_path / "part-*.csv", "features": features}
    local, on_flink = (
        run(config, tmp_path / "local").out,
        run(config, tmp_path / "flink", beam_args=beam_args).out,
    )
    assert len(list(on_flink.glob("examples/Split-train/*.gz"))) == 12
    for name, values in read_all(on_flink).items():
        assert_close(values, read_all(local)[name])


def test_a_workers_error_reaches_the_user_as_itself(beam_args, tmp_path):
    config = {"input": write_csv(tmp_path / "a.csv", {"x": [1, "n/a"]}), "features": {"x": {"kind": "dense"}}}
    with pytest.raises(
        SparsefxError, match=r'^\S*a.csv, line 3: column "x" holds "n/a".*\n  Set `missing.*cells.$'
    ):
        run(config, tmp_path / "out", beam_args=beam_args)


@pytest.mark.filterwarnings("ignore")
def test_apply_gives_the_local_result(project, out, s3, beam_args, tmp_path):
    """The table is on the store, and the matrix in memory."""
    s3.upload(out, "apply/fit")
    s3.put("apply/eval.parquet", (table := project.folder / "eval.parquet").read_bytes())
    data = {"bow": project.matrices["eval"]}
    local = apply(out, data | {"table": table}, tmp_path / "local")
    data["table"] = "s3://data/apply/eval.parquet"
    remote = apply("s3://data/apply/fit", data, "s3://data/apply/out", beam_args=beam_args)
    shards = [path for path in local.manifest["checksums"] if path.endswith(".gz")]
    assert unpacked(s3.download("apply/out", tmp_path / "flink"), shards) == unpacked(local.out, shards) != {}
    assert remote.manifest["profile"] == local.manifest["profile"]
    arrow_files = [name for name in files.walk("s3://data/apply/out") if name.endswith(".arrow")]
    assert arrow_files == ["assets/$join/0.arrow"]  # The fit's table, and no working file.


TEXTS = pd.DataFrame({"id": range(600), "text": [f"w{i % 50} w{i % 7}" for i in range(600)]})


def test_predict_gives_scikit_learns_answers_in_parts_and_then_replaces_them(
    s3, beam_args, tmp_path, monkeypatch
):
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS["text"], TEXTS["id"] % 3)
    export_model(pipeline, model := "s3://data/predict/model")
    monkeypatch.setattr(spans, "SPAN_BYTES", 1000)
    s3.put("predict/new.parquet", TEXTS.to_parquet(row_group_size=50))
    options = {"out": "s3://data/predict/out", "keep": ["id"], "beam_args": beam_args}
    for data, count, is_divided in [("s3://data/predict/new.parquet", 600, True), (TEXTS[:5], 5, False)]:
        assert predict(model, data, **options) == count
        found = pd.read_parquet(folder := s3.download("predict/out", tmp_path / str(count)))
        assert found["id"].tolist() == list(range(count))
        assert (len(list(folder.glob("*.parquet"))) > 1) == is_divided
        np.testing.assert_allclose(
            found.iloc[:, 2:], pipeline.predict_proba(TEXTS["text"][:count]), atol=1e-9
        )
    assert not [name for name in files.walk(options["out"]) if name.endswith((".arrow", ".pb"))]


@shard_per_file()
def test_predict_gives_a_keras_models_answers_warnings_and_errors(s3, beam_args, tmp_path):
    features = {"text": {"kind": "text", "weighting": "tfidf"}, "id": {"kind": "dense", "scale": "z_score"}}
    rows = TEXTS[:200].assign(y=["a", "b"] * 100)
    fit = run({"input": rows, "features": features, "label": "y"}, tmp_path / "fit").out
    trained = keras.Sequential([FeatureEncoder(load_specs(fit), 4), keras.layers.Dense(2, "softmax")])
    trained(next(iter(load_dataset(fit, batch_size=1)))[0])
    export_model(trained, model := "s3://data/keras/model", features=fit)
    for number in range(6):
        s3.put(f"keras/{number}.csv", TEXTS[100 * number :][:100].to_csv(index=False).encode())
    data, options = "s3://data/keras/*.csv", {"out": "s3://data/keras/out", "beam_args": beam_args}
    with pytest.warns(SparsefxWarning) as expected:
        frame = predict(model, data, top_k=1)
    with pytest.warns(SparsefxWarning) as warned:
        predict(model, data, top_k=1, **options)
    assert [str(one.message) for one in warned if one.category is SparsefxWarning] == [
        str(one.message) for one in expected if one.category is SparsefxWarning
    ]
    s3.put("keras/6.csv", b"id,text\n1,w1\nn/a,w2\n")
    with pytest.raises(SparsefxError, match=r'^s3://data/keras/6.csv, line 3: column "id" .*\n.*skip`.$'):
        predict(model, data, **options)
    pd.testing.assert_frame_equal(pd.read_parquet(s3.download("keras/out", tmp_path / "out")), frame)
