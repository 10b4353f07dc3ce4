"""Everything from and to an S3 server, and a GCS server."""

import contextlib
import glob
import gzip
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.parse
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import keras
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sparsefx import components
from sparsefx.components import FeatureEncoder, load_dataset
from sparsefx.components.io import files, leases, paths, spans, streams
from sparsefx.components.io.stores import KeysRefused, StoreError
from sparsefx.components.records.folder import claim
from sparsefx.components.runtime import progress
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.pipeline.cli.verify import verify
from sparsefx.schemas import SparsefxError, load_specs
from tests.end_to_end.servers import FORK, SECRET, wait_until
from tests.pipeline.test_cache import ALL, steps_run
from tests.support import assert_close, command, read_all, shard_per_file, unpacked

pytestmark = [pytest.mark.s3, pytest.mark.filterwarnings("ignore")]


@pytest.fixture(autouse=True)
def several_shards():
    with shard_per_file():
        yield


def numbers(store, name, version, rows=300):
    """A config of three files, in which every row holds the version."""
    for part in range(3):
        store.put(f"{name}/{version}/{part}.csv", b"v,c\n" + b"%d,c%d\n" % (version, version) * (rows // 3))
    features = {"v": {"kind": "dense"}, "c": {"kind": "category"}}
    return {"input": f"{store.url}/{name}/{version}/*.csv", "features": features, "keep": ["v"]}


def version_of(out):
    values = read_all(out)["v"]
    (version,) = set(values.tolist())
    assert len(values) == 300
    return version


@pytest.fixture(scope="module")
def remote(store, project):
    store.upload(project.folder, "project [é]")
    config = project.config | {"preprocessing_fn": f"{project.folder}/extend.py:extend"}
    store.put("project [é]/pipeline.yaml", json.dumps(config).encode())
    return run(f"{store.url}/project [é]/pipeline.yaml", f"{store.url}/every kind").out


def test_the_whole_pipeline_gives_the_local_result(store, out, remote, tmp_path):
    copy = store.download("every kind", tmp_path)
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


def test_every_loader_takes_a_url(store, out, remote):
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
    assert components.load_embeddings(f"{store.url}/project [é]/vectors.txt").vectors.shape == (9, 4)
    assert command("inspect", remote, "--rows", 1).returncode == 0


def test_training_exporting_applying_and_predicting(store, monkeypatch):
    rows = pd.DataFrame({"t": ["fig fig", "kiwi"] * 150, "y": ["a", "b"] * 150, "id": range(300)})
    rows.to_parquet("data/train/rows.parquet", filesystem=store.files, row_group_size=100)
    monkeypatch.setattr(spans, "SPAN_BYTES", 200)
    config = {
        "input": "../rows.parquet",
        "features": {"t": {"kind": "text"}, "id": {"kind": "dense"}},
        "label": "y",
    }
    store.put("train/configs/a.yaml", json.dumps(config | {"extends": "../out"}).encode())
    out = run(f"{store.url}/train/configs/a.yaml", f"{store.url}/train/out").out
    monkeypatch.setattr("sparsefx.components.datasets.reading.SHUFFLE_ROWS", 100)
    for serializable in (True, False):
        shuffled = load_dataset(out, batch_size=50, shuffle=True, seed=0, serializable=serializable)
        order = np.concatenate([features["id"] for features, _ in shuffled]).tolist()
        assert sorted(order) == list(range(300)) != order

    model = keras.Sequential(
        [FeatureEncoder({"t": load_specs(out).features.t}), keras.layers.Dense(2, "softmax")]
    )
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    model.fit(shuffled, epochs=2, verbose=0, shuffle=False)
    export_model(model, f"{store.url}/train/model", features=out)
    predict(
        f"{store.url}/train/model",
        f"{store.url}/train/rows.parquet",
        out=f"{store.url}/train/answers.parquet",
    )
    assert (
        pd.read_parquet("data/train/answers.parquet", filesystem=store.files)["label"].tolist()
        == rows["y"].tolist()
    )
    for day in ("mon", "tue"):
        apply(out, f"{store.url}/train/r*.parquet", f"{store.url}/train/days", split=day, append=True)
    assert read_all(f"{store.url}/train/days", "mon")["id"].tolist() == list(range(300))
    assert "is whole" in verify(f"{store.url}/train/days")


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl", "a.parquet", "a.feather", "a.xlsx", "a.npz"])
def test_streamed_and_indexed_formats_are_read(store, name, tmp_path):
    rows = pd.DataFrame({"v": [1, 2, 3]})
    write = {
        "a.csv.gz": partial(rows.to_csv, index=False),
        "a.jsonl": partial(rows.to_json, orient="records", lines=True),
        "a.parquet": rows.to_parquet,
        "a.feather": rows.to_feather,
        "a.xlsx": partial(rows.to_excel, index=False),
        "a.npz": partial(np.savez, v=rows["v"]),
    }
    write[name](tmp_path / name)
    store.upload(tmp_path, "formats")
    config = {"input": f"{store.url}/formats/{name}", "features": {"v": {"kind": "dense"}}}
    assert read_all(run(config, tmp_path / "out").out)["v"].tolist() == [1, 2, 3]


def test_patterns_match_what_they_do_on_disk(store, tmp_path):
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
    store.upload(tmp_path, "tree")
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
        found = paths.source_files(paths.expand(f"{store.url}/tree/{pattern}"))
        assert [path.removeprefix(f"{store.url}/tree/") for path in found] == [
            os.path.relpath(p, tmp_path) for p in local
        ]
    with pytest.raises(SparsefxError, match='tree/a.cvs does not exist.\n  Did you mean "a.csv"'):
        paths.expand(f"{store.url}/tree/a.cvs")


def test_a_run_with_nothing_to_do_moves_no_data(store):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.random((400_000, 4)), columns=[*"abcd"])
    store.put("large/rows.csv", data := rows.to_csv(index=False).encode())
    features = {"x": {"kind": "dense", "column": [*"abc"], "scale": "z_score"}}
    config = {"input": f"{store.url}/large/rows.csv", "features": features, "keep": ["d"]}
    begun = FORK.Value("q")

    def count(head):
        with begun.get_lock():
            begun.value += "alt=media" in head and not re.search(r"\.json\?", head)

    with store.proxied(count) as meter:
        assert steps_run(config, f"{store.url}/large/out") == ALL
        first, first_begun = meter.moved.value, begun.value
        assert steps_run(config, f"{store.url}/large/out") == []
        second, second_begun = meter.moved.value - first, begun.value - first_begun
    listed = files.read_json(f"{store.url}/large/out/manifest.json")["checksums"]
    stored, raw = (
        sum(own["bytes"] for n, own in listed.items() if n.startswith(start)) for start in ("", "examples/")
    )
    print(f"input {len(data):,}, output {stored:,}, first run {first:,}, second run {second:,} bytes")
    # The input is read, the output written, and the raw examples read for Transform. Requests have headers.
    # On GCS, Arrow begins a download whenever it opens a file, and that fills the sockets' buffers.
    assert len(data) + stored + raw < first < len(data) + stored + raw + 12e6 + first_begun * 0.5e6
    assert second < min(1.5e6 + second_begun * 0.5e6, len(data))
    store.put("large/rows.csv", data[:-2] + b"0\n" if data[-2:] != b"0\n" else data[:-2] + b"1\n")
    assert steps_run(config, f"{store.url}/large/out")[:1] == ["ExampleGen"]


class At(progress.Listener):
    def __init__(self, phase, act):
        self.phase, self.act = phase, act

    def phase_started(self, phase, total):
        if phase == self.phase:
            self.act()


def test_an_input_that_changes_and_a_server_that_stops(store):
    out = run(numbers(store, "faults", 1), f"{store.url}/faults/out").out
    config = numbers(store, "faults", 2)
    changing = At("encoding", lambda: store.put("faults/2/0.csv", b"v,c\n" + b"2,c3\n" * 100))
    with progress.listening(changing), pytest.raises(SparsefxError, match="0.csv changed while"):
        run(config, out)
    with (
        progress.listening(At("encoding", store.stop)),
        pytest.raises(SparsefxError, match="the store does not answer"),
    ):
        run(config, out)
    store.start()
    assert version_of(out) == 1 and "is whole" in verify(out)
    assert version_of(run(config, out).out) == 2


def test_mistakes_are_named_without_a_secret(store, tmp_path):
    (tmp_path / "a.yaml").write_text(json.dumps(numbers(store, "mistakes", 1)))

    def check(out, message, **variables):
        done = command("run", tmp_path / "a.yaml", "--out", f"{out}/out", env=os.environ | variables)
        assert done.returncode == 2 and message in done.stderr and done.stderr.count("\n") == 2
        assert SECRET not in done.stderr

    check(absent := store.url.replace("data", "absent"), f"{absent}: its bucket does not exist")
    check(store.url, "the store does not answer", **{store.endpoint_variable: "http://127.0.0.1:1"})
    check(f"{store.url.partition(':')[0]}://key:{SECRET}@data", "holds keys")
    if store.url.startswith("s3"):
        check(store.url, "the store refuses the keys", AWS_SECRET_ACCESS_KEY=f"wrong-{SECRET}")
    with store.proxied(lambda head: None if head.startswith(("GET", "HEAD")) else 403):
        check(store.url, "the store refuses the keys")


def test_readers_get_one_whole_result_while_others_are_published(store):
    configs, out = [numbers(store, "readers", version) for version in (1, 2)], f"{store.url}/readers/out"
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


def test_a_kill_during_publishing_and_two_writers_leave_one_result(store, tmp_path):
    configs, out = {version: numbers(store, "kills", version) for version in (1, 2)}, f"{store.url}/kills/out"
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
        assert version_of(copy := store.download("kills/out", tmp_path / name)) == version and verify(
            str(copy)
        )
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


def test_another_machines_lease_holds_until_it_is_old_and_a_writer_that_lost_it_stops(store, monkeypatch):
    config, out = numbers(store, "lease", 1), f"{store.url}/lease/out"
    store.put("lease/out/.sparsefx/leases/elsewhere-1-0", b"")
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


def test_folders_need_no_marker_and_may_have_one(store):
    folder = f"{store.url}/folders"
    for name in ("a.csv", "bare/deep/b.csv", "bare.csv", "marked/c.csv"):
        store.put(f"folders/{name}", b"x")
    for name in ("marked", "empty"):
        store.files.create_dir(f"data/folders/{name}")
    assert files.list_dir(folder) == ["a.csv", "bare", "bare.csv", "empty", "marked"]
    assert files.list_dir(f"{folder}/bare/") == ["deep"] and "folders" in files.list_dir(store.url)
    assert list(files.walk(folder)) == ["a.csv", "bare/deep/b.csv", "bare.csv", "marked/c.csv"]
    assert all(files.is_dir(f"{folder}/{name}") for name in ("", "bare", "bare/deep", "marked", "empty"))
    assert not files.exists(f"{folder}/bar") and files.list_dir(f"{folder}/bar") == []
    for name in ("bare", "marked", "empty", "absent"):
        files.remove(f"{folder}/{name}")
    assert files.list_dir(folder) == ["a.csv", "bare.csv"]


def test_a_folder_with_a_strangers_subfolder_is_refused(store):
    store.put("stranger/examples/theirs.txt", b"x")
    with pytest.raises(SparsefxError, match="holds files that sparsefx did not write"):
        run(numbers(store, "owner", 1), f"{store.url}/stranger")
    assert list(files.walk(f"{store.url}/stranger")) == ["examples/theirs.txt"]


def test_keys_need_no_right_to_the_bucket_itself(store):
    config = numbers(store, "roles", 1)
    with store.proxied(
        lambda head: 403 if re.match(r"HEAD /data/? |\w+ /storage/v1/b/data[? ]", head) else None
    ):
        assert version_of(run(config, f"{store.url}/roles/out").out) == 1
        assert files.is_dir(store.url) and paths.expand(f"{store.url}/role?") == [f"{store.url}/roles"]


@pytest.mark.parametrize("status", [400, 401, 403, 412, 429, 500, 503])
def test_whatever_a_store_answers_is_a_short_error(store, status):
    store.put("answers/a", data := bytes(1000))
    url, is_failing = f"{store.url}/answers/a", FORK.Event()

    def check(act):
        with pytest.raises(StoreError) as caught:
            act()
        message = str(caught.value)
        assert message.startswith(url) and len(message) < 250 and SECRET not in message
        assert isinstance(caught.value, KeysRefused) == (status in (401, 403))

    def read_by_arrow():
        with streams.naming_damage(url), opened:
            file.read_at(500, 1)

    with store.proxied(lambda head: is_failing.is_set() and status), ThreadPoolExecutor(8) as pool:
        reader, opened = files.open_read(url), contextlib.ExitStack()
        reader.seek(1)
        file = opened.enter_context(streams.open_seekable(url))
        is_failing.set()
        acts = [partial(act, url) for act in (files.exists, files.list_dir, files.tag, files.remove)]
        acts += [partial(files.write_bytes, url, b"y"), partial(files.link, url, f"{url}2")]
        list(pool.map(check, [*acts, reader.read, read_by_arrow]))
    assert files.read_bytes(url) == data


def test_a_listing_that_fails_is_not_taken_for_a_folder(store):
    with store.proxied(lambda head: "prefix=" in head and 403), pytest.raises(KeysRefused):
        files.exists(f"{store.url}/nothing/here")


def test_a_file_that_gcs_unpacks_on_the_way_is_refused(gcs):
    with gcs.files.open_output_stream("data/packed.csv", metadata={"Content-Encoding": "gzip"}) as file:
        file.write(gzip.compress(b"row\n" * 3_000_000))
    with pytest.raises(StoreError, match="packed.csv: .*Content-Encoding"):
        files.read_bytes(f"{gcs.url}/packed.csv")


def test_a_download_that_does_not_begin_is_tried_again(gcs):
    gcs.put("replaced", b"x")
    url, downloads = f"{gcs.url}/replaced", itertools.count()
    with gcs.proxied(lambda head: "alt=media" in head and next(downloads) == 0 and 404):
        assert files.read_bytes(url) == b"x"
    with gcs.proxied(lambda head: "alt=media" in head and 404), pytest.raises(StoreError, match="not send"):
        files.read_bytes(url)


def test_a_lease_is_renewed_after_an_error(store, monkeypatch):
    monkeypatch.setattr(leases, "SECONDS", 0.8)
    folder, statuses = f"{store.url}/renewed", []
    with store.proxied(lambda head: statuses and statuses.pop(), threading.Thread), leases.leased(folder):
        lease = f"{folder}/{files.list_dir(folder)[0]}"
        statuses += [400, 403]
        wait_until(lambda: not statuses)
        before = files.info(lease).changed
        wait_until(lambda: files.info(lease).changed > before)
    assert files.list_dir(folder) == []


def test_a_lease_that_was_half_taken_does_not_lock_its_own_process_out(store):
    folder = f"{store.url}/half"
    with (
        store.proxied(lambda head: "prefix=" in head and 403),
        pytest.raises(KeysRefused),
        leases.leased(folder),
    ):
        pass
    with leases.leased(folder):
        assert len(files.list_dir(folder)) == 1


def test_a_file_too_large_for_one_copy_is_published(s3, monkeypatch):
    monkeypatch.setattr(files, "S3_COPY_BYTES", limit := 1000)
    copied = []

    def refuse_large_copies(head):
        if source := re.search(r"(?i)x-amz-copy-source: /?(\S+)", head):
            copied.append(s3.files.get_file_info(urllib.parse.unquote(source[1])).size)
            return copied[-1] > limit and 400

    with s3.proxied(refuse_large_copies, threading.Thread):
        out = run(numbers(s3, "copies", 1), f"{s3.url}/copies/out").out
    assert "is whole" in verify(out) and copied and files.size(f"{out}/report.html") > limit


def test_a_large_file_is_written_in_little_memory_and_whole_or_not_at_all(store):
    url, data, held = f"{store.url}/blocks", np.random.default_rng(0).bytes(200 << 20), []
    before = pa.total_allocated_bytes()
    with store.proxied(lambda head: held.append(pa.total_allocated_bytes() - before), threading.Thread):
        files.write_bytes(url, data)
    assert max(held) < len(data) / 3 and files.read_bytes(url) == data

    files.write_bytes(url, b"old")
    parts = itertools.count(1)
    with (
        store.proxied(lambda head: head.startswith("PUT") and next(parts) == 3 and 403),
        pytest.raises(KeysRefused),
    ):
        files.write_bytes(url, data)
    assert files.read_bytes(url) == b"old"

    def interrupt(head):
        if head.startswith("PUT") and next(parts) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    parts = itertools.count(1)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job starts without it.
    with store.proxied(interrupt, threading.Thread), pytest.raises(KeyboardInterrupt):
        files.write_bytes(url, data)
    assert files.size(url) == len(data)
    files.remove(url)
