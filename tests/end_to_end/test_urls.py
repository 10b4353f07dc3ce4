"""Input and output by URL, on TensorFlow's file system in memory, which no local call can reach."""

import threading

import pytest
import tensorflow as tf

from sparsefx.components import load_vocabulary
from sparsefx.components.io import files, leases, stores
from sparsefx.components.io.paths import expand
from sparsefx.pipeline import run
from sparsefx.pipeline.cli.verify import verify
from tests.end_to_end.servers import wait_until
from tests.pipeline.test_cache import ALL, steps_run
from tests.support import assert_close, read_all


def test_a_whole_run_goes_through_gfile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tf.io.gfile.makedirs("ram://data")
    for name, text in {"a.csv": "t\nfig fig kiwi\n", "b.csv": "t\nkiwi\n"}.items():
        with tf.io.gfile.GFile(f"ram://data/{name}", "w") as file:
            file.write(text)
    config = {"input": "ram://data/*.csv", "features": {"t": {"kind": "text", "weighting": "tfidf"}}}

    out = run(config, "ram://out").out

    assert steps_run(config, out) == [] and steps_run(config, out, cache=False) == ALL
    verify(out)
    assert load_vocabulary(out, "t") == ["fig", "kiwi"]
    assert_close(read_all(out)["t"], [[0.94216, 0.33518], [0, 1]], 1e-5)
    assert not list(tmp_path.iterdir())


def test_a_pattern_can_start_at_the_root():
    for name in ("root-1.csv", "root-2.csv"):
        files.write_bytes(f"ram://{name}", b"t")
    assert expand("ram://root-*.csv") == ["ram://root-1.csv", "ram://root-2.csv"]


class Failing:
    """`tf.io.gfile`, or a file of it, whose calls raise the errors in a list until that is empty."""

    def __init__(self, real, errors):
        self.real, self.errors = real, errors

    def __getattr__(self, name):
        if self.errors:
            raise self.errors.pop()(None, None, "a long answer that quotes a made-up-secret")
        return getattr(self.real, name)

    def GFile(self, url, mode):
        file = self.__getattr__("GFile")(url, mode)
        return Failing(file, self.errors) if mode == "rb" else file


@pytest.fixture
def errors(monkeypatch):
    monkeypatch.setattr(stores._GFILE, "_gfile", Failing(tf.io.gfile, errors := []))
    return errors


@pytest.mark.parametrize(
    "error, message",
    [
        (tf.errors.UnavailableError, "the store does not answer"),
        (tf.errors.PermissionDeniedError, "the store refuses the keys"),
        (tf.errors.AbortedError, "the request failed with AbortedError"),
    ],
)
def test_an_error_of_tensorflow_is_a_short_error_of_the_store(errors, error, message):
    files.write_bytes(url := "ram://failing/a", b"x")
    reader = files.open_read(url)
    for act in (
        lambda: files.is_dir(url),
        lambda: files.list_dir("ram://failing"),
        lambda: files.read_bytes(url),
        lambda: files.write_bytes(url, b"y"),
        lambda: files.link(url, f"{url}2"),
        lambda: files.remove(url),
        reader.read,
    ):
        errors.append(error)
        with pytest.raises(stores.StoreError, match=f"^ram://failing.*: {message}") as caught:
            act()
        assert "secret" not in str(caught.value)
    assert reader.read() == b"x"


def test_a_url_that_nothing_opens_is_a_short_error():
    with pytest.raises(stores.StoreError, match="nosuch://a/b.csv: TensorFlow cannot open such a URL"):
        expand("nosuch://a/b.csv")


def test_a_lease_is_renewed_after_an_error(errors, monkeypatch):
    monkeypatch.setattr(leases, "SECONDS", 0.4)
    with leases.leased("ram://leases"):
        errors += [tf.errors.UnavailableError, tf.errors.InternalError]
        wait_until(lambda: not errors)
        renewed = threading.Event()
        monkeypatch.setattr(files, "write_bytes", lambda path, data: renewed.set())
        wait_until(renewed.is_set)
    assert files.list_dir("ram://leases") == []


@pytest.mark.parametrize("data", [b"", b"abc", b"abcdefgh"])
def test_a_file_is_written_in_blocks(data, monkeypatch):
    monkeypatch.setattr(stores, "_BLOCK_BYTES", 3)
    with files.writing("ram://blocks") as file:
        file.write(data)
    assert files.read_bytes("ram://blocks") == data
