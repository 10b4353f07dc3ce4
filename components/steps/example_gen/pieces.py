"""The input as pieces: Arrow files of a few megabytes, each of one split, which become one shard each.

Files are parsed once, here. Every later pass can then take any piece on any worker.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from sparsefx.components.columns.column import Batch
from sparsefx.components.columns.staging import load_batch, save_batch
from sparsefx.components.config.model import Config
from sparsefx.components.features import Fitted
from sparsefx.components.features.category import spell
from sparsefx.components.io import files
from sparsefx.components.io.paths import Source, source_files
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.components.sources.options import ReadOptions
from sparsefx.components.sources.plan import plan_source, read_part
from sparsefx.schemas.errors import SparsefxValueError, quote

from .splitting import assign_splits, hash_texts

PIECE_BYTES = 64 << 20
"""The most that the features of a piece may grow to, as images and padded ids do."""


class Piece(TypedDict):
    split: str
    path: str
    rows: int
    facts: dict[str, Any]
    """What each feature's `survey` found."""


def stage(
    sources: Mapping[str, Source],
    read: ReadOptions,
    fields: Sequence[Fitted],
    extra: Sequence[str],
    runner: Runner,
) -> list[Piece]:
    """Reads the features' columns, and the `extra` ones, into pieces that keep the order of the rows."""
    columns = list(dict.fromkeys([*(c for field in fields for c in field.feature.columns()), *extra]))
    parts = [
        (split, part) for split, source in sources.items() for part in plan_source(source, read, columns)
    ]
    jobs = [(files.join(runner.scratch, "pieces", str(i)), *part) for i, part in enumerate(parts)]
    progress.listener().phase_started("reading", None)
    pieces = [
        piece
        for found in runner.map("Read", jobs, functools.partial(_stage, fields), list)
        for piece in found
    ]
    for split in sources.keys() - {piece["split"] for piece in pieces}:
        where = next(iter(source_files(sources[split])), "its source")
        raise SparsefxValueError(
            f"split {quote(split)} is empty: {where} has no rows.\n  Name a file with data."
        )
    return pieces


def _stage(fields: Sequence[Fitted], job: tuple[str, str, Any]) -> list[Piece]:
    prefix, split, part = job
    most = max(1, PIECE_BYTES // (1 + sum(field.feature.row_bytes() for field in fields)))
    pieces: list[Piece] = []
    for whole in read_part(part):
        rows = row_count(whole)
        for start in range(0, rows, most):
            batch = whole if rows <= most else _take(whole, np.arange(start, min(start + most, rows)))
            facts = {field.name: field.feature.survey(batch, field) for field in fields}
            pieces.append(_save(batch, split, f"{prefix}-{len(pieces)}", facts))
        progress.listener().advanced(rows)
    return pieces


def divide(pieces: list[Piece], config: Config, runner: Runner) -> list[Piece]:
    """The pieces of one source, divided as `split` asks."""
    assert config.split
    shares = {split: config.split[split] for split in config.splits}
    starts = np.cumsum([0, *(piece["rows"] for piece in pieces)]).tolist()
    progress.listener().phase_started("splitting", starts[-1])
    work = functools.partial(_divide, shares, config.split_by, config.seed)
    jobs = [(piece["path"], start) for piece, start in zip(pieces, starts, strict=False)]
    divided = [piece for found in runner.map("Split", jobs, work, list) for piece in found]
    for split in shares.keys() - {piece["split"] for piece in divided}:
        unit = f"no value of {quote(config.split_by)}" if config.split_by else "no row"
        raise SparsefxValueError(
            f"split {quote(split)} is empty: {unit} of the {starts[-1]:,} rows fell in it.\n"
            "  Give it a larger share, or try another `seed`."
        )
    return sorted(divided, key=lambda piece: config.splits.index(piece["split"]))


def _divide(shares: dict[str, float], by: str | None, seed: int, job: tuple[str, int]) -> list[Piece]:
    path, start = job
    batch = load_batch(path)
    keys = hash_texts(spell(batch[by])) if by else start + np.arange(row_count(batch))
    assigned = assign_splits(keys, shares, seed)
    chosen = {split: np.flatnonzero(assigned == i) for i, split in enumerate(shares)}
    progress.listener().advanced(len(keys))
    return [
        _save(_take(batch, rows), split, f"{path}-{split}", {}) for split, rows in chosen.items() if len(rows)
    ]


def row_count(batch: Batch) -> int:
    return len(next(iter(batch.values())))


def _take(batch: Batch, rows: np.ndarray) -> Batch:
    return {name: column.take(rows) for name, column in batch.items()}


def _save(batch: Batch, split: str, path: str, facts: dict[str, Any]) -> Piece:
    save_batch(path, batch)
    return Piece(split=split, path=path, rows=row_count(batch), facts=facts)
