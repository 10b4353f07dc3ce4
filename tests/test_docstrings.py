"""Every public name documents its arguments, and has an example that runs.

An example sees the public names of its own package, and imports the rest. It runs in its own copy of a
folder with `rows.csv`, `vectors.txt`, and a finished run in `out`.
"""

import contextlib
import doctest
import importlib
import inspect
import re
import shutil
import warnings

import pytest

from docs.build_site import PACKAGES
from sparsefx.components.runtime.isolation import keeping_keras
from sparsefx.pipeline import run
from tests.support import write_csv

MODULES = list(map(importlib.import_module, PACKAGES))
each_public_name = pytest.mark.parametrize(
    ("module", "name"), [pytest.param(module, name, id=name) for module in MODULES for name in module.__all__]
)

TEXTS = {
    "card": [
        "lost my card",
        "my card is blocked",
        "new card",
        "card was stolen",
        "freeze my card",
        "card fee",
    ],
    "transfer": [
        "send money",
        "money abroad",
        "send it",
        "transfer fee",
        "transfer my money",
        "new transfer",
    ],
}
CONFIG = {
    "input": "rows.csv",
    "features": {
        "words": {"kind": "text", "column": "text", "weighting": "tfidf"},
        "age": {"kind": "dense"},
        "pooled": {"kind": "embedding", "column": "text", "vectors": "vectors.txt"},
    },
    "label": "intent",
    "episodes": {"task": "intent", "train_samples": 2, "val_samples": 1},
    "means": {"by": "intent", "features": ["words"]},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    texts, intents = zip(*((text, intent) for intent in TEXTS for text in TEXTS[intent]), strict=True)
    write_csv(folder / "rows.csv", {"text": texts, "age": range(20, 32), "intent": intents})
    words = sorted(set(" ".join(texts).split()))
    (folder / "vectors.txt").write_text(
        "".join(f"{word} {i} {len(word)} 1\n" for i, word in enumerate(words))
    )
    with contextlib.chdir(folder), warnings.catch_warnings(action="ignore"):
        run(CONFIG, "out")
    return folder


@pytest.fixture
def public(module):
    with keeping_keras():
        return {name: getattr(module, name) for name in module.__all__}


def own_methods(cls):
    """The public methods that a class adds. A base class documents the ones that it overrides."""
    names = [name for name in vars(cls) if name[0] != "_" and not hasattr(super(cls, cls), name)]
    methods = filter(inspect.isroutine, (getattr(cls, name) for name in names))
    return [method for method in methods if method.__module__ == cls.__module__]


def undocumented(function, docstring):
    section = re.search(
        r"^(?:Args|Attributes):\n((?: .*\n?)*)", inspect.cleandoc(docstring or ""), re.MULTILINE
    )
    entries = re.findall(r"^    \**(\w+):", section[1] if section else "", re.MULTILINE)
    parameters = set(inspect.signature(function).parameters) - {"self", "_cls"}
    return sorted(parameters - set(entries))


@each_public_name
def test_the_docstring_has_each_argument_and_an_example(public, name):
    thing = public[name]
    assert re.search(r"^Examples:\n +>>> ", inspect.cleandoc(thing.__doc__ or ""), re.MULTILINE)
    if not inspect.isclass(thing):
        assert undocumented(thing, thing.__doc__) == []
        return
    if constructor := vars(thing).get("__init__") or vars(thing).get("__new__"):
        assert undocumented(constructor, thing.__doc__) == []
    for method in own_methods(thing):
        assert undocumented(method, method.__doc__) == [], method


@each_public_name
def test_the_example_runs(public, name, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    names = public | {"__name__": "example"}
    example = doctest.DocTestParser().get_doctest(public[name].__doc__ or "", names, name, None, None)
    runner, report = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), []
    with keeping_keras(), warnings.catch_warnings(action="ignore"):
        failed, attempted = runner.run(example, out=report.append)
    assert attempted and not failed, "".join(report)
