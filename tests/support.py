"""What many tests need: running steps and commands, and reading their output as NumPy and scipy."""

import contextlib
import csv
import dataclasses
import gzip
import os
import struct
import subprocess
import sys
import threading
import zlib
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import scipy.sparse

SPARSEFX = str(Path(sys.executable).with_name("sparsefx"))


def shard_per_file():
    """A context in which small files are not merged, so that a few rows make several shards."""
    return mock.patch.multiple("sparsefx.components.steps.example_gen.pieces", _RUN_BYTES=1, BATCH_ROWS=1)


def write_csv(path, columns):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return str(path)


def png_header(width, height):
    chunk = struct.pack(">4sIIBBBBB", b"IHDR", width, height, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + struct.pack(">I", 13) + chunk + struct.pack(">I", zlib.crc32(chunk))


def command(*arguments, cwd=None, **options):
    arguments = [SPARSEFX, *map(str, arguments)]
    return subprocess.run(arguments, cwd=cwd, capture_output=True, text=True, timeout=600, **options)


def python_without_sparsefx(code, *arguments):
    """Runs `code` in a process in which importing sparsefx fails, and returns what it printed."""
    guard = "import sys; sys.modules['sparsefx'] = None\n"
    done = subprocess.run(
        [sys.executable, "-c", guard + code, *map(str, arguments)], capture_output=True, text=True, cwd=os.sep
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def as_array(tensor):
    """A dense tensor as an array, and a sparse one of rank 2 as CSR."""
    if not hasattr(tensor, "dense_shape"):
        return tensor if scipy.sparse.issparse(tensor) else np.asarray(tensor)
    entries = np.asarray(tensor.values), tuple(np.asarray(tensor.indices).T)
    return scipy.sparse.csr_array(entries, shape=tuple(np.asarray(tensor.dense_shape)))


def read_all(out, split="train", load=None, **options):
    """All of a split, by name, with its label under `label`, or its labels under their names."""
    from sparsefx.components import load_dataset

    (batch,) = (load or load_dataset)(out, split, batch_size=10**7, **options)
    if isinstance(batch, tuple):
        batch = batch[0] | (batch[1] if isinstance(batch[1], dict) else {"label": batch[1]})
    return {name: as_array(tensor) for name, tensor in batch.items()}


def assert_close(ours, theirs, tolerance=1e-6):
    assert ours.shape == np.shape(theirs)
    if scipy.sparse.issparse(ours) and scipy.sparse.issparse(theirs):
        assert abs(ours - theirs).max() <= tolerance
    else:
        np.testing.assert_allclose(ours.toarray() if hasattr(ours, "toarray") else ours, theirs, 0, tolerance)


def run_step(kind, config, folder, inputs=None, workers=None):
    """One step by itself, with no orchestrator. Returns its output folders by name, and its cache entry."""
    from sparsefx.components.config.loading import load_config
    from sparsefx.components.steps.execution import execute
    from sparsefx.schemas.record import to_json

    step = kind.of(load_config(config, str(Path(folder, "inputs"))))
    outputs = {artifact: str(Path(folder, step.name, artifact.name)) for artifact in step.outputs}
    entry = execute(
        step, {artifact: inputs[artifact.name] for artifact in step.inputs}, outputs, workers=workers
    )
    return {artifact.name: path for artifact, path in outputs.items()}, to_json(entry)


def channel_of(kind, *folders):
    """A TFX channel that holds the folders as artifacts of a standard type."""
    from tfx.types import Channel, standard_artifacts

    artifacts = [getattr(standard_artifacts, kind)() for _ in folders]
    for artifact, folder in zip(artifacts, folders, strict=True):
        artifact.uri = str(folder)
    return Channel(artifacts[0].type).set_artifacts(artifacts)


def write_manifest(out, checksums):
    from sparsefx.components.io import files
    from sparsefx.schemas.manifest import Manifest

    files.write_json(f"{out}/manifest.json", dataclasses.replace(Manifest.empty(), checksums=checksums))


def unpacked(folder, paths):
    """The content of each file. ISA-L packs the same bytes in another way in about one process of fifty."""
    found = {path: Path(folder, path).read_bytes() for path in paths}
    return {path: gzip.decompress(data) if path.endswith(".gz") else data for path, data in found.items()}


def read_examples(folder, split="train"):
    """A folder's records as dicts of lists, by TensorFlow's own reader and protobuf's own parser."""
    import tensorflow as tf

    paths = sorted(map(str, Path(folder, f"Split-{split}").iterdir()))
    rows = []
    for record in tf.data.TFRecordDataset(paths, "GZIP").as_numpy_iterator():
        features = tf.train.Example.FromString(record).features.feature
        rows.append({key: list(getattr(f, f.WhichOneof("kind")).value) for key, f in features.items()})
    return rows


@contextlib.contextmanager
def watching(pids, addresses):
    """Meanwhile, adds to `addresses` those on which the processes accept connections."""
    done = threading.Event()

    def watch():
        while not done.wait(0.2):
            for pid in pids:
                with contextlib.suppress(psutil.Error):
                    connections = psutil.Process(pid).net_connections()
                    addresses.update(c.laddr.ip for c in connections if c.status == psutil.CONN_LISTEN)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
