"""Outputs that released versions wrote. Every later release must open them, so never regenerate one."""

import shutil
from pathlib import Path

import pytest
import tensorflow as tf

from sparsefx.components import load_embeddings, load_episodes, load_means, load_vocabulary
from sparsefx.pipeline import apply
from sparsefx.schemas import SparsefxError
from tests.support import assert_close, command, read_all

TFIDF = [[0.94216, 0.33518], [0, 1]]


@pytest.fixture
def out(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path / "out"


def test_format_1_opens_whole(out):
    assert command("verify", out).returncode == 0
    assert "kiwi" in command("inspect", out, "--rows", 1).stdout
    rows = read_all(out)
    assert_close(rows["words"], TFIDF, 1e-5)
    assert_close(rows["pooled"], [[5 / 3, 8 / 3], [3, 4]])
    assert [rows[name].tolist() for name in ("size", "shop", "label")] == [[-1, 1], [1, 0], [0, 0]]
    assert read_all(out, stage="raw")["size"].tolist() == [10, 30]
    assert load_vocabulary(out, "words") == ["fig", "kiwi"]
    assert load_embeddings(out, "pooled").vectors[2:].tolist() == [[1, 2], [3, 4]]
    assert_close(load_means(out, "words")[1], [[0.47108, 0.66759]], 1e-5)
    assert [abs(f["train/size"] - f["val/size"]).numpy().tolist() for f, _ in load_episodes(out)] == [
        [2],
        [2],
    ]


def test_format_1_still_transforms_new_data(out, tmp_path):
    columns = {"text": ["the fig fig kiwi", "kiwi"], "size": [20, 40], "shop": ["new", "a"]}
    rows = read_all(apply(out, columns, tmp_path / "new").out, "apply")
    assert_close(rows["words"], TFIDF, 1e-5)
    assert (rows["size"].tolist(), rows["shop"].tolist()) == ([0, 2], [2, 0])
    serving = tf.saved_model.load(str(out / "serving"))
    assert serving.transform(columns)["size"].numpy().tolist() == [0, 2]


def test_a_newer_format_is_refused_by_name(out):
    manifest = out / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 3'))
    with pytest.raises(SparsefxError, match="format_version 3"):
        read_all(out)


def test_format_1_still_cuts_a_word_at_its_mark(out, tmp_path):
    columns = {"text": ["fig\u0301 fig kiwi\u0301s", "kiwi"], "size": [20, 40], "shop": ["a", "a"]}
    assert_close(read_all(apply(out, columns, tmp_path / "new").out, "apply")["words"], TFIDF, 1e-5)
