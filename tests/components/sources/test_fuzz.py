"""Any file gives a result or a SparsefxError."""

import contextlib
import functools
import gzip
import io
import itertools
import random
import struct
import zipfile

import pytest

from sparsefx.components.columns import cells
from sparsefx.components.io import framing
from sparsefx.schemas.errors import SparsefxError
from tests.components.sources.reading import batches
from tests.components.sources.samples import WRITERS, random_matrix

pytestmark = pytest.mark.filterwarnings("ignore::sparsefx.schemas.errors.SparsefxWarning")

TEXTS = {
    "b.csv": b'Title\n\n;t;n\n0;"a\n""b""";1,5\n1;\xc3\xa9;[1 2]\n;;\n2;[[1]];-3\n',
    "b.tsv": b't\tn\r\n"a" b\t1.5\r\n5"\t\r\n',
    "b.svm": b"# c\n0, 1 qid:1 2:1 1:.5\n 3:1\n+1\n",
    "c.csv": b't,n,,\n"a \\"b\\", c\\\\","1,234.5",,\nx\\"y,2,z,\n',
    "c.svm": b"2 5 3\n0,1 1:1 4:.5\n2 0:1\n",
    "d.svm": b"1:0.5 0:1 3:1\n-1:2 qid:1 2:1\n",
    "c.mtx": b"%%MatrixMarket matrix coordinate real symmetric\n% c\n3 3 2\n1 1 1.5D+02\n3 2 -1\n",
    "c.jsonl": b'{"a": [1, 2], "b": "x", "c": 1.5}\n{"a": [], "b": "y", "c": 2}\n',
    "b.txt": b"__label__a __label__b fig kiwi\nplum __label__b\n",
    "b.mtx": b"%%MatrixMarket matrix array integer skew-symmetric\n3 3\n1\n2\n3\n",
    "b.jsonl": b'{"a": [1, 2], "b": "x", "c": {"values": [1]}}\n'
    b'{"a": [[3]], "b": 1.5, "d": null, "e": true}\n',
}
PIECES = [
    *(bytes([byte]) for byte in b'\0\n\r\t ",;:.-+#%[]{}0\xff\x80'),
    *(b"9" * digits for digits in (3, 10, 19, 25)),
    *(
        b"\xef\xbb\xbf",
        b"\xff\xfe",
        b"1e999",
        b"nan",
        b"null",
        b"true",
        b"qid:",
        b"\\ud800",
        b"[" * 99,
        b"\xff" * 8,
    ),
]
CONVERSIONS = [
    cells.as_text,
    cells.as_ids,
    cells.as_entries,
    cells.number_type,
    *(functools.partial(cells.as_numbers, lenient=lenient, fix="") for lenient in (True, False)),
]


def mutate(rng, content):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at, piece = rng.randint(0, len(data)), rng.choice([*PIECES, rng.randbytes(1), rng.randbytes(1)])
        start = rng.randint(0, len(data))
        removed, added = rng.choice(
            [(len(piece), piece)] * 3 + [(0, piece), (rng.randint(1, 9), b""), (0, data[start : start + 30])]
        )
        data[at : at + removed] = added
    return bytes(data[: rng.randint(0, len(data))] if rng.random() < 0.05 else data)


def damaged(rng, name, content):
    """Mostly inside the checksums, which would otherwise stop nearly everything at the door."""
    if name.endswith((".npz", ".xlsx")) and rng.random() < 0.8:
        source, file = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
        victim = rng.choice(source.namelist())
        with zipfile.ZipFile(file, "w") as target:
            for member in source.namelist():
                target.writestr(
                    member, mutate(rng, source.read(member)) if member == victim else source.read(member)
                )
        return file.getvalue()
    if name.endswith(".tfrecord") and rng.random() < 0.8:
        record = mutate(rng, content[12 : 12 + struct.unpack("<Q", content[:8])[0]])
        size = struct.pack("<Q", len(record))
        return (
            rng.choice([b"", content]) + size + framing._checksum(size) + record + framing._checksum(record)
        )
    return mutate(rng, gzip.compress(content, mtime=0) if rng.random() < 0.05 else content)


@pytest.mark.parametrize("seeds", [range(50), pytest.param(range(50, 1500), marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", [*WRITERS, *TEXTS])
def test_damaged_files(write, name, seeds):
    content = TEXTS.get(name) or WRITERS[name](random_matrix(0)[:5])
    for seed in seeds:
        path = write(name, damaged(random.Random(seed), name, content))
        read = {"bad_rows": "skip"} if seed % 3 == 1 else {"transpose": True} if seed % 7 == 2 else {}
        try:
            with contextlib.suppress(SparsefxError):
                # A few bytes can rightly declare millions of empty rows.
                for batch in itertools.islice(batches(path, **read), 2):
                    for column, convert in itertools.product(batch.values(), CONVERSIONS):
                        column.values.validate(full=True)
                        with contextlib.suppress(SparsefxError):
                            convert(column)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
