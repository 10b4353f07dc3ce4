"""What ExampleGen's folder says about its features, for the steps that follow."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from sparsefx.components.io import files
from sparsefx.components.records.shards import CONTENTS
from sparsefx.components.steps.catalog import EXAMPLE_GEN, Settings

if TYPE_CHECKING:
    from sparsefx.components.runtime.runner import Runner

FITTED = "fitted"
"""In ExampleGen's folder: the `vocabulary`, `embeddings` and `assets` of the output folder."""

_CALLABLE = {"python_callable": True}


def storable_options(options: Any) -> Any:
    """Options as JSON, with a mark in place of each Python callable."""
    return json.loads(json.dumps(options, default=lambda _: _CALLABLE))


def callable_marks(features: Mapping[str, Any]) -> list[str]:
    return [
        f"features.{name}.{key}"
        for name, given in features.items()
        for key in given
        if given[key] == _CALLABLE
    ]


def open_examples(folder: str, settings: Settings, runner: "Runner") -> tuple[str, dict[str, Any]]:
    """ExampleGen's folder and its contents. The Examples of a stock component go through it first."""
    if not files.exists(files.join(folder, CONTENTS)):
        from sparsefx.components.config.model import Config

        from . import step as example_gen

        outputs = {name: files.join(runner.scratch, name) for name in EXAMPLE_GEN.outputs}
        example_gen.run(EXAMPLE_GEN.settings(Config.parse(settings)), {"source": folder}, outputs, runner)
        folder = outputs["examples"]
    return folder, files.read_json(files.join(folder, CONTENTS))


def spec_key(name: str, labels: Mapping[str, Any] | list[str]) -> str:
    return f"{'labels' if name in labels else 'features'}/{name}"
