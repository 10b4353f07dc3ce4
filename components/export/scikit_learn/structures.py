"""Estimators that are made of others: Pipeline, FeatureUnion, ColumnTransformer and the searches."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import FunctionTransformer

from sparsefx.components.runtime import private_apis

from .place import Place, in_turn


def is_estimator(step: Any) -> bool:
    return step is not None and not isinstance(step, str)


def pipeline(estimator: Any, table: Any, place: Place) -> Any:
    return in_series(estimator.steps, table, place)


def in_series(steps: Sequence[tuple[str, Any]], table: Any, place: Place) -> Any:
    if not steps:
        return table
    (name, step), inside = steps[-1], dataclasses.replace(place, is_last=False)
    earlier = functools.partial(in_series, steps[:-1], table, inside)
    if not is_estimator(step):
        return earlier()
    return place.inner(name, step, is_last=place.is_last).convert_after(earlier, table)


def frozen(estimator: Any, table: Any, place: Place) -> Any:
    return place.inner("estimator", estimator.estimator, is_last=place.is_last).convert(table)


def search(estimator: Any, table: Any, place: Place) -> Any:
    return place.inner("best_estimator_", estimator.best_estimator_, is_last=place.is_last).convert(table)


def union(estimator: Any, table: Any, place: Place) -> Any:
    branches = [(name, step, table) for name, step in estimator.transformer_list if step != "drop"]
    return _side_by_side(branches, table, place)


def column_transformer(estimator: Any, table: Any, place: Place) -> Any:
    # `output_indices_` tells which steps got no columns, and were therefore never fitted.
    names, spans = getattr(estimator, "feature_names_in_", None), estimator.output_indices_
    branches = [
        (name, step, table.take(_positions(columns, names, table.width)))
        for name, step, columns in estimator.transformers_
        if spans[name].stop > spans[name].start
    ]
    return _side_by_side(branches, table, place).stored(estimator.sparse_output_)


def _side_by_side(branches: list[tuple[str, Any, Any]], whole: Any, place: Place) -> Any:
    """Each branch is a step's name, the step, and its part of the `whole` table."""
    weights = place.estimator.transformer_weights or {}

    def convert(name: str, step: Any, table: Any) -> Any:
        table = place.inner(name, step).convert(table) if is_estimator(step) else table
        return table.weighted(weights[name]) if weights.get(name) is not None and table.width else table

    return whole.joined(in_turn(functools.partial(convert, *branch) for branch in branches))


def identity(estimator: Any, table: Any, place: Place) -> Any:
    """A ColumnTransformer fits a FunctionTransformer without a function in place of `passthrough`."""
    if estimator.func is not None:
        place.refuse("it calls a Python function.", "Apply that to the data before the pipeline.")
    return table


def _positions(columns: Any, names: np.ndarray | None, width: int) -> np.ndarray:
    """The positions of `columns`, which is a name or a position, a list or a slice of either, or a mask."""
    if not isinstance(columns, slice):
        columns = np.atleast_1d(np.array(columns).tolist())
    keys = [columns.start, columns.stop] if isinstance(columns, slice) else columns[:1]
    if any(isinstance(key, str) for key in keys):
        return pd.Series(range(width), names).loc[columns].to_numpy()
    return np.arange(width)[columns]


def varying_members(estimator: Any) -> list[Any]:
    """A fitted one-vs-rest's models, without its stand-ins for the labels that do not vary."""
    members = getattr(estimator, "estimators_", ())
    return [member for member in members if not isinstance(member, private_apis.constant_predictor())]


def _first_member(estimator: Any) -> tuple[str, Any] | None:
    """The name and the first member of a fitted wrapper that hands its input on as it is, or else None."""
    class_name, fitted = type(estimator).__name__, vars(estimator)
    if "named_estimators_" in fitted:
        return next(item for item in estimator.named_estimators_.items() if is_estimator(item[1]))
    if class_name.startswith(("OneVsRest", "MultiOutput")):
        return next((("estimator", member) for member in varying_members(estimator)), None)
    if "calibrated_classifiers_" in fitted:
        return "estimator", estimator.calibrated_classifiers_[0].estimator
    if class_name == "FrozenEstimator":
        return "estimator", estimator.estimator
    return next(((name, fitted[name]) for name in ("best_estimator_", "regressor_") if name in fitted), None)


def steps_in(place: Place) -> Iterator[Place]:
    """The estimators in the order in which they run. The first can tell what the pipeline takes."""
    estimator, converter = place.estimator, place.converter()
    if member := _first_member(estimator):
        yield from steps_in(place.inner(*member))
    elif converter is pipeline or hasattr(estimator, "transformer_list"):
        for name, step in estimator.steps if converter is pipeline else estimator.transformer_list:
            if is_estimator(step):
                yield from steps_in(place.inner(name, step))
    elif (
        not isinstance(estimator, FunctionTransformer)
        or estimator.func
        or hasattr(estimator, "n_features_in_")
    ):
        yield place
