import os
import pty
import re
import subprocess

import pytest

from tests.support import SPARSEFX, command, python_without_sparsefx, write_csv

CONFIG = "input: a.csv\nfeatures:\n  t: {kind: text}\n"


@pytest.fixture
def folder(tmp_path):
    write_csv(tmp_path / "a.csv", {"t": ["ab cd", "ef"], "y": ["p", "q"]})
    (tmp_path / "f.py").write_text("def prepare(x):\n    return x\n")
    return tmp_path


@pytest.mark.parametrize(
    "config, arguments, message",
    [
        (CONFIG.replace("a.csv", "b.csv"), [], "b.csv"),
        (CONFIG + "label: why", [], 'no column "why"'),
        (CONFIG + "lable: y", [], 'Did you mean "label"'),
        (CONFIG + "  e: {kind: embedding, column: t, vectors: none.txt}", [], "none.txt is not a file"),
        (CONFIG + "preprocessing_fn: f.py:prepar", [], 'Did you mean "prepare"'),
        (CONFIG, ["--out", "."], "did not write"),
        (CONFIG, ["--", "--runner=DaskRunner"], "DaskRunner cannot"),
        (CONFIG, ["--", "--direct_running_mode", "multi_processing"], "--workers N"),
        (CONFIG, ["other.yaml"], "unexpected argument"),
    ],
)
def test_a_mistake_exits_with_2_before_beam_or_tensorflow_is_imported(folder, config, arguments, message):
    (folder / "c.yaml").write_text(config)
    for library in ("tensorflow", "apache_beam"):
        (folder / f"{library}.py").write_text("raise SystemExit(99)")
    done = command("run", "c.yaml", *arguments, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)})
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ") and message in done.stderr and len(done.stderr.splitlines()) <= 3
    assert not (folder / "out").exists()


def test_help_imports_nothing_heavy():
    code = "del sys.modules['sparsefx']\nimport sparsefx.pipeline.cli\n"
    code += "print({'numpy', 'pydantic'} & {*sys.modules})"
    assert python_without_sparsefx(code).strip() == "set()"


@pytest.mark.slow
def test_a_terminal_shows_progress_and_a_log_only_our_lines(folder):
    (folder / "c.yaml").write_text(CONFIG + "label: y")
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen([SPARSEFX, "run", "c.yaml"], cwd=folder, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", 0) as terminal, pytest.raises(OSError):
        while True:
            shown += terminal.read(4096)
    assert process.wait() == 0 and b"Transform: analyzing" in shown and b"rows/s" in shown

    write_csv(folder / "new.csv", {"t": ["cd zz"]})
    applied = command("apply", "out", "new.csv", "--out", "new", cwd=folder)
    assert re.fullmatch(r"Apply: done in [\d.]+ s\n", applied.stderr)
    assert "rows: apply 1" in applied.stdout and "sparse float32 [batch, 3]" in applied.stdout


@pytest.mark.slow
def test_the_demo_beats_the_majority_class(tmp_path):
    done = command("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "tfx orchestrator" in done.stdout and "SparseTensor" in done.stdout
    assert [line.partition(":")[0] for line in done.stderr.splitlines()] == [
        "ExampleGen",
        "SpecGen",
        "Transform",
    ]
    accuracy, majority = map(
        float, re.search(r"accuracy: ([\d.]+) \(majority class: ([\d.]+)", done.stdout).groups()
    )
    assert accuracy > 0.65 and majority < 0.3
