"""What the transform graph gives: which outputs are stored and served, and what each is made from."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from sparsefx.components.features.base import AnyFitted
from sparsefx.components.features.raw import Raw
from sparsefx.components.steps.example_gen.contents import keyed
from sparsefx.schemas.layouts import Form
from sparsefx.schemas.manifest import WEIGHT
from sparsefx.schemas.spec import ExtendedTensorSpec

from .analysis import Roles
from .graph import Graph, PartialGraph


@dataclasses.dataclass(frozen=True)
class Plan:
    """What the config says of the outputs, before there is a graph."""

    fields: Mapping[str, AnyFitted]
    listed: Sequence[str]
    """The names under `features`."""
    labels: Sequence[str]
    has_function: bool

    @property
    def as_given(self) -> list[str]:
        return [name for name, field in self.fields.items() if isinstance(field.feature, Raw)]

    @property
    def computed(self) -> list[str]:
        """The labels that the user's function gives."""
        open_labels = [name for name in self.labels if name in self.as_given or name not in self.fields]
        return open_labels if self.has_function else []

    @property
    def roles(self) -> Roles:
        return Roles(self.labels, [name for name in (*self.labels, WEIGHT) if name not in self.computed])


@dataclasses.dataclass(frozen=True)
class Outputs:
    plan: Plan
    graph: Graph
    found: Mapping[str, ExtendedTensorSpec]

    @functools.cached_property
    def specs(self) -> dict[str, ExtendedTensorSpec]:
        """The config's features in its order, then the function's, the labels and the weight."""
        names = [
            name for name in dict.fromkeys([*self.plan.listed, *sorted(self.found)]) if name in self.found
        ]
        names.sort(key=lambda name: (name == WEIGHT, name in self.plan.labels))
        return {name: self.found[name] for name in names}

    def stored_specs(self, ids: Mapping[str, int]) -> dict[str, ExtendedTensorSpec]:
        """The specs as a schema holds them, with each one's number of ids."""
        specs = {name: spec.from_spec(spec, ids=ids.get(name)) for name, spec in self.specs.items()}
        return keyed(specs, self.plan.labels)

    @property
    def served(self) -> dict[str, ExtendedTensorSpec]:
        return {name: spec for name, spec in self.specs.items() if name not in (*self.plan.labels, WEIGHT)}

    @functools.cached_property
    def part(self) -> PartialGraph | None:
        """What `serving/` runs where a function may leave features unused."""
        return self.graph.only(self.served) if self.plan.has_function else None

    @property
    def served_from(self) -> dict[str, AnyFitted]:
        needed = self.part.inputs if self.part else self.plan.fields.keys() - {*self.plan.labels, WEIGHT}
        return {name: field for name, field in self.plan.fields.items() if name in needed}

    @property
    def made(self) -> list[str]:
        """The outputs that passed through the user's function."""
        hidden = self.plan.roles.hidden
        return [name for name in self.specs if self.plan.has_function and name not in hidden]

    @property
    def origins(self) -> dict[str, AnyFitted]:
        """For each of `made`, the feature of its name, or the only one that it is made from."""
        fields = self.plan.fields
        sources = {name: [name] if name in fields else self.graph.reads[name] for name in self.made}
        return {name: fields[names[0]] for name, names in sources.items() if len(names) == 1}

    @property
    def numbered(self) -> list[str]:
        """The computed labels that may be class ids."""
        forms = {name: Form.of(self.specs[name]) for name in self.plan.computed}
        return [name for name, form in forms.items() if str(form) in ("int64 [batch]", "int64 [batch, 1]")]

    @property
    def untouched_ids(self) -> dict[str, int]:
        """The numbers of ids of the features that no function touched."""
        untouched = self.specs.keys() - set(self.made)
        return {
            name: field.ids for name, field in self.plan.fields.items() if field.ids and name in untouched
        }

    @property
    def reads(self) -> dict[str, list[str]] | None:
        return {name: self.graph.reads[name] for name in self.specs} if self.part else None

    @property
    def label_columns(self) -> dict[str, list[str]]:
        reads = self.reads or {name: [name] for name in self.plan.labels}
        return {
            name: [column for raw in reads[name] for column in self.plan.fields[raw].context.inputs.columns]
            for name in self.plan.labels
        }
