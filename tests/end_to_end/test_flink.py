"""The whole pipeline on Apache Flink, with workers that share only a store and a folder with the driver."""

import json
import sys

import pytest

from sparsefx.components import load_means
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError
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
