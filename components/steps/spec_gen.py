"""SpecGen: the specs of one raw row, derived from what ExampleGen found, stored as a TFMD schema."""

from collections.abc import Mapping
from typing import Any

from sparsefx.components.io import files
from sparsefx.components.records.specs import write_schema
from sparsefx.components.runtime.runner import Runner
from sparsefx.schemas.spec import ExtendedTensorSpec

from .catalog import SCHEMA, Folders, Settings
from .example_gen.contents import open_examples, spec_key


def run(settings: Settings, inputs: Folders, outputs: Folders, runner: Runner) -> None:
    _, contents = open_examples(inputs["examples"], settings, runner)
    write_schema(files.join(outputs["schema"], SCHEMA), derive_specs(contents["layouts"], contents["labels"]))


def derive_specs(
    layouts: Mapping[str, Mapping[str, Any]], labels: list[str]
) -> dict[str, ExtendedTensorSpec]:
    return {spec_key(name, labels): spec_of(name, layout) for name, layout in layouts.items()}


def spec_of(name: str, form: Mapping[str, Any]) -> ExtendedTensorSpec:
    return ExtendedTensorSpec(form["shape"], form["dtype"], name, is_sparse=form["sparse"])
