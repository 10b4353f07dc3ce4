"""Runs the examples of each page in order, in an empty folder, and checks the pages' links and names."""

import importlib
import re
import shlex
import warnings
from unittest import mock

import pytest
from click.testing import CliRunner

from sparsefx.components.features import KINDS
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.pipeline.cli.commands import cli
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def blocks_of(page):
    return [block for block in BLOCK.findall(page.read_text()) if block[1] or block[0] in ("python", "sh")]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    with mock.patch.dict(KINDS), keeping_keras(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for language, title, text in blocks_of(page):
            if title:
                (tmp_path / title).parent.mkdir(exist_ok=True)
                (tmp_path / title).write_text(text)
            elif language == "python":
                exec(compile(text, f"<{page.name}>", "exec"), names)
            for line in text.splitlines() if language == "sh" and not title else ():
                program, *arguments = shlex.split(line, comments=True)
                result = CliRunner().invoke(cli, arguments)
                assert (program, result.exit_code) == ("sparsefx", 0), result.output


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
