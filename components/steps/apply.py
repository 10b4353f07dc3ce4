"""ExampleGen's encoding and Transform's graph, on data that neither was fitted on."""

from collections.abc import Mapping, Sequence
from typing import Any

from sparsefx.components.features import Fitted
from sparsefx.components.io import files
from sparsefx.components.io.paths import Source
from sparsefx.components.records.specs import load_specs, write_schema
from sparsefx.components.runtime.isolation import loadable
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.sources.options import ReadOptions

from .catalog import SCHEMA
from .example_gen.encoding import Encoding
from .example_gen.pieces import stage
from .transform.graph import Application, Graph


def encode_and_transform(
    sources: Mapping[str, Source],
    read: ReadOptions,
    fields: Sequence[Fitted],
    labels: list[str],
    fitted: str,
    work: str,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Writes `examples`, `schema` and `transformed_examples` in `work`.

    Returns the raw contents, and the transformed splits.
    """
    runner, examples = Runner(files.join(work, "scratch")), files.join(work, "examples")
    raw = Encoding(fields, labels, [], examples, new_data=True).run(
        stage(sources, read, fields, [], runner), runner
    )
    for stage_name, folder in (("raw", "schema"), ("transformed", "transformed_examples")):
        stored = load_specs(fitted, stage_name).items()
        specs = {key: spec for key, spec in stored if key.startswith("features/") or spec.name in labels}
        write_schema(files.join(work, folder, SCHEMA), specs)
    by_name = {spec.name: spec for spec in specs.values()}
    with loadable(files.join(fitted, "transform_graph")) as graph_folder:
        application = Application(Graph(graph_folder), fields, examples)
        return raw, application.run(raw["splits"], by_name, files.join(work, "transformed_examples"), runner)
