"""`load_embeddings` against gensim on a generated text file: time to load, and memory to align."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from gensim.models import KeyedVectors

from sparsefx.components import load_embeddings

DIM = 300
MEMORY_BOUND_MB = 500

# The peak that getrusage reports is inherited from the parent process, and the one in /proc is not.
ALIGN = """
import re, sys
from sparsefx.components import load_embeddings
def megabytes(key):
    return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024 / 1e6
before = megabytes("VmRSS")
table = load_embeddings(sys.argv[1]).align([f"word{i}" for i in range(0, int(sys.argv[2]), 20)])
assert table.any(axis=1).all()
print(megabytes("VmHWM") - before)
"""


def measure(quick: bool) -> list[dict]:
    rows = 10_000 if quick else 400_000
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "vectors.txt"
        _generate(path, rows)
        ours, theirs = _load(path)
        results = [
            {
                "what": f"load {rows:,} × {DIM} vectors from text",
                "against": "gensim, one run",
                "ours": ours,
                "theirs": theirs,
                "unit": "s",
                "target": 3,
            }
        ]
        if sys.platform == "linux":
            command = [sys.executable, "-c", ALIGN, str(path), str(rows)]
            results.append(
                {
                    "what": f"align them to {rows // 20:,} words, memory above the imports",
                    "against": "",
                    "table": "bounds",
                    "ours": statistics.median(float(subprocess.check_output(command)) for _ in range(3)),
                    "theirs": MEMORY_BOUND_MB,
                    "unit": "MB",
                    "target": 1,
                }
            )
    return results


def _generate(path: Path, rows: int) -> None:
    """Numbers of five digits, as GloVe's. The header spares gensim a pass to count the lines."""
    random = np.random.default_rng(0)
    numbers = np.array([f"{value:.5g}" for value in random.normal(0, 0.4, 100_000)], object)
    with path.open("w") as file:
        file.write(f"{rows} {DIM}\n")
        for row in range(rows):
            file.write(f"word{row} {' '.join(numbers[random.integers(len(numbers), size=DIM)].tolist())}\n")


def _load(path: Path) -> tuple[float, float]:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        ours = load_embeddings(path)
        vectors = ours.vectors
        times.append(time.perf_counter() - start)
    start = time.perf_counter()
    theirs = KeyedVectors.load_word2vec_format(str(path))
    end = time.perf_counter()
    assert ours.words == theirs.index_to_key and np.array_equal(vectors, theirs.vectors)
    return statistics.median(times), end - start
