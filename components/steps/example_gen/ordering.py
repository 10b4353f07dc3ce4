"""The passes over `train` that find medians and quantiles. All features share each pass."""

import functools
import itertools
from collections.abc import Mapping

import apache_beam as beam

from sparsefx.components.columns.staging import load_batch
from sparsefx.components.features.order import Cells, OrderFit, Search, Windows
from sparsefx.components.features.statistics import load_statistics, save_statistics
from sparsefx.components.io import files
from sparsefx.components.runtime import progress
from sparsefx.components.runtime.runner import Runner
from sparsefx.schemas.layouts import Layout

from .pieces import Piece
from .statistics import AddStatistics, ByFeature


def fit_orders(fits: Mapping[str, OrderFit], pieces: list[Piece], runner: Runner) -> dict[str, Layout]:
    train = [piece for piece in pieces if piece.split == "train"]
    rows = sum(piece.rows for piece in train)
    searches = {name: Search(fit, rows) for name, fit in fits.items()}
    for number in itertools.count():
        if not (wanted := {name: own.windows for name, own in searches.items() if not own.found}):
            break
        progress.listener().phase_started("ranking", rows)
        path = files.join(runner.scratch, f"ranks-{number}")
        with runner.pipeline() as pipeline:
            _ = (
                runner.each(pipeline, "Rank", train, functools.partial(_count, fits, wanted))
                | beam.CombineGlobally(AddStatistics())
                | beam.Map(functools.partial(_save, path))
            )
        for name, cells in load_statistics(path, dict.fromkeys(wanted, Cells)).items():
            searches[name].narrow(cells)
    return {name: fits[name].finish(own.found) for name, own in searches.items() if own.found}


def _count(fits: Mapping[str, OrderFit], wanted: Mapping[str, Windows], piece: Piece) -> ByFeature:
    batch = load_batch(piece.path)
    progress.listener().advanced(piece.rows)
    return {name: windows.count(fits[name].values(batch)) for name, windows in wanted.items()}


def _save(path: str, cells: ByFeature) -> None:
    save_statistics(path, cells)
