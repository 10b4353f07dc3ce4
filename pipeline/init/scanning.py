"""One streamed pass over all rows, which keeps a bounded amount about each column."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.marks import Marks
from sparsefx.components.features.context import Context, Rows
from sparsefx.components.features.giveaways import sample_size
from sparsefx.components.features.label import Label, LabelScan
from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.runtime import progress
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import PartReader, plan_source
from sparsefx.components.sources.row_keys import RowKeys
from sparsefx.components.steps.example_gen.splitting import ByHash, ByStratum
from sparsefx.components.steps.example_gen.strata import StratumKeys
from sparsefx.schemas.errors import SparsefxValueError, collecting_warnings
from sparsefx.schemas.layouts import ColumnType
from sparsefx.schemas.reading import Reading

from .columns import ColumnScanner
from .together import spell_like_columns

SHARES = {"train": 0.8, "eval": 0.2}


@dataclasses.dataclass(frozen=True)
class Scanned:
    rows: int
    rows_in_train: int
    columns: dict[str, ColumnScanner]
    reading: Reading
    marks: list[Marks]
    label_problem: str | None
    """Why a run could not tell by itself what kind of label it has."""


def scan(
    sources: Mapping[str, Source],
    read: ReadOptions,
    names: Sequence[str],
    label: str | None,
    keys: RowKeys | None,
    split_by: str | None = None,
    stratify: str | None = None,
) -> Scanned:
    """Refuses what would stop any run: a damaged file, an empty split, or a row without its label.

    `keys` are the row keys of a single source, which the config will divide into splits.
    """
    columns = {name: ColumnScanner(name, columns=len(names)) for name in names}
    splitter, types = ByHash(split_by, SHARES, 0), dict.fromkeys(names, ColumnType(kind="number"))
    if keys and stratify:
        splitter, keys = ByStratum(stratify, SHARES, 0), StratumKeys(keys.origins, stratify, SHARES, 0)
    labelled, label_scans, readings = Label(column=label or ""), list[LabelScan](), list[Reading]()
    context, marks = Context(label or "", "", labelled.inputs()), list[Marks]()
    random, size, draws, rows, trained = np.random.default_rng(0), sample_size(len(names)), [], 0, 0

    def check_label(batch: Batch) -> None:
        labelled.scan(Rows(dict(batch), context, skips=True))

    progress.listener().phase_started("reading", None)
    for split, source in sources.items():
        before = rows
        for part in plan_source(source, read, names):
            reader = PartReader(part, keys, types)
            for batch in reader.batches(check_label if label else None):
                label_scans += [labelled.scan(Rows(batch, context))] if label else []
                rows += (count := len(batch[names[0]]))
                in_train = (
                    splitter.assign(splitter.keys(batch), 0) == 0
                    if keys
                    else np.full(count, split == "train")
                )
                trained += int(in_train.sum())
                # Each row draws a number, and the sample is the rows whose numbers are lowest in the end.
                picked = np.flatnonzero((drawn := random.random(count)) < size / rows)
                draws.append(drawn[picked])
                parsed = {name for name in names if name != label and columns[name].may_be_numbers}
                for name, spelled in spell_like_columns({n: batch[n] for n in names}, picked, parsed):
                    columns[name].add(batch[name], spelled, in_train, picked)
                progress.listener().advanced(count)
            readings.append(reader.reading)
            marks += reader.marks
        if rows == before:
            which = " that have a label" * bool(label and readings and readings[-1].skipped)
            raise SparsefxValueError(
                f"{source_files(source)[0]} has no rows{which}.\n  Name a file with data, or leave it out."
            )
    sampled = np.concatenate(draws) < size / rows
    for column in columns.values():
        column.finish(sampled, column.name == label)
    with collecting_warnings() as problems:
        try:
            if label:
                labelled.fit(label_scans, context)
        except SparsefxValueError as error:
            problems.append(str(error))
    return Scanned(rows, trained, columns, Reading.of(readings), marks, next(iter(problems), None))
