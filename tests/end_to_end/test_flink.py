"""The whole pipeline on Apache Flink, with workers that share only a file system with the driver."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import psutil
import pytest

from sparsefx.components import load_means
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError
from tests.conftest import ROOT
from tests.support import assert_close, read_all, read_examples, unpacked, write_csv

pytestmark = pytest.mark.flink

# One process for all jobs, so that TensorFlow is imported once.
WORKER_POOL = """
import sys
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer
_, server = BeamFnExternalWorkerPoolServicer.start(port=int(sys.argv[1]))
server.wait_for_termination()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def serving(arguments, port, folder):
    folder.mkdir(exist_ok=True)
    with open(folder / "log", "w") as log:
        environment = os.environ | {"TMPDIR": str(folder)}
        process = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while True:
            assert process.poll() is None and time.monotonic() < deadline, (folder / "log").read_text()
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.5)
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def beam_args(tmp_path_factory):
    folder, jobs, workers = tmp_path_factory.mktemp("flink"), free_port(), free_port()
    up = {name for name, stats in psutil.net_if_stats().items() if stats.isup}
    assert up == {"lo"}, "Beam's Java services listen on every interface: run `make test-flink`"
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


def test_flink_gives_the_local_result(project, out, beam_args, tmp_path):
    on_flink = project.run(tmp_path / "out", beam_args=beam_args)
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
    for name, values in read_all(on_flink).items():
        assert_close(values, read_all(local)[name])


def test_a_workers_error_reaches_the_user_as_itself(beam_args, tmp_path):
    config = {"input": write_csv(tmp_path / "a.csv", {"x": [1, "n/a"]}), "features": {"x": {"kind": "dense"}}}
    with pytest.raises(
        SparsefxError, match=r'^\S*a.csv, line 3: column "x" holds "n/a".*\n  Set `missing.*cells.$'
    ):
        run(config, tmp_path / "out", beam_args=beam_args)
