"""Whole jobs whose workers are in another process, with another working folder, or try everything twice."""

import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
import warnings

import apache_beam as beam
import keras
import pandas as pd
import pytest

from sparsefx.components import FeatureEncoder, load_dataset
from sparsefx.components.export.new_rows import NewRows
from sparsefx.components.runtime import runner
from sparsefx.pipeline import apply, export_model, predict, run
from sparsefx.schemas import SparsefxError, SparsefxWarning, load_specs
from tests.support import LOOPBACK, read_all, shard_per_file, unpacked, watching

# The workers are embedded in the service, so it needs no port but its own. It ends with its input, and notes
# each file that it opens.
SERVICE = """
import os, sys
log = open("opened", "a", buffering=1)
sys.addaudithook(lambda event, details: event == "open" and print(ascii(details[0]), file=log))
from apache_beam.runners.portability.local_job_service import LocalJobServicer
print(LocalJobServicer(os.getcwd()).start_grpc_server(0), flush=True)
sys.stdin.read()
os._exit(0)
"""
FILES = {
    "rows-1.csv": "t,n,y\nfig kiwi,1,a\n,,\ncafé fig,2,b\n".encode("cp1252"),
    "rows-2.csv": b"t,n,y\nplum the,3,a\nkiwi,4,b\n",
    "stop.txt": b"the\n",
    "code/f.py": b"""
import importlib
from neighbour import scaled
def f(x):
    return x | {"n": scaled(x["n"]) + importlib.import_module("lazy." + "term").TERM}
""",
    "code/neighbour.py": b"def scaled(n):\n    return n * 2.0\n",
    "code/lazy/term.py": b"TERM = 10.0\n",
}
SMALL = {"input": "rows-2.csv", "features": {"n": {"kind": "dense"}}}
CONFIG = {
    "input": {"train": "rows-*.csv", "eval": "rows-2.csv"},
    "features": {
        "t": {"kind": "text", "stop_words": "stop.txt", "weighting": "tfidf"},
        "n": {"kind": "dense"},
    },
    "label": "y",
    "preprocessing_fn": "code/f.py:f",
    "episodes": {"task": "y", "train_samples": 1, "val_samples": 1, "count": {"train": 3}},
    "means": {"by": "y", "features": ["t"]},
}


@pytest.fixture(scope="module")
def service_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("jobs")


@pytest.fixture(scope="module")
def beam_args(service_folder):
    with contextlib.suppress(ImportError):  # As TFX does. Even where it fails, it has given Beam a coder.
        importlib.import_module("tensorflow_data_validation")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    addresses = set()
    with (
        subprocess.Popen([sys.executable, "-c", SERVICE], cwd=service_folder, **pipes) as jobs,
        watching([jobs.pid], addresses),
    ):
        endpoint = f"--job_endpoint=localhost:{int(jobs.stdout.readline())}"
        # Beam would list the installed packages for each job, which takes seconds.
        quick = "--experiments=disable_logging_submission_environment"
        yield ["--runner=PortableRunner", endpoint, "--environment_type=beam:env:embedded_python:v1", quick]
    assert addresses and addresses <= LOOPBACK


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    for name, data in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def run_in(folder, config, out, **options):
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"), shard_per_file():
        return run(config, out, **options)


def twice(function):
    def retried(*arguments, **options):
        function(*arguments, **options)
        return function(*arguments, **options)

    return retried


@pytest.fixture(scope="module")
def retried(folder):
    """A local run in which all of our functions get each element twice, and the first result is dropped."""

    def retrying(transform):
        def make(function, *arguments, **options):
            made = transform(function, *arguments, **options)
            if getattr(function, "__module__", "").startswith("sparsefx"):
                made.fn._fn = made.fn.process = twice(made.fn._fn)
            return made

        return make

    with pytest.MonkeyPatch.context() as patch:
        for name in ("Map", "MapTuple", "FlatMap", "FlatMapTuple"):
            patch.setattr(beam, name, retrying(getattr(beam, name)))
        patch.setattr(runner, "_reported", twice(runner._reported))
        return run_in(folder, CONFIG, "retried")


def records(result):
    paths = [path for path in result.manifest["checksums"] if path.endswith(".gz")]
    return unpacked(result.out, paths)


