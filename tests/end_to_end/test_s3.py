"""Everything from and to a real S3 server."""

import glob
import json
import os
import subprocess
import sys
import threading
import time

import keras
import numpy as np
import pandas as pd
import pytest

from sparsefx import components
from sparsefx.components import FeatureEncoder, load_dataset
from sparsefx.components.io import files, leases, paths, spans
from sparsefx.components.records.folder import claim
from sparsefx.components.runtime import progress
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.pipeline.cli.verify import verify
from sparsefx.schemas import SparsefxError, load_specs
from tests.end_to_end.servers import SECRET, Meter
from tests.pipeline.test_cache import ALL, steps_run
from tests.support import assert_close, command, read_all, shard_per_file, unpacked

pytestmark = [pytest.mark.s3, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def several_shards():
    with shard_per_file():
        yield


def numbers(s3, name, version, rows=300):
    """A config of three files, in which every row holds the version."""
    for part in range(3):
        s3.put(f"{name}/{version}/{part}.csv", b"v,c\n" + b"%d,c%d\n" % (version, version) * (rows // 3))
    features = {"v": {"kind": "dense"}, "c": {"kind": "category"}}
    return {"input": f"s3://data/{name}/{version}/*.csv", "features": features, "keep": ["v"]}


def version_of(out):
    values = read_all(out)["v"]
    (version,) = set(values.tolist())
    assert len(values) == 300
    return version


@pytest.fixture(scope="module")
def remote(s3, project):
    s3.upload(project.folder, "project [é]")
    config = project.config | {"preprocessing_fn": f"{project.folder}/extend.py:extend"}
    s3.put("project [é]/pipeline.yaml", json.dumps(config).encode())
    return run("s3://data/project [é]/pipeline.yaml", "s3://data/every kind").out


def test_the_whole_pipeline_gives_the_local_result(s3, out, remote, tmp_path):
    copy = s3.download("every kind", tmp_path)
    ours, theirs = (json.loads((folder / "manifest.json").read_text())["checksums"] for folder in (copy, out))
    exact = [
        path
        for path in theirs
        if not path.startswith(("serving", "transform_graph", "report", "means", "profile"))
    ]
    assert ours.keys() == theirs.keys() and unpacked(copy, exact) == unpacked(out, exact)
    assert "is whole" in verify(remote) and "is whole" in verify(str(copy))
    for name, values in read_all(remote, "eval").items():
        assert_close(values, read_all(out, "eval")[name], 0)


def test_every_loader_takes_a_url(out, remote):
    for load in (
        lambda folder: dict(load_specs(folder).items()),
        lambda folder: components.load_vocabulary(folder, "words"),
        lambda folder: components.load_columns(folder).to_dict(),
        lambda folder: components.load_embeddings(folder, "mean").vectors.tolist(),
        lambda folder: components.load_means(folder, "pair")[1].round(6).tolist(),
        lambda folder: components.load_matrix(folder).feature_names,
        lambda folder: [
            labels["val/intent"].numpy().tolist() for _, labels in components.load_episodes(folder, "eval")
        ],
    ):
        assert load(remote) == load(out)
    assert components.load_embeddings("s3://data/project [é]/vectors.txt").vectors.shape == (9, 4)
    assert command("inspect", remote, "--rows", 1).returncode == 0


def test_training_exporting_applying_and_predicting(s3, monkeypatch):
    from sparsefx.components.datasets import records

    rows = pd.DataFrame({"t": ["fig fig", "kiwi"] * 150, "y": ["a", "b"] * 150, "id": range(300)})
    rows.to_parquet("data/train/rows.parquet", filesystem=s3.files, row_group_size=100)
    monkeypatch.setattr(spans, "SPAN_BYTES", 200)
    config = {
        "input": "../rows.parquet",
        "features": {"t": {"kind": "text"}, "id": {"kind": "dense"}},
        "label": "y",
    }
    s3.put("train/configs/a.yaml", json.dumps(config | {"extends": "../out"}).encode())
    out = run("s3://data/train/configs/a.yaml", "s3://data/train/out").out
    monkeypatch.setattr(records, "SHUFFLE_ROWS", 100)
    shuffled = load_dataset(out, batch_size=50, shuffle=True, seed=0)
    order = np.concatenate([features["id"] for features, _ in shuffled]).tolist()
    assert sorted(order) == list(range(300)) != order

    model = keras.Sequential(
        [FeatureEncoder({"t": load_specs(out).features.t}), keras.layers.Dense(2, "softmax")]
    )
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    model.fit(shuffled, epochs=2, verbose=0, shuffle=False)
    export_model(model, "s3://data/train/model", features=out)
    predict("s3://data/train/model", "s3://data/train/rows.parquet", out="s3://data/train/answers.parquet")
    assert (
        pd.read_parquet("data/train/answers.parquet", filesystem=s3.files)["label"].tolist()
        == rows["y"].tolist()
    )
    for day in ("mon", "tue"):
        apply(out, "s3://data/train/r*.parquet", "s3://data/train/days", split=day, append=True)
    assert read_all("s3://data/train/days", "mon")["id"].tolist() == list(range(300))
    assert "is whole" in verify("s3://data/train/days")


def test_patterns_match_what_they_do_on_disk(s3, tmp_path):
    for name in [
        "a.csv",
        ".h.csv",
        "b/c.csv",
        "b/_SUCCESS",
        "b/.d/e.csv",
        "b/f/g.csv",
        "b/f/h.txt",
        "x [1]/i.csv",
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_text("x")
    s3.upload(tmp_path, "tree")
    for pattern in [
        "*.csv",
        ".*.csv",
        "**",
        "**/*.csv",
        "b/**",
        "b/*",
        "*/f/?.*",
        "x [1]/*.csv",
        "[ab]*",
        "b",
    ]:
        local = paths.source_files(paths.expand(f"{glob.escape(str(tmp_path))}/{pattern}"))
        found = paths.source_files(paths.expand(f"s3://data/tree/{pattern}"))
        assert [path.removeprefix("s3://data/tree/") for path in found] == [
            os.path.relpath(p, tmp_path) for p in local
        ]
    with pytest.raises(SparsefxError, match='tree/a.cvs does not exist.\n  Did you mean "a.csv"'):
        paths.expand("s3://data/tree/a.cvs")


def test_a_run_with_nothing_to_do_moves_no_data(s3, monkeypatch):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((400_000, 4)), columns=[*"abcd"])
    s3.put("large/rows.csv", data := rows.to_csv(index=False).encode())
    features = {"x": {"kind": "dense", "column": [*"abc"], "scale": "z_score"}}
    config = {"input": "s3://data/large/rows.csv", "features": features, "keep": ["d"]}
    with Meter(s3.port) as meter:
        monkeypatch.setenv("AWS_ENDPOINT_URL", meter.url)
        assert steps_run(config, "s3://data/large/out") == ALL
        first, meter.counts = sum(meter.counts), []
        assert steps_run(config, "s3://data/large/out") == []
        second = sum(meter.counts)
        meter.shutdown()
    monkeypatch.undo()
    listed = files.read_json("s3://data/large/out/manifest.json")["checksums"]
    stored, raw = (
        sum(own["bytes"] for n, own in listed.items() if n.startswith(start)) for start in ("", "examples/")
    )
    print(f"input {len(data):,}, output {stored:,}, first run {first:,}, second run {second:,} bytes")
    # The input is read, the output written, and the raw examples read for Transform. Requests have headers.
    assert len(data) + stored + raw < first < len(data) + stored + raw + 12e6 and second < 1.5e6
    s3.put("large/rows.csv", data[:-2] + b"0\n" if data[-2:] != b"0\n" else data[:-2] + b"1\n")
    assert steps_run(config, "s3://data/large/out")[:1] == ["ExampleGen"]


class At(progress.Listener):
    def __init__(self, phase, act):
        self.phase, self.act = phase, act

    def phase_started(self, phase, total):
        if phase == self.phase:
            self.act()


def test_an_input_that_changes_and_a_server_that_stops(s3):
    out = run(numbers(s3, "faults", 1), "s3://data/faults/out").out
    config = numbers(s3, "faults", 2)
    changing = At("encoding", lambda: s3.put("faults/2/0.csv", b"v,c\n" + b"2,c3\n" * 100))
    with progress.listening(changing), pytest.raises(SparsefxError, match="0.csv changed while"):
        run(config, out)
    with (
        progress.listening(At("encoding", s3.stop)),
        pytest.raises(SparsefxError, match="the store does not answer"),
    ):
        run(config, out)
    s3.start()
    assert version_of(out) == 1 and "is whole" in verify(out)
    assert version_of(run(config, out).out) == 2


def test_mistakes_are_named_without_a_secret(s3, tmp_path, monkeypatch):
    config = numbers(s3, "mistakes", 1)
    (tmp_path / "a.yaml").write_text(json.dumps(config))
    for out, variables, message in [
        ("s3://absent/out", {}, "s3://absent: its bucket does not exist"),
        ("s3://data/out", {"AWS_SECRET_ACCESS_KEY": f"wrong-{SECRET}"}, "the store refuses the keys"),
        ("s3://data/out", {"AWS_ENDPOINT_URL": "http://127.0.0.1:1"}, "the store does not answer"),
        (f"s3://key:{SECRET}@data/out", {}, "holds keys"),
    ]:
        done = command("run", tmp_path / "a.yaml", "--out", out, env=os.environ | variables)
        assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 2
        assert SECRET not in done.stderr


def test_readers_get_one_whole_result_while_others_are_published(s3):
    configs, out = [numbers(s3, "readers", version) for version in (1, 2)], "s3://data/readers/out"
    for config in configs:
        run(config, out)
    early, seen, done = load_dataset(out, batch_size=300), [], threading.Event()

    def read():
        while not done.is_set():
            try:
                seen.append((version_of(out), *set(components.load_columns(out)["v"])))
            except Exception as error:
                seen.append(error)

    (reader := threading.Thread(target=read)).start()
    for config in configs * 2 + configs[:1]:
        run(config, out)
    done.set()
    reader.join()
    assert set(seen) <= {(1, 1), (1, 2), (2, 1), (2, 2)} and {(1, 1), (2, 2)} <= set(seen)
    assert set(next(iter(early))["v"].numpy()) == {2}


KILLED = """
import itertools, json, os, signal, sys
from sparsefx.components.io import stores
from sparsefx.pipeline import run
calls = itertools.count(1)
def dying(method):
    def call(*arguments, **options):
        if next(calls) == int(sys.argv[3]):
            os.kill(os.getpid(), signal.SIGKILL)
        return method(*arguments, **options)
    return call
for name in ("write", "copy", "remove"):
    setattr(stores._Arrow, name, dying(getattr(stores._Arrow, name)))
run(json.loads(sys.argv[1]), sys.argv[2])
"""


def test_a_kill_during_publishing_and_two_writers_leave_one_result(s3, tmp_path):
    configs, out = {version: numbers(s3, "kills", version) for version in (1, 2)}, "s3://data/kills/out"
    for config in configs.values():
        run(config, out)

    def start(version, dies_at=0):
        arguments = [
            sys.executable,
            "-W",
            "ignore",
            "-c",
            KILLED,
            json.dumps(configs[version]),
            out,
            str(dies_at),
        ]
        return subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True)

    def check(name):
        version = version_of(out)
        assert "is whole" in verify(out)
        assert version_of(copy := s3.download("kills/out", tmp_path / name)) == version and verify(str(copy))
        return version

    version, outcomes = 2, set()
    for dies_at in (3, 5, 6, 7, 8, 12, 20, 30):
        assert start(3 - version, dies_at).wait() == -9
        version, before = check(f"kill {dies_at}"), version
        outcomes.add(version == before)
    assert outcomes == {True, False}
    for attempt in range(2):
        for writer in [start(1), start(2)]:
            assert writer.wait() == 0 or "Another run is writing" in writer.stderr.read()
        check(f"race {attempt}")


def test_another_machines_lease_holds_until_it_is_old_and_a_writer_that_lost_it_stops(s3, monkeypatch):
    config, out = numbers(s3, "lease", 1), "s3://data/lease/out"
    s3.put("lease/out/.sparsefx/leases/elsewhere-1-0", b"")
    with pytest.raises(SparsefxError, match="Another run is writing"), claim(out):
        pass
    monkeypatch.setattr(leases, "SECONDS", 1)
    time.sleep(2.1)
    with claim(out):
        assert "elsewhere-1-0" not in files.list_dir(f"{out}/.sparsefx/leases")
    monkeypatch.undo()
    taking = At("analyzing", lambda: files.remove(f"{out}/.sparsefx/leases"))
    with progress.listening(taking), pytest.raises(SparsefxError, match="Another run is writing"):
        run(config, out)
    assert not files.exists(f"{out}/manifest.json")
