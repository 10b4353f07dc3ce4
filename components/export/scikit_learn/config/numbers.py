"""SimpleImputer, the scalers and KBinsDiscretizer, as `dense` and `bucket` features."""

import bisect
import dataclasses
from typing import Any

import numpy as np

from sparsefx.components.export.scikit_learn.imputer import kept_columns
from sparsefx.components.export.scikit_learn.place import Place
from sparsefx.components.export.scikit_learn.table import is_gap
from sparsefx.schemas.errors import quote

from .recipes import Closed, Open, Recipes

_INDICATOR = {"kind": "bucket", "boundaries": [], "output": "number"}
"""All numbers get the id 0, and a missing one the next."""


def simple_imputer(imputer: Any, given: Recipes, place: Place) -> Recipes:
    if not is_gap(imputer.missing_values):
        problem = f"it fills {quote(imputer.missing_values)}, and a feature fills empty cells."
        place.refuse(problem, "Empty those cells, and fit again.")
    columns, fills = given.open(place), imputer.statistics_
    results: list[Open | Closed] = [_filled(columns[at], fills[at], place) for at in kept_columns(imputer)]
    for at in imputer.indicator_.features_ if imputer.add_indicator else ():
        if isinstance(fills[at], str):
            place.refuse("it flags the gaps of a column of text.", "Turn off `add_indicator`, and fit again.")
        results.append(Closed(columns[at].column, _INDICATOR, str(place)))
    return Recipes(results)


def _filled(column: Open, fill: Any, place: Place) -> Open:
    if column.fill is not None or is_gap(fill):
        return column
    fill = column.unscaled(fill) if column.is_scaled else fill
    if column.clip and not column.clip[0] <= fill <= column.clip[1]:
        place.refuse("its fill lies outside what a scaler before it clips to.", "Put it before the scaler.")
    return dataclasses.replace(column, fill=fill)


def _scaled(given: Recipes, centers: Any, spreads: Any, place: Place, clip: Any = None) -> Recipes:
    columns, results = given.open(place), []
    centers, spreads = (np.broadcast_to(own, len(columns)) for own in (centers, spreads))
    for column, center, spread in zip(columns, centers, spreads, strict=True):
        if not np.isfinite([center, spread]).all():
            place.refuse(f"column {quote(column.column)} had no number.", "Leave it out, and fit again.")
        column = column.scaled(center, spread)
        if clip is not None:
            low, high = np.clip(
                column.clip or (-np.inf, np.inf), column.unscaled(clip[0]), column.unscaled(clip[1])
            ).tolist()
            column = dataclasses.replace(column, clip=(low, high))
        results.append(column)
    return Recipes(results)


def standard_scaler(scaler: Any, given: Recipes, place: Place) -> Recipes:
    return _scaled(
        given, scaler.mean_ if scaler.with_mean else 0, scaler.scale_ if scaler.with_std else 1, place
    )


def robust_scaler(scaler: Any, given: Recipes, place: Place) -> Recipes:
    centers = scaler.center_ if scaler.with_centering else 0
    return _scaled(given, centers, scaler.scale_ if scaler.with_scaling else 1, place)


def max_abs_scaler(scaler: Any, given: Recipes, place: Place) -> Recipes:
    return _scaled(given, 0, scaler.scale_, place, (-1, 1) if getattr(scaler, "clip", False) else None)


def min_max_scaler(scaler: Any, given: Recipes, place: Place) -> Recipes:
    clip = scaler.feature_range if scaler.clip else None
    return _scaled(given, -scaler.min_ / scaler.scale_, 1 / scaler.scale_, place, clip)


def bins_discretizer(discretizer: Any, given: Recipes, place: Place) -> Recipes:
    results = []
    for column, edges in zip(given.open(place, scaled=False), discretizer.bin_edges_, strict=True):
        edges = list(map(float, edges[1:-1]))
        boundaries = list(map(_boundary, edges))
        missing: str | float = "error"
        if column.fill is not None:
            # A fill that lies on an edge must move with it.
            missing = max([float(column.fill), *boundaries[: bisect.bisect_right(edges, column.fill)]])
        output = "number" if discretizer.encode == "ordinal" else "one_hot"
        options = {"kind": "bucket", "boundaries": boundaries, "missing": missing, "output": output}
        results.append(Closed(column.column, options, str(place)))
    return Recipes(results)


def _boundary(edge: float) -> float:
    """Fractions are compared as float32, in which the edge 0.30000000000000004 must stay above 0.3."""
    rounded = np.float32(edge)
    is_a_hair_above = 0 < edge - float(str(rounded)) < 1e-12 * abs(edge) and abs(edge) < 1 << 24
    return float(np.nextafter(rounded, np.float32(np.inf))) if is_a_hair_above else edge
