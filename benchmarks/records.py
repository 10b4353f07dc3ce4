"""From CSR to serialized tf.Examples, and on to a gzipped file, against a proto loop. One core each."""

import tempfile
from pathlib import Path

import numpy as np

from sparsefx.components.records.examples import encode_examples
from sparsefx.components.records.shards import write_shard

from .agreement import assert_same, read_examples
from .peers import script
from .timing import repeats, row, seconds_of
from .workload import TERMS, WORDNET, Workload


def measure(quick: bool, workload: Workload = WORDNET) -> list[dict]:
    matrix, numbers, labels = next(script.prepare({"train": workload.table(quick)}, TERMS))
    columns = {"words": matrix, **numbers, "label": labels.astype(np.int64)}
    with tempfile.TemporaryDirectory() as folder:
        our_file, their_file = Path(folder, "ours.gz"), Path(folder, "theirs.gz")
        writers = (
            lambda: write_shard(folder, our_file.name, encode_examples(columns)),
            lambda: script.write(their_file, script.serialize(matrix, numbers, labels)),
        )
        seconds_of(1, *writers)
        assert_same(read_examples([our_file]), read_examples([their_file]))
        written = seconds_of(repeats(quick), *writers)
        sizes = [path.stat().st_size / 1e6 for path in (our_file, their_file)]
    encoded = seconds_of(
        repeats(quick),
        lambda: list(encode_examples(columns)),
        lambda: list(script.serialize(matrix, numbers, labels)),
    )
    what, writer = f"CSR → tf.Examples, {len(labels):,} rows", "a proto loop and TFRecordWriter, gzip level 1"
    return [
        row(what, "a proto loop", *encoded, 8),
        row(f"{what}, with writing", writer, *written, 5),
        row(f"{what}: the file's size", writer, *sizes, None, "MB"),
    ]