def test_work_that_is_tried_twice_counts_once(retried):
    assert read_all(retried.out)["n"].tolist() == [12, 14, 16, 18]


@pytest.mark.slow
def test_another_process_gives_the_local_records_and_warnings(folder, beam_args, retried):
    remote = run_in(folder, CONFIG, "remote", beam_args=beam_args)
    assert records(remote) == records(retried) and len(records(remote)) == 7
    for key in ("warnings", "profile", "means"):
        assert remote.manifest[key] == retried.manifest[key]
    assert any("rows-1.csv" in warning for warning in remote.manifest["warnings"])


@pytest.mark.slow
def test_a_worker_that_lives_on_uses_each_jobs_own_modules(folder, beam_args, monkeypatch):
    """The second job's function is a Python callable, whose module has the name of the first one's."""
    (folder / "other").mkdir()
    (folder / "other/neighbour.py").write_text(
        "def f(x):\n    import lazy.term\n    return {'n': x['n'] + lazy.term.TERM}\n"
    )
    (folder / "other/lazy").mkdir()
    (folder / "other/lazy/term.py").write_text("TERM = 100.0\n")
    first = run_in(folder, SMALL | {"preprocessing_fn": "code/f.py:f"}, "first", beam_args=beam_args)
    monkeypatch.syspath_prepend(folder / "other")
    try:
        config = SMALL | {"preprocessing_fn": importlib.import_module("neighbour").f}
        second = run_in(folder, config, "second", beam_args=beam_args)
    finally:
        for name in ("neighbour", "lazy", "lazy.term"):
            sys.modules.pop(name, None)
    assert [read_all(result.out)["n"].tolist() for result in (first, second)] == [[16, 18], [103, 104]]


@pytest.mark.slow
def test_a_variable_that_differs_on_the_workers_is_refused_with_a_fix(folder, beam_args, monkeypatch):
    (folder / "variable.py").write_text(
        "import os, tensorflow_transform as tft\n"
        "TERM = int(os.getenv('A_TERM', 0))\n"
        "def late(x):\n    return {'n': x['n'] + tft.min(x['n']) + int(os.getenv('A_TERM', 0))}\n"
        "def early(x):\n    return {'n': x['n'] + tft.min(x['n']) + TERM}\n"
    )
    monkeypatch.setenv("A_TERM", "100")
    with pytest.raises(
        SparsefxError, match='"A_TERM", which has another value on the workers.\n.*at the top'
    ):
        run_in(folder, SMALL | {"preprocessing_fn": "variable.py:late"}, "variable", beam_args=beam_args)
    result = run_in(
        folder, SMALL | {"preprocessing_fn": "variable.py:early"}, "variable", beam_args=beam_args
    )
    assert read_all(result.out)["n"].tolist() == [106, 107]


BY_GROUP = {"by": "y", "features": ["n"]}
MISTAKES = {
    "reading": {"features": {"t": {"kind": "dense"}}},
    "fitting a vocabulary": {"features": {"t": {"kind": "text", "min_df": 2}}},
    "encoding a mean": {"preprocessing_fn": "faulty.py:inf", "means": BY_GROUP | {"encoder": {"top_k": 1}}},
    "writing the means": {"input": "weightless.csv", "means": BY_GROUP | {"weight": "n"}},
    "tracing": {"preprocessing_fn": "faulty.py:misspelt"},
}


