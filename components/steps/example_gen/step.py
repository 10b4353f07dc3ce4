"""ExampleGen: files to raw tf.Examples. It surveys all splits, fits on `train`, and encodes."""

from collections.abc import Mapping
from typing import Any

from sparsefx.components.config.loading import expand_source
from sparsefx.components.config.model import Config
from sparsefx.components.features import Fitted
from sparsefx.components.io import files
from sparsefx.components.records.shards import CONTENTS
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.steps.catalog import Folders, Settings, stock_input

from .contents import FITTED, storable_options
from .encoding import Encoding
from .pieces import divide, stage
from .vocabularies import fit_vocabularies


def run(settings: Settings, inputs: Folders, outputs: Folders, runner: Runner) -> Mapping[str, Any]:
    """Returns the checksums of the files that the data itself names."""
    config = Config.parse(stock_input(settings["config"], inputs.get("source")))
    folder = outputs["examples"]
    fields = [Fitted(name, feature, files.join(folder, FITTED)) for name, feature in config.fields.items()]
    for field in fields:
        for key, path in field.options.assets().items():
            files.write_bytes(field.asset_path(key, path), files.read_bytes(path))

    sources = {
        split: expand_source(config.sources[split]) for split in sorted(config.sources, key=_train_first)
    }
    kept = settings["kept_columns"]
    pieces = stage(sources, config.read, fields, kept + [config.split_by] * bool(config.split_by), runner)
    facts = {field.name: [piece["facts"][field.name] for piece in pieces] for field in fields}
    fields = [field.with_layout(field.feature.settle(facts[field.name], field)) for field in fields]
    if config.split:
        pieces = divide(pieces, config, runner)

    vocabularies = fit_vocabularies(pieces, fields, runner)
    fields = [field.with_layout(field.feature.fit(vocabularies[field.name], field)) for field in fields]
    contents = Encoding(fields, config.labels, kept, folder).run(pieces, runner) | {
        "layouts": {field.name: field.layout for field in fields},
        "options": {field.name: storable_options(field.options.raw_options()) for field in fields},
        "labels": config.labels,
    }
    files.write_json(files.join(folder, CONTENTS), contents)

    files.link_tree(files.join(folder, FITTED, "vocabulary"), outputs["vocabulary"])
    return {
        path: entry for found in facts.values() for f in found for path, entry in f.get("read", {}).items()
    }


def _train_first(split: str) -> tuple[bool, str]:
    return split != "train", split
