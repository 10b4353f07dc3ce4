import importlib.util
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.run import format_tables
from benchmarks.timing import ROOT, bound, growth, row, run
from tests.support import write_csv


def test_each_table_says_whether_a_target_is_met():
    rows = [row("a|b", "c", 2, 9, 4), growth("more", "less", 9, 3, 2), row("d", "e", 0.002, 0.003, 2)]
    rows += [
        row("f", "g", 1, 1, None, "MB"),
        bound("peak", 1500, 2000, "MB"),
        growth("wide", "thin", 3, 2, 2),
    ]
    assert [table.split("\n")[2:] for table in format_tables(rows).split("\n\n")] == [
        [
            r"| a\|b | c | 2 s | 9 s | 4.5× | 4× | yes |",
            "| d | e | 2 ms | 3 ms | 1.5× | 2× | no |",
            "| f | g | 1 MB | 1 MB | 1× |  |  |",
        ],
        ["| more | less | 9 s | 3 s | 3× | 2× | no |", "| wide | thin | 3 s | 2 s | 1.5× | 2× | yes |"],
        ["| peak | 1,500 MB | 2,000 MB | yes |"],
    ]


def test_memory_that_a_fork_shares_counts_once():
    code = "import os, time; held = b'x' * 200_000_000; os.fork(); time.sleep(1)"
    assert 200 < run([sys.executable, "-c", code], memory=True).megabytes < 300


def test_the_peak_on_disk_counts_a_linked_file_once_although_it_has_shrunk(tmp_path):
    code = "import os, sys, time; os.mkdir(sys.argv[1]); os.chdir(sys.argv[1]); "
    code += "open('a', 'wb').write(bytes(10**6)); os.link('a', 'b'); time.sleep(1); os.truncate('a', 0)"
    assert (
        run([sys.executable, "-c", code, str(tmp_path / "out")], tmp_path / "out", memory=True).on_disk == 1
    )


def test_memory_counts_child_processes_and_a_failure_is_not_a_result():
    child = [sys.executable, "-c", "import time; held = b'x' * 200_000_000; time.sleep(1)"]
    parent = [sys.executable, "-c", f"import subprocess; subprocess.run({child})"]
    assert run(parent, memory=True).megabytes > 200
    with pytest.raises(RuntimeError, match="exited with 3"):
        run([sys.executable, "-c", "raise SystemExit(3)"])


@pytest.mark.slow
def test_quick_mode_on_any_csv(tmp_path):
    random = np.random.default_rng(0)
    texts = [" ".join(f"Wört{i}," for i in random.zipf(1.3, random.integers(0, 12))) for _ in range(400)]
    columns = {"n": random.normal(size=400), "body": texts, "topic": random.choice(["a", "b", "c"], 400)}
    command = [sys.executable, "-m", "benchmarks.run", "--quick", "--results", tmp_path]
    command += ["--csv", write_csv(tmp_path / "rows.csv", columns), "--text", "body", "--label", "topic"]
    command += [
        "--numbers",
        "n",
        "--only",
        "end_to_end",
        "stock",
        "scaling",
        "startup",
        "records",
        "loading",
        "serving",
    ]
    table = subprocess.check_output(command, cwd=ROOT, text=True)
    for what in (
        "ten copies of it, 4,000 rows",
        "the scikit-learn script",
        "40,000 rows",
        "--help",
        "with writing",
        "load_dataset",
        "serving/",
    ):
        assert what in table
    assert ("stock TFX" in table) == bool(importlib.util.find_spec("tfx"))
    assert subprocess.check_output([*command, "--saved"], cwd=ROOT, text=True) == table
