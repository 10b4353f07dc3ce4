"""One pass of labelled rows through a model, by the path of `predict`."""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np

from sparsefx.components.columns.alignment import count_rows
from sparsefx.components.columns.column import Batch
from sparsefx.components.export.description import Target
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.features.joins import Joins
from sparsefx.components.io.scratch import scratch_folder
from sparsefx.components.sources.input_file import matching
from sparsefx.components.sources.plan import column_names
from sparsefx.schemas.errors import SparsefxValueError, quote, suggest, warn
from sparsefx.schemas.figures import of_rows
from sparsefx.schemas.layouts import ColumnType

from .metrics import Classification, Groups, Outcome
from .outcomes import ClassRows, RegressionRows
from .rows import Data
from .slices import Slices
from .truth import NUMBER, Truth, numbers_of


def target_of(model: ExportedModel, label: Sequence[str]) -> Target:
    """The target to evaluate. Where the model has several, `label` must name one."""
    if not (targets := model.description.targets):
        raise SparsefxValueError(
            f"{model.name} gives features, and no answers.\n  Export a model that predicts."
        )
    names = {target.prefix[:-1]: target for target in targets}
    named = (t for name, t in names.items() if [*label] in ([name], [*(t.columns or [name])]))
    if (target := targets[0] if len(targets) == 1 else next(named, None)) is None:
        raise SparsefxValueError(
            f"{model.name} predicts several labels.\n  Name one as `label`. {suggest(''.join(label), names)}"
        )
    return target


def label_columns(model: ExportedModel, label: Sequence[str], data: Data) -> dict[str, ColumnType | None]:
    """The label's columns as `label`, the model or the config names them, each with its type if known."""
    target = target_of(model, label)
    recorded = target.columns or {}
    if recorded and [*label] in ([], [target.label]):
        return dict(recorded)
    if target.label and not recorded and not label:
        raise SparsefxValueError(
            f"the label {quote(target.label)} is computed, so no column holds it.\n"
            "  Add a column of its values, and name that as `label`."
        )
    if not (names := label or data.labels):
        raise SparsefxValueError(
            f"{model.name} does not say which column holds its label.\n  Name it with `label=` or `--label`."
        )
    return (
        dict(zip(names, recorded.values(), strict=True))
        if len(names) == len(recorded)
        else dict.fromkeys(names)
    )


@dataclasses.dataclass(frozen=True)
class Measured:
    outcome: Outcome
    slices: dict[str, tuple[list[str], Groups]]
    weight: str | None
    """The column that weighed the rows."""
    positions: np.ndarray


@dataclasses.dataclass(frozen=True)
class Measuring:
    data: Data
    models: Sequence[ExportedModel]
    """The model, and any to compare it with. A row that one of them skips is left out for all."""
    weight: str | None
    needs_weight: bool
    """Whether the user named the weight, so that data without it is an error."""
    stack: contextlib.ExitStack
    """Holds the temporary files that the outcomes read their scores from."""

    def run(self, truths: Sequence[Truth], by: Sequence[str]) -> list[Measured]:
        """Measures each model against its truth. Only the first is also measured in slices."""
        columns = [*truths[0].columns, *by, *self.data.columns, *filter(None, [self.weight]), *self._inputs]
        joins = self.data.joins(self.models, columns, self.stack.enter_context(scratch_folder()))
        first, *others = zip(self.models, truths, joins, strict=True)
        return [self._measure(*first, by), *(self._measure(*other, ()) for other in others)]

    @property
    def _inputs(self) -> list[str]:
        return [column for model in self.models for column in model.feed.columns()]

    def _measure(self, model: ExportedModel, truth: Truth, joins: Joins, by: Sequence[str]) -> Measured:
        needed = joins.sources_and_keys([*self._inputs, *truth.columns, *by, *self.data.columns])
        gathered = ClassRows(truth, self.stack) if truth.target.classes else RegressionRows(truth)
        slices = {name: Slices(model.feed.read_as.get(name)) for name in by}
        weights, positions, unlabelled, weight = [], [], 0, self.weight
        with self.data.rows(model, needed, [weight] if weight else []) as rows:
            has_weight = self.needs_weight or weight in joins.columns
            if weight and not (has_weight or matching(weight, column_names(rows.source, rows.read))):
                warn(f"weight: the data has no column {quote(weight)}, so all rows weigh the same.")
                weight = None

            def check(cells: Batch) -> None:
                batch = joins.added(cells)
                truth.is_given(batch), _weights(batch, weight), self.data.is_chosen(batch)
                for compared in self.models:
                    compared.feed.check(batch)

            types = truth.columns | ({weight: NUMBER} if weight else {}) | model.feed.types
            needed += joins.sources_of([weight] if weight else [])
            for whole in map(joins.added, rows.batches(needed, check, types)):
                if not count_rows(chosen := _only(whole, self.data.is_chosen(whole))):
                    continue
                labelled = _only(chosen, truth.is_given(chosen))
                unlabelled += count_rows(chosen) - count_rows(labelled)
                for batch, outputs in model.calls(labelled) if count_rows(labelled) else ():
                    gathered.add(batch, outputs)
                    weights.append(_weights(batch, weight))
                    positions.append(batch[needed[0]].positions)
                    for name, sliced in slices.items():
                        sliced.add(batch[name])
        label = quote(next(iter(truth.columns)))
        if not any(part.any() for part in weights):
            problem = f"a weight in {quote(weight)}" if weights else f"a label in {label}"
            raise SparsefxValueError(f"no row of the data has {problem}.\n  Name data that has some.")
        outcome = gathered.outcome(np.concatenate(weights))
        if unlabelled:
            share = of_rows(unlabelled, unlabelled + model.answered)
            warn(f"label {label}: {share} have none, and are left out.")
        if isinstance(outcome, Classification):
            _check_classes(outcome, len(truth.target.classes or ()), label)
        groups = {name: sliced.groups() for name, sliced in slices.items()}
        return Measured(outcome, groups, weight, np.concatenate(positions))


def _only(batch: Batch, wanted: np.ndarray | bool) -> Batch:
    return batch if np.all(wanted) else {name: x.take(np.flatnonzero(wanted)) for name, x in batch.items()}


def _weights(batch: Batch, name: str | None) -> np.ndarray:
    """The rows' weights. A gap weighs 0, as it does for `apply`."""
    if name is None:
        return np.ones(count_rows(batch))
    weights = np.nan_to_num(numbers_of(batch, {name: NUMBER}))
    if weights.shape[1] > 1 or weights.min() < 0:
        batch[name].reject(
            int(weights.min(axis=1).argmin()), "holds no weight.", "Give it a number, of 0 or more."
        )
    return weights[:, 0]


def _check_classes(outcome: Classification, known: int, label: str) -> None:
    if not (others := outcome.names[known:]):
        return
    if not outcome.truth[:, :known].nnz:
        raise SparsefxValueError(
            f"label {label} holds such values as {quote(others[0])}, and none of the model's classes, "
            f"such as {quote(outcome.names[0])}.\n  Name the column that the model was trained on as `label`."
        )
    rows = of_rows(int(np.count_nonzero(outcome.truth[:, known:].sum(axis=1))), len(outcome.weights))
    warn(f"label {label}: {rows} count as wrong, since the model has no such class as {quote(others[0])}.")
