import json
from pathlib import Path

import numpy as np
import pytest

from sparsefx.components.steps.catalog import EpisodeGen, ExampleGen, SpecGen, Transform
from sparsefx.components.steps.episode_gen import episodes as episode_gen
from sparsefx.components.steps.example_gen import pieces
from sparsefx.schemas import SparsefxError
from tests.support import read_examples, run_step

USERS = np.random.default_rng(0).permutation([f"u{i}" for i in range(20) for _ in range(2 if i < 3 else 12)])
SHAPE = {"task": "user", "train_samples": 3, "val_samples": 2, "count": 40}
CONFIG = {
    "input": {"row": np.arange(len(USERS)), "user": USERS.tolist(), "y": np.arange(len(USERS)) % 7 + 10},
    "split": {"train": 0.6, "eval": 0.4},
    "split_by": "user",
    "features": {"row": {"kind": "dense", "dtype": "int64"}},
    "label": "y",
    "episodes": SHAPE,
}


def transformed(folder, piece_bytes):
    folders = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", piece_bytes)
        for step in (ExampleGen, SpecGen, Transform):
            folders |= run_step(step, CONFIG, folder, folders)[0]
    return folders


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return transformed(tmp_path_factory.mktemp("rows"), 25)


def generate(tmp_path, folders, workers=None, **options):
    outputs, entry = run_step(EpisodeGen, CONFIG | {"episodes": SHAPE | options}, tmp_path, folders, workers)
    contents = json.loads(Path(outputs["episodes"], "contents.json").read_text())
    return {
        split: read_examples(outputs["episodes"], split) for split in contents["splits"]
    }, contents | entry


def test_ways_are_grouped_disjoint_and_inside_their_split(tmp_path, folders):
    episodes, contents = generate(tmp_path, folders, ways=3)
    users = {}
    for split, found in episodes.items():
        assert len(found) == 40
        for episode in found:
            train, val = episode["train/row"], episode["val/row"]
            assert len({*train, *val}) == 15
            ways = np.hstack([USERS[train].reshape(3, 3), USERS[val].reshape(3, 2)])
            assert (ways == ways[:, :1]).all() and len(set(ways[:, 0])) == 3
            assert episode["val/user"] == [0, 0, 1, 1, 2, 2]
            assert episode["val/y"] == [row % 7 + 10 for row in val]
            users.setdefault(split, set()).update(ways[:, 0])
    assert not users["train"] & users["eval"]
    assert len(users["train"] | users["eval"]) == 17
    assert sorted(name for s in contents["left_out"].values() for name in s["names"]) == [
        "u0",
        "u1",
        "u2",
    ]
    assert '"u0"' in " ".join(contents["warnings"])


def test_without_ways_an_episode_is_one_task_and_keeps_its_labels(tmp_path, folders):
    for episode in generate(tmp_path, folders)[0]["train"]:
        assert len(set(USERS[episode["train/row"] + episode["val/row"]])) == 1
        assert episode["train/y"] == [row % 7 + 10 for row in episode["train/row"]]


def test_the_seed_alone_decides_whatever_the_workers_and_the_shards(tmp_path, folders, monkeypatch):
    expected = generate(tmp_path, folders, workers=1, ways=2)[0]
    monkeypatch.setattr(episode_gen, "SHARD_ROWS", 70)
    assert generate(tmp_path, transformed(tmp_path, 10_000), workers=3, ways=2)[0] == expected
    assert generate(tmp_path, folders, ways=2, seed=1)[0] != expected


def test_too_few_tasks_is_an_error_with_the_numbers(tmp_path, folders):
    with pytest.raises(
        SparsefxError, match=r'0 of the \d+ values of "user" have the 13 rows .* largest has 12'
    ):
        generate(tmp_path, folders, train_samples=11)
