"""The specs of an episode, from those of a transformed row."""

import dataclasses

from sparsefx.components.config.sections import EpisodeOptions
from sparsefx.schemas.meta import create_meta_spec
from sparsefx.schemas.spec import ExtendedTensorSpec


@dataclasses.dataclass(frozen=True)
class Episode:
    options: EpisodeOptions
    row: dict[str, ExtendedTensorSpec]
    label_columns: dict[str, list[str]]
    """For each label, the input columns that it was made from."""

    @property
    def way_labels(self) -> list[str]:
        """The labels that become the way's number. Where none is the task, one named after it is added."""
        if self.options.ways is None:
            return []
        task = self.options.task
        named = [name for name, columns in self.label_columns.items() if columns == [task]]
        clashes = "/" in task or any(spec.name == task for spec in self.row.values())
        return named or ["$way" if clashes else task]

    @property
    def specs(self) -> dict[str, ExtendedTensorSpec]:
        options, ways = self.options, self.options.ways or 1
        specs = self.row | {
            f"labels/{name}": ExtendedTensorSpec([], "int64", name, ids=ways) for name in self.way_labels
        }
        meta: dict[str, ExtendedTensorSpec] = {}
        for part in ("features", "labels"):
            row = {spec.name: spec for key, spec in specs.items() if key.startswith(f"{part}/")}
            halves = create_meta_spec(row, part, ways * options.train_samples, ways * options.val_samples)
            meta |= {f"{part}/{key}": spec for key, spec in halves.items()}
        return meta
