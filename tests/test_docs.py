"""Runs the examples of each page in order, in an empty folder, and builds the site."""

import contextlib
import importlib.metadata
import importlib.util
import json
import re
import shlex
import subprocess
import sys
import warnings
from unittest import mock

import pandas as pd
import pytest
from click.testing import CliRunner
from packaging.version import Version
from sklearn.metrics import r2_score

from docs import build_site
from sparsefx.components.features import KINDS
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.pipeline import run
from sparsefx.pipeline.cli.commands import cli
from sparsefx.schemas import SparsefxError
from tests.conftest import ROOT
from tests.end_to_end.test_serve import serving

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
OTHERS = re.compile(r"^import (torch|jax)$", re.MULTILINE)


def blocks_of(page):
    return [block for block in BLOCK.findall(page.read_text()) if block[1] or block[0] in ("python", "sh")]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_blocks([block for block in blocks_of(page) if not OTHERS.search(block[2])], tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["torch", "jax"])
def test_the_recipe_for_another_library_runs(library, tmp_path, monkeypatch):
    if not importlib.util.find_spec(library):
        pytest.skip(f"{library} is no dependency of sparsefx, and is not installed")
    monkeypatch.chdir(tmp_path)
    blocks = blocks_of(ROOT / "docs" / "loading.md")
    (recipe,) = (block for block in blocks if f"import {library}\n" in block[2])
    run_blocks(blocks[:1], tmp_path)
    code = "import sys; sys.modules['tensorflow'] = None\n" + recipe[2]
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("path", "label"),
    [
        ("tickets/hadoop_bugs.csv.gz", "Priority"),
        ("taxi/trips.csv.gz", "payment_type"),
        ("salaries/employees.csv.gz", "current_annual_salary"),
    ],
)
def test_the_tutorial_works_on_real_tables(path, label, real_data, tmp_path, monkeypatch):
    table = pd.read_csv(real_data / path, dtype=str, keep_default_na=False)
    monkeypatch.chdir(tmp_path)
    table[::2].to_csv("monday.csv", index=False)
    table[1::2].to_csv("tuesday.csv", index=False)
    *blocks, (_, _, curl) = blocks_of(ROOT / "docs" / "tutorial.md")[1:]
    request = json.dumps({"instances": table.drop(columns=label)[:1].to_dict("records")})
    blocks.append(("sh", "", f"curl -d {shlex.quote(request)} {curl.split()[-1]}"))
    names = run_blocks(
        [(kind, title, text.replace("priority", label)) for kind, title, text in blocks], tmp_path
    )
    answers, truth = names["answers"], table[label][1::2].to_numpy()
    if "score" in answers:
        assert r2_score(truth.astype(float), answers["score"]) > 0.85
    else:
        assert (answers["label"] == truth).mean() > 0.5


TWO_DEVICES = """
import tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
"""
AS_ON_ONE = """
assert strategy.num_replicas_in_sync == 2
model.set_weights(start)
model.compile(keras.optimizers.SGD(0.1), "binary_crossentropy")
model.fit(load_dataset("out", batch_size=2, dense_labels=True), epochs=5, verbose=0)
for ours, theirs, before in zip(mirrored.get_weights(), model.get_weights(), start, strict=True):
    assert abs(ours - theirs).max() < 1e-6 < abs(ours - before).max()
"""


@pytest.mark.slow
def test_the_loop_for_several_devices_trains_as_fit_does_on_one(tmp_path):
    first, *others = (block[2] for block in blocks_of(ROOT / "docs" / "keras.md"))
    (loop,) = (text for text in others if "MirroredStrategy()" in text)
    loop = loop.replace("Strategy()", 'Strategy(["CPU:0", "CPU:1"])')
    loop = loop.replace("train = ", "start = mirrored.get_weights()\ntrain = ")
    code = TWO_DEVICES + first + loop + AS_ON_ONE
    (tmp_path / "script.py").write_text(code)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr[-3000:]


