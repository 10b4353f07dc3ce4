"""Runs the examples of each page in order, in an empty folder, and checks the pages' links and names."""

import contextlib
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
from sklearn.metrics import r2_score

from sparsefx.components.features import KINDS
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.pipeline.cli.commands import cli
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
    blocks = blocks_of(ROOT / "docs" / "how-to.md")
    (recipe,) = (block for block in blocks if f"import {library}\n" in block[2])
    run_blocks(blocks[:2], tmp_path)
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
    with mock.patch.dict(KINDS), keeping_keras(), warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore")
        for language, title, text in blocks:
            if title:
                (tmp_path / title).parent.mkdir(exist_ok=True)
                (tmp_path / title).write_text(text)
            elif language == "python":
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        headings = re.findall(r"^#+ (.*)", (page.parent / (path or page.name)).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "package",
    ["schemas", "pipeline", "components", "components.beam", "components.tfx", "components.aggregation"],
)
def test_every_public_name_exists_and_is_in_the_manual(package):
    module, manual = (
        importlib.import_module(f"sparsefx.{package}"),
        " ".join(page.read_text() for page in PAGES),
    )
    assert all(callable(getattr(module, name)) for name in module.__all__)
    assert [name for name in module.__all__ if not re.search(rf"\b{name}\b", manual)] == []