@pytest.mark.slow
@pytest.mark.parametrize("changes", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_reads_the_same_from_another_process(folder, beam_args, changes):
    (folder / "weightless.csv").write_text("n,y\n0,a\n1,b\n")
    (folder / "faulty.py").write_text(
        "def inf(x):\n    return {'n': x['n'] / 0.0}\ndef misspelt(x):\n    return {'n': x['m']}\n"
    )
    errors = []
    for arguments in ((), beam_args):
        with pytest.raises(SparsefxError) as caught:
            run_in(folder, SMALL | changes, "mistaken", beam_args=arguments, cache=False)
        errors.append((type(caught.value), str(caught.value)))
    assert errors[0] == errors[1] and "while running" not in errors[0][1]


@pytest.mark.slow
def test_a_function_that_fails_only_on_a_worker_is_named_with_its_line(folder, beam_args):
    (folder / "relative.py").write_text(
        "import tensorflow_transform as tft\n"
        "def f(x):\n    return {'n': x['n'] + tft.min(x['n']) + len(open('stop.txt').read())}\n"
    )
    with pytest.raises(
        SparsefxError, match=r"^\S*relative.py, line 3: FileNotFoundError: .*\n  Mend.*back.$"
    ):
        run_in(folder, SMALL | {"preprocessing_fn": "relative.py:f"}, "relative", beam_args=beam_args)


NEW = {"id": list(range(60)), "t": ["fig", "new words", "kiwi fig"] * 20, "n": [90.5, 70, 80] * 20}


@pytest.fixture(scope="module")
def fit(folder):
    features = {"t": {"kind": "text", "weighting": "tfidf"}, "n": {"kind": "dense", "scale": "z_score"}}
    rows = {"id": [1] * 40, "t": ["fig kiwi", "plum"] * 20, "n": range(40), "y": ["a", "b"] * 20}
    return run_in(folder, {"input": rows, "features": features, "label": "y", "keep": ["id"]}, "fit").out


def export_any_model(fit, path):
    model = keras.Sequential([FeatureEncoder(load_specs(fit), 4), keras.layers.Dense(2, "softmax")])
    model(next(iter(load_dataset(fit, batch_size=1)))[0])
    export_model(model, path, features=fit)
    return path


@pytest.fixture(scope="module")
def model(fit, folder):
    return export_any_model(fit, folder / "model")


@pytest.fixture
def opened(service_folder, beam_args, tmp_path, monkeypatch):
    """Gives the files that the workers have opened in this test. None may be a temporary of the driver."""
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path / "temporary"))
    temporary.mkdir()
    start = (log := service_folder / "opened").stat().st_size
    yield lambda: log.read_text()[start:]
    assert str(temporary) not in log.read_text()


def with_warnings(function, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = function(*arguments, **options)
    return result, sorted(str(one.message) for one in caught if one.category is SparsefxWarning)


def test_apply_takes_data_in_memory_to_another_process(fit, beam_args, opened, tmp_path):
    local, expected = with_warnings(apply, fit, NEW, tmp_path / "local")
    remote, warned = with_warnings(apply, fit, NEW, tmp_path / "remote", beam_args=beam_args)
    assert records(remote) == records(local) and warned == expected != []
    assert remote.manifest["splits"] == local.manifest["splits"]
    assert ".arrow" in opened() and not list(tmp_path.rglob("*.arrow"))


def test_another_process_loads_one_model_once_although_it_is_replaced(
    fit, model, beam_args, opened, tmp_path, monkeypatch
):
    for number in range(4):
        pd.DataFrame(NEW)[15 * number :][:15].to_csv(tmp_path / f"{number}.csv", index=False)
    (tmp_path / "4.csv").write_bytes("id,t,n\n,café,1\n61,fig,x\n".encode("cp1252"))
    arguments, read = (model, tmp_path / "*.csv"), {"bad_rows": "skip"}
    frame, expected = with_warnings(predict, *arguments, read=read)
    parts = NewRows.parts
    monkeypatch.setattr(NewRows, "parts", lambda *given: export_any_model(fit, model) and parts(*given))
    with shard_per_file():
        rows, warned = with_warnings(
            predict, *arguments, read=read, out=tmp_path / "out", beam_args=beam_args
        )
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out"), frame)
    assert rows == 61 and len(list(tmp_path.glob("out/*.parquet"))) == 5
    assert warned == expected and all(any(x in one for one in warned) for x in ("skipped", "4.csv", '"n"'))
    assert opened().count("sparsefx.json") == 1


def test_predicts_advice_is_the_same_from_another_process(model, beam_args, opened, tmp_path):
    errors, rows = [], [{"t": "fig", "n": "1,5"}, {"t": "fig", "n": "2.5"}]
    for options in ({}, {"out": tmp_path / "out", "beam_args": beam_args}):
        with pytest.raises(SparsefxError, match="data in memory, row .*\n.*\n.*--read decimal") as caught:
            predict(model, rows, keep=[], **options)
        errors.append((type(caught.value), str(caught.value)))
    assert errors[0] == errors[1] and os.listdir(tmp_path / "out/.sparsefx") == ["lock"]
