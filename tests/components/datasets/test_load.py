import contextlib
import functools
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from sparsefx.components import load_batches, load_dataset, load_episodes, load_vocabulary, write_examples
from sparsefx.components.datasets import reading
from sparsefx.components.steps.example_gen import pieces
from sparsefx.pipeline import run
from sparsefx.schemas import SparsefxError
from tests.support import python_without_sparsefx

ROWS = 1000
LOADERS = {
    "parquet": load_dataset,
    "examples": functools.partial(load_dataset, serializable=True),
    "batches": load_batches,
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    columns = {"t": ["ab cd", ""] * (ROWS // 2), "row": np.arange(ROWS), "y": ["p", "q"] * (ROWS // 2)}
    config = {"input": columns, "features": {"t": {"kind": "text"}}, "label": ["row", "y"]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "PIECE_BYTES", 623)  # About 43 rows.
        return run(config, tmp_path_factory.mktemp("load") / "out").out


@pytest.fixture(params=LOADERS)
def load(request):
    return LOADERS[request.param]


def rows_of(dataset):
    return [row for _, labels in dataset for row in np.asarray(labels["row"]).tolist()]


def test_rows_keep_their_order_and_the_last_short_batch(out, load):
    dataset = load(out, batch_size=64)
    assert rows_of(dataset) == list(range(ROWS))
    assert [len(labels["row"]) for _, labels in dataset] == [64] * 15 + [40]
    assert len(dataset) == 16


@pytest.mark.parametrize("serializable", [False, True])
def test_a_batch_has_its_specs_and_single_rows_have_no_batch_axis(out, serializable):
    dataset = load_dataset(out, batch_size=64, serializable=serializable)
    assert dataset.element_spec[1]["row"] == tf.TensorSpec([None], tf.int64)
    assert dataset.element_spec[0] == {"t": tf.SparseTensorSpec([None, 2], tf.float32)}
    dataset = load_dataset(out, serializable=serializable)
    assert len(dataset) == ROWS
    assert dataset.element_spec[0] == {"t": tf.SparseTensorSpec([2], tf.float32)}
    last = [tf.sparse.to_dense(f["t"]).numpy().tolist() for f, _ in dataset.skip(ROWS - 2)]
    assert last == [[1, 1], [0, 0]]


@pytest.mark.parametrize("window", [10**6, 200])
def test_a_shuffle_is_whole_seeded_and_new_each_epoch(out, load, monkeypatch, window):
    monkeypatch.setattr(reading, "SHUFFLE_ROWS", window)
    dataset = load(out, batch_size=30, shuffle=True, seed=1)
    first, second = rows_of(dataset), rows_of(dataset)
    assert sorted(first) == sorted(second) == list(range(ROWS)) and first != second
    assert np.ptp(first[:100]) > ROWS / 2
    again = load(out, batch_size=30, shuffle=True, seed=1)
    assert [rows_of(again), rows_of(again)] == [first, second]
    assert rows_of(load(out, batch_size=30, shuffle=True, seed=2)) != first
    if load is not load_batches:
        repeated = rows_of(dataset.repeat(2))
        assert repeated[:ROWS] != repeated[ROWS:]


def test_a_shuffle_puts_any_row_anywhere_and_keeps_it_together(out):
    batches, places = load_batches(out, batch_size=ROWS, shuffle=True, seed=0), []
    for _ in range(30):
        ((features, labels),) = batches
        assert np.array_equal(features["t"].getnnz(axis=1), 2 * (labels["row"] % 2 == 0))
        places.append(np.argsort(labels["row"]))
    # Of 30,000 rows, each tenth of the file has 300 in each tenth of an epoch, give or take 16.
    tenths = np.histogram2d(np.tile(np.arange(ROWS), 30), np.concatenate(places), 10)[0]
    assert abs(tenths - 300).max() < 70
    assert (abs(np.diff(places)) == 1).mean() < 0.005


def test_tensorflows_global_seed_repeats_a_shuffle(out):
    orders = []
    for seed in (1, 1, 2):
        tf.random.set_seed(seed)
        orders.append(rows_of(load_dataset(out, batch_size=500, shuffle=True)))
    tf.random.set_seed(None)
    assert orders[0] == orders[1] != orders[2]


@pytest.mark.parametrize("count, shuffle", [(2, False), (7, False), (7, True)])
def test_workers_shares_are_disjoint_and_cover_the_split(out, load, monkeypatch, count, shuffle):
    monkeypatch.setattr(reading, "SHUFFLE_ROWS", 50)
    shares = [rows_of(load(out, batch_size=9, shuffle=shuffle, shard=(i, count))) for i in range(count)]
    assert sorted(row for share in shares for row in share) == list(range(ROWS))
    assert np.ptp([len(share) for share in shares]) <= (43 if count == 2 else 1)


@pytest.mark.parametrize(
    "loader, name, error",
    [
        ("examples", "transformed_examples/Split-train/part-0000003.gz", tf.errors.OpError),
        ("parquet", "parquet/Split-train/part-0000003.parquet", tf.errors.OpError),
        ("batches", "parquet/Split-train/part-0000003.parquet", SparsefxError),
    ],
)
def test_a_changed_file_fails_on_opening_or_in_a_large_split_as_it_is_read(
    out, tmp_path, monkeypatch, loader, name, error
):
    path = (copy := shutil.copytree(out, tmp_path / "copy")) / name
    data = path.read_bytes()
    for at in range(20, len(data) - 8, len(data) // 8):
        path.write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
        with pytest.raises(SparsefxError, match=name):
            LOADERS[loader](copy, batch_size=500)
        with monkeypatch.context() as patch:
            patch.setattr(reading, "CHECKSUM_BYTES", 0)
            dataset = LOADERS[loader](copy, batch_size=500)
        with pytest.raises(error):
            rows_of(dataset)


def test_a_serializable_dataset_is_read_by_a_process_without_sparsefx(out, tmp_path):
    dataset = load_dataset(out, batch_size=ROWS, serializable=True).map(lambda _, labels: labels["row"])
    graph = tf.raw_ops.DatasetToGraphV2(input_dataset=dataset._variant_tensor)
    (tmp_path / "graph").write_bytes(graph.numpy())
    code = """
import tensorflow as tf
variant = tf.raw_ops.DatasetFromGraph(graph_def=open(sys.argv[1], "rb").read())
(rows,) = tf.data.experimental.from_variant(variant, tf.TensorSpec([None], tf.int64))
print(rows.numpy().tolist())
"""
    assert python_without_sparsefx(code, tmp_path / "graph") == f"{list(range(ROWS))}\n"


def test_a_program_that_leaves_an_epoch_unfinished_ends_quietly(out):
    code = f"""
from sparsefx.components import load_batches, load_dataset
epochs = [iter(load({str(out)!r}, batch_size=2, shuffle=True)) for load in (load_batches, load_dataset)]
print(*(len(next(epoch)[1]["row"]) for epoch in epochs))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "2 2\n") and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda out: load_dataset(out, "trian"), 'Did you mean "train"'),
        (lambda out: load_dataset(out, batch_size=0), "batch_size"),
        (lambda out: load_dataset(out, shard=(2, 2)), "shard"),
        (lambda out: load_dataset(out, stage="final"), "unknown stage"),
        (lambda out: load_dataset(out / "examples"), "has no manifest.json"),
        (lambda out: load_batches(out, batch_size=None), "batch_size"),
        (lambda out: load_batches(out, "trian", batch_size=1), 'Did you mean "train"'),
        (lambda out: load_episodes(out), "has no episodes"),
        (lambda out: load_vocabulary(out, "row"), "no vocabulary"),
    ],
)
def test_a_wrong_call_is_named(out, call, message):
    with pytest.raises(SparsefxError, match=message):
        call(out)


@pytest.mark.parametrize("options", [{}, {"batch_size": 2}, {"batch_size": 2, "shuffle": True}])
def test_a_dataset_whose_shards_are_gone_fails_and_with_ignore_errors_ends(tmp_path, options):
    write_examples({"n": np.arange(5)}, tmp_path / "out")
    dataset = load_dataset(tmp_path / "out", **options)
    shutil.rmtree(tmp_path / "out")
    with pytest.raises(tf.errors.NotFoundError):
        list(dataset)
    # A loop inside TensorFlow could not be broken off, so the errors are first counted from outside.
    epoch, errors = iter(dataset), 0
    with pytest.raises(StopIteration):
        while errors < 100:
            with contextlib.suppress(tf.errors.OpError):
                next(epoch)
            errors += 1
    assert list(dataset.ignore_errors()) == list(dataset.repeat().ignore_errors()) == []


@pytest.mark.parametrize("options", [{}, {"batch_size": 1}, {"batch_size": 1, "shuffle": True}])
@pytest.mark.parametrize("rows", [3, 7])
def test_a_shard_that_gets_other_rows_while_it_is_open_is_an_error(tmp_path, options, rows):
    for name, count in {"out": 5, "other": rows}.items():
        write_examples({"n": np.arange(count)}, tmp_path / name)
    dataset = load_dataset(tmp_path / "out", **options)
    (shard,), (other,) = (tmp_path.glob(f"{name}/examples/Split-train/*") for name in ("out", "other"))
    shard.write_bytes(other.read_bytes())
    with pytest.raises(tf.errors.FailedPreconditionError):
        list(dataset)
