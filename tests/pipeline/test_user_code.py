import importlib
import sys

import pytest

from sparsefx.components.runtime import progress, user_imports
from sparsefx.pipeline import run
from tests.support import python_without_sparsefx, read_all

ORCHESTRATORS = ["direct", pytest.param("tfx", marks=pytest.mark.slow)]
FUNCTION = """
import importlib, os, sys
sys.path.insert(0, os.path.join(os.path.dirname(__file__), "..", "lib"))
import inserted_factor
def f(x):
    term = importlib.import_module("notebook_" + "term")
    return {"n": x["n"] * inserted_factor.FACTOR + term.TERM + term.from_environment()}
"""
TERM = "import os\nTERM = {}\ndef from_environment():\n    return float(os.getenv('SPARSEFX_TEST_TERM', 0))\n"


class Recorder(progress.Listener):
    transformed = False

    def step_started(self, step):
        self.transformed |= step == "Transform"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("orchestrator", ORCHESTRATORS)
@pytest.mark.slow
def test_what_a_function_imports_or_reads_as_it_runs_is_tracked(tmp_path, monkeypatch, orchestrator):
    write(tmp_path, {"code/f.py": FUNCTION, "lib/inserted_factor.py": "FACTOR = 2.0\n"})
    write(tmp_path, {"notebook/notebook_term.py": TERM.format(10.0)})
    monkeypatch.syspath_prepend(tmp_path / "notebook")
    notebooks = importlib.import_module("notebook_term")
    config = {"input": {"n": [1]}, "features": {"n": {"kind": "dense"}}}
    config["preprocessing_fn"] = f"{tmp_path}/code/f.py:f"

    def rerun():
        with progress.listening(recorder := Recorder()):
            out = run(config, tmp_path / "out", orchestrator=orchestrator).out
        return recorder.transformed, read_all(out)["n"].tolist()

    assert rerun() == (True, [12])
    monkeypatch.setenv("SPARSEFX_TEST_OTHER", "1")
    assert rerun() == (False, [12])
    write(tmp_path, {"notebook/notebook_term.py": TERM.format(20.0)})
    importlib.reload(notebooks)
    assert rerun() == (True, [22])
    monkeypatch.setenv("SPARSEFX_TEST_TERM", "100.000000")
    assert rerun() == (True, [122])
    assert rerun() == (False, [122])
    assert not [p for p in (tmp_path / "out").rglob("*") if p.is_file() and b"100.000000" in p.read_bytes()]
    assert [entry for entry in sys.path if str(tmp_path) in entry] == [str(tmp_path / "notebook")]
    assert sys.modules.pop("notebook_term") is notebooks
    assert "inserted_factor" not in sys.modules


def test_a_neighbour_is_loaded_as_it_stands_whatever_the_caller_has_of_that_name(tmp_path, monkeypatch):
    code = "import same_name\nfrom bare_folder import part\nf = lambda: (same_name.N, part.N)\n"
    write(tmp_path, {"a/f.py": code, "a/same_name.py": "N = 1", "a/bare_folder/part.py": "N = 2"})
    write(tmp_path, {"b/same_name.py": "N = 0"})
    for folder in "ab":
        monkeypatch.syspath_prepend(tmp_path / folder)
    theirs = {
        name: importlib.import_module(name) for name in ("same_name", "bare_folder.part", "bare_folder")
    }
    write(tmp_path, {"a/bare_folder/part.py": "N = 3"})
    with user_imports.loaded(f"{tmp_path}/a/f.py:f") as (function, _):
        assert function() == (1, 3)
    assert {name: sys.modules.pop(name) for name in theirs} == theirs


THREADS = """
import concurrent.futures, os
from sparsefx.pipeline import run
def one(i):
    features = {"n": {"kind": "dense", "scale": "min_max"}}
    config = {"input": {"n": [1, 2]}, "features": features, "preprocessing_fn": f"{folder}/{i}/f.py:f"}
    run(config, f"{folder}/{i}/out", orchestrator=orchestrator, workers=i)
def variables():
    return [os.environ.get(name) for name in ("TF_USE_LEGACY_KERAS", "SPARSEFX_WORKERS")]
before = variables()
with concurrent.futures.ThreadPoolExecutor(2) as pool:
    list(pool.map(one, [2, 3]))
assert variables() == before
"""


@pytest.mark.parametrize(
    "orchestrator, fresh",
    [("direct", False), *(pytest.param(name, True, marks=pytest.mark.slow) for name in ("direct", "tfx"))],
)
@pytest.mark.slow
def test_two_threads_run_at_once_each_with_its_own_modules(tmp_path, orchestrator, fresh):
    """In a fresh process they also import the libraries at once."""
    for i in (2, 3):
        code = "def f(x):\n    import factor\n    return {'n': x['n'] * factor.N}\n"
        write(tmp_path, {f"{i}/f.py": code, f"{i}/factor.py": f"N = {i}"})
    code = f"folder, orchestrator = {str(tmp_path)!r}, {orchestrator!r}\n{THREADS}"
    if fresh:
        python_without_sparsefx(f"del sys.modules['sparsefx']\n{code}")
    else:
        exec(code, {})
    assert [read_all(tmp_path / f"{i}/out")["n"].tolist() for i in (2, 3)] == [[0, 2], [0, 3]]
