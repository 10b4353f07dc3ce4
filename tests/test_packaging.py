import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.conftest import ROOT

PACKAGES = ("schemas", "components", "pipeline")
AT_THE_TOP = ("__init__.py", "py.typed")


def call(*arguments, cwd=None):
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", *AT_THE_TOP):
        shutil.copy(ROOT / name, source)
    call(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        ".",
        cwd=source,
    )
    return next(source.glob("*.whl"))


def test_the_wheel_holds_every_file(wheel):
    paths = [
        path
        for name in PACKAGES
        for path in (ROOT / name).rglob("*")
        if path.is_file() and path.suffix != ".pyc"
    ]
    held = {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("sparsefx/")}
    assert held == {
        f"sparsefx/{path.relative_to(ROOT)}" for path in [*paths, *map(ROOT.joinpath, AT_THE_TOP)]
    }


@pytest.mark.slow
def test_mypy_sees_the_signatures_in_the_installed_wheel(wheel, tmp_path):
    call(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", "--no-index", wheel)
    (tmp_path / "script.py").write_text(
        "import sparsefx\n"
        "from sparsefx.components import load_dataset\n"
        "from sparsefx.schemas import load_spec, load_specs\n"
        "load_dataset('out', batch_size=2), load_specs('out'), sparsefx.__version__.split()\n"
        "load_dataset('out', batchsize=2)\n"
    )
    command = [sys.executable, "-m", "mypy", "--python-executable", python, "script.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    name, argument = (line for line in checked.stdout.splitlines() if ": error: " in line)
    assert name.startswith("script.py:3") and 'no attribute "load_spec"' in name
    assert argument.startswith("script.py:5") and 'Unexpected keyword argument "batchsize"' in argument
    assert (
        call(python, "-c", "import sparsefx; print(sparsefx.__version__)", cwd=tmp_path).strip() in wheel.name
    )


@pytest.mark.slow
def test_the_base_install_runs_the_demo_outside_the_checkout_without_tfx(wheel, tmp_path):
    uv, python = ROOT / ".tools/uv/bin/uv", tmp_path / "venv/bin/python"
    call(uv, "venv", "--python", sys.executable, tmp_path / "venv")
    for source in (wheel, f"git+file://{ROOT}"):
        call(
            uv,
            "pip",
            "install",
            "--python",
            python,
            "--compile-bytecode",
            "--reinstall-package",
            "sparsefx",
            source,
        )
        shown = call(python.with_name("sparsefx"), "demo", cwd=tmp_path)
        assert "direct orchestrator" in shown and "Held-out accuracy: 0." in shown
        shutil.rmtree(tmp_path / "out")
