"""Input and output by URL, on TensorFlow's file system in memory, which no local call can reach."""

import tensorflow as tf

from sparsefx.components import load_vocabulary
from sparsefx.components.io import files
from sparsefx.components.io.paths import expand
from sparsefx.pipeline import run
from sparsefx.pipeline.cli.verify import verify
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
