"""Input past a stated limit is refused by the command line, under a cap on memory and on time."""

import gzip
import io
import resource
import zipfile

import numpy as np
import pytest

from sparsefx.components import limits
from sparsefx.components.steps.catalog import ExampleGen
from sparsefx.schemas import SparsefxError
from tests.support import command, png_header, run_step


def endless_cell(folder):
    block = gzip.compress(b"a" * (16 << 20))
    (folder / "a.csv.gz").write_bytes(gzip.compress(b'x\n"') + block * 1000)
    return "input: a.csv.gz\nfeatures: {x: {kind: text}}"


def huge_image(folder):
    (folder / "a.png").write_bytes(png_header(2**20, 2**20))
    (folder / "a.csv").write_text("x\na.png\n")
    return "input: a.csv\nfeatures: {x: {kind: image, shape: [8, 8, 3]}}"


def huge_member(folder):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (2**30, 2**6)}
    )
    with zipfile.ZipFile(folder / "a.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.filelist[0].file_size = 2**39
    return "input: a.npz\nfeatures: {x: {kind: dense}}"


def wide_idf(folder):
    (folder / "a.svm").write_text(f"1 {2**40}:1\n")
    return "input: a.svm\nfeatures: {matrix: {kind: sparse, weighting: tfidf}}"


def multiplied_config(folder):
    return "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.mark.slow
@pytest.mark.parametrize("make", [endless_cell, huge_image, huge_member, wide_idf, multiplied_config])
def test_the_refusal_is_quick_and_clear(tmp_path, make):
    (tmp_path / "c.yaml").write_text(make(tmp_path))
    done = command("run", "c.yaml", cwd=tmp_path, preexec_fn=cap)
    assert done.returncode == 2 and "limit" in done.stderr and "Traceback" not in done.stderr, done.stderr


@pytest.mark.parametrize("options", [{}, {"max_df": 0.9}])
def test_too_many_terms(tmp_path, monkeypatch, options):
    monkeypatch.setattr(limits, "VOCABULARY_TERMS", 50)
    config = {"input": {"x": [f"w{i}" for i in range(51)]}, "features": {"x": {"kind": "text"} | options}}
    with pytest.raises(SparsefxError, match="more than 50 distinct terms"):
        run_step(ExampleGen, config, tmp_path)