def run_blocks(blocks, tmp_path):
    names, server = {"__name__": "example"}, None
    for _, title, text in blocks:
        if title:
            (tmp_path / title).parent.mkdir(exist_ok=True)
            (tmp_path / title).write_text(text)
    with mock.patch.dict(KINDS), keeping_keras(), warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore")
        for language, title, text in blocks:
            if language == "python" and not title:
                exec(compile(text, "<the manual>", "exec"), names)
            for line in text.splitlines() if language == "sh" and not title else ():
                program, *arguments = shlex.split(line, comments=True)
                if program == "curl":
                    *options, url = arguments
                    status, answer = server.ask(*options[1:], path=url.removeprefix("http://127.0.0.1:8501"))
                    assert (status, options[:1]) in [(200, []), (200, ["-d"])], answer
                elif (program, arguments[0]) == ("sparsefx", "serve"):
                    server = stack.enter_context(serving(*arguments[1:]))
                else:
                    result = CliRunner().invoke(cli, arguments)
                    assert (program, result.exit_code) == ("sparsefx", 0), result.output
    return names


needs_zensical = pytest.mark.skipif(
    Version(importlib.metadata.version("click")) < Version("8.1.8"),
    reason="Zensical needs a newer click than the oldest that sparsefx works with",
)


@needs_zensical
def test_the_site_builds_and_its_search_finds_every_page_and_public_name(tmp_path):
    build_site.gather(tmp_path)
    assert build_site.build(tmp_path) == 0
    found = {item["location"] for item in json.loads((tmp_path / "site/search.json").read_text())["items"]}
    menu = (tmp_path / "site/docs/limits/index.html").read_text()
    for page in PAGES[2:]:
        assert f"docs/{page.stem}/" in found and (page.stem == "limits" or f'"../{page.stem}/"' in menu)
        assert f"(docs/{page.name})" in PAGES[0].read_text()
    for package in build_site.PACKAGES:
        assert {
            f"api/{package}/#{package}.{name}" for name in importlib.import_module(package).__all__
        } <= found
    assert {"Evaluation.is_worse", "Matrix.feature_names", "Embeddings.align", "Result.manifest"} <= {
        ".".join(location.split(".")[-2:]) for location in found
    }


@needs_zensical
def test_a_broken_link_fails_the_site(tmp_path, capfd):
    build_site.gather(tmp_path)
    (tmp_path / "pages/docs/limits.md").write_text("[a](gone.md) [b](text.md#gone) [c](../examples/gone.py)")
    assert build_site.build(tmp_path) != 0
    said = "".join(capfd.readouterr())
    assert said.count("page does not exist") == 2 and "anchor does not exist" in said


@pytest.mark.parametrize("package", build_site.PACKAGES)
def test_every_public_name_exists_and_is_in_the_manual(package):
    module, manual = importlib.import_module(package), " ".join(page.read_text() for page in PAGES)
    assert all(callable(getattr(module, name)) for name in module.__all__)
    assert [name for name in module.__all__ if not re.search(rf"\b{name}\b", manual)] == []


@pytest.mark.parametrize(
    ("message", "rows", "feature"),
    [
        ("has no column", "z,y\n1,a\n", "dense"),
        ("is not a number", "x,y\n1,a\nn/a,b\n", "dense"),
        ("is no time in ISO 8601", "x,y\n30/12/2023,a\n", "datetime"),
        ("is empty, and it is the label", "x,y\n1,a\n2,\n", "dense"),
        ("cell(s), and the header", "x,y\n1,a\n2,b\n3,b\n4,b,c\n", "dense"),
        ("looks like a total", "y,x\na,3\nb,4\nTotal,7\n", "dense"),
        ("the vocabulary is empty", "x,y\na,a\nb,c\n", "text"),
    ],
)
def test_troubleshooting_quotes_the_errors_as_they_are(message, rows, feature, tmp_path):
    assert f"`{message}`" in (ROOT / "docs" / "troubleshooting.md").read_text()
    (tmp_path / "rows.csv").write_text(rows)
    config = {"input": str(tmp_path / "rows.csv"), "features": {"x": {"kind": feature}}, "label": "y"}
    with pytest.raises(SparsefxError, match=re.escape(message)):
        run(config, tmp_path / "out")
