"""XGBoost and LightGBM, read from the forms in which they save their models. Both are optional."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
import tensorflow as tf

from sparsefx.components.export.signatures import best_of
from sparsefx.components.ops.numbers import by_element
from sparsefx.components.ops.trees import NEGATIVE_FRACTION, ZERO, Tree, Trees, rounding_to
from sparsefx.schemas.containers import is_of
from sparsefx.schemas.errors import quote

from .models import shares, sigmoid, squeezed
from .place import Answers, Codes, Place, refuse
from .table import FLOAT32_NOISE, Table
from .transformers import are_text
from .trees import members_of, noise_in, summed

Link = Callable[[tf.Tensor], tf.Tensor]


def _links(*groups: tuple[Link, str]) -> dict[str, Link]:
    return {objective: link for link, objectives in groups for objective in objectives.split()}


_XGBOOST_LINKS = _links(
    (tf.identity, "reg:squarederror reg:squaredlogerror reg:pseudohubererror reg:absoluteerror"),
    (tf.identity, "reg:quantileerror binary:logitraw rank:pairwise rank:ndcg rank:map"),
    (sigmoid, "binary:logistic reg:logistic"),
    (tf.exp, "count:poisson reg:gamma reg:tweedie survival:cox survival:aft"),
    (tf.nn.softmax, "multi:softprob multi:softmax"),
    (lambda raw: tf.cast(raw > 0, raw.dtype), "binary:hinge"),
)
_LIGHTGBM_LINKS = _links(
    (tf.identity, "regression regression_l1 huber fair quantile mape lambdarank rank_xendcg custom"),
    (sigmoid, "binary multiclassova cross_entropy"),
    (tf.math.softplus, "cross_entropy_lambda"),
    (tf.exp, "poisson gamma tweedie"),
    (tf.nn.softmax, "multiclass"),
)
_CLASSIFYING = ("binary:logistic", "binary:hinge", "multi:")
_FIT_AGAIN = "Leave it at its default, and fit again."


def is_booster(model: Any) -> bool:
    return is_of("xgboost", model, "Booster") or is_of("lightgbm", model, "Booster")


def booster_scores(booster: Any, rows: Any) -> Any:
    return getattr(booster, "inplace_predict", booster.predict)(rows)


def fitted_columns(model: Any) -> tuple[int | None, list[str] | None]:
    """The width and the names of what any estimator or booster was fitted on, where it knows them."""
    if is_of("xgboost", model, "Booster"):
        return model.num_features(), model.feature_names
    if is_of("lightgbm", booster := getattr(model, "booster_", model), "Booster"):
        names = booster.feature_name()
        return len(names), None if names == [f"Column_{i}" for i in range(len(names))] else names
    names = getattr(model, "feature_names_in_", None)
    return getattr(model, "n_features_in_", None), None if names is None else names.tolist()


def xgboost(model: Any, table: Table, place: Place) -> Answers:
    booster = model if is_booster(model) else model.get_booster()
    saved = json.loads(booster.save_raw("json"))
    objective, boosting = saved["learner"]["objective"]["name"], saved["learner"]["gradient_booster"]
    stored = boosting.get("gbtree", boosting)["model"]
    has_vectors = any(int(tree["tree_param"]["size_leaf_vector"]) > 1 for tree in stored.get("trees", ()))
    place.require(
        (objective in _XGBOOST_LINKS, f"its `objective` is {objective}.", "Fit it with another."),
        (boosting["name"] != "gblinear", "its `booster` is gblinear.", "Use a model of scikit-learn."),
        (not has_vectors, "its `multi_strategy` is multi_output_tree.", _FIT_AGAIN),
    )
    # After early stopping, an estimator leaves out the later rounds, and a Booster does not.
    best = None if model is booster else booster.attr("best_iteration")
    count = stored["iteration_indptr"][-1 if best is None else int(best) + 1]
    table = _encoded(table, _xgboost_categories(booster), place)
    weights = np.array(boosting.get("weight_drop") or stored.get("weight_drop") or [1] * count, np.float32)
    trees = [_xgboost_tree(stored["trees"][number], weights[number], table, place) for number in range(count)]
    groups, first = stored["tree_info"][:count], _first_margins(booster, saved)

    matrix, mark = table.numbers(), np.float32(getattr(model, "missing", np.nan))
    if not np.isnan(mark):
        matrix = by_element(matrix, lambda x: tf.where(tf.cast(x, tf.float32) == mark, np.float64("nan"), x))
    # What a sparse matrix leaves out is a gap to XGBoost.
    absent = np.nan if table.is_sparse or mark == 0 else 0.0
    op = Trees([*map(Tree.leaf, first), *trees], [*range(len(first)), *groups], absent)
    if mark != 0:
        place.notes.forms.append((str(place), table.is_sparse))
        ways = np.concatenate([tree.gap_left[tree.left >= 0] for tree in trees])
        place.notes.saw_gaps |= bool(ways.any() and not ways.all())
        place.notes.leaves += len(np.unique(op.leaves(matrix))) if tf.executing_eagerly() else 0
    scores = tf.cast(_XGBOOST_LINKS[objective](summed(op, matrix, place)), tf.float64)
    is_multi_label = scores.shape[1] > 1 and not objective.startswith("multi:")
    if not (hasattr(model, "predict_proba") or (model is booster and objective.startswith(_CLASSIFYING))):
        return Answers(squeezed(scores))
    classes = np.arange(max(scores.shape[1], 2))
    chosen = scores > 0.5 if is_multi_label else best_of(scores, 0.5)
    if model is booster:
        return Answers(chosen, classes, decision_function=squeezed(scores))
    return Answers(chosen, classes, shares(scores) if scores.shape[1] == 1 else scores)


def _xgboost_tree(saved: Mapping[str, Any], weight: np.float32, table: Table, place: Place) -> Tree:
    left, right = np.array(saved["left_children"]), np.array(saved["right_children"])
    gap_left, numbers = np.array(saved["default_left"], bool), np.array(saved["split_conditions"], np.float32)
    column = np.where(left < 0, 0, saved["split_indices"])
    # A number on a threshold goes right. Rounding to float32 has wiped out any lesser noise.
    noise = np.where(noise_in(table, column, place) < FLOAT32_NOISE, 0, FLOAT32_NOISE)
    below = np.nextafter((numbers - abs(numbers) * noise).astype(np.float32), np.float32(-np.inf))
    spans = zip(
        saved["categories_nodes"], saved["categories_segments"], saved["categories_sizes"], strict=True
    )
    sets = {node: saved["categories"][start : start + size] for node, start, size in spans if left[node] >= 0}
    listed = list(sets)  # XGBoost lists the categories that go right, and `Tree` those that go left.
    left[listed], right[listed], gap_left[listed] = right[listed], left[listed], ~gap_left[listed]
    return Tree(left, right, column, rounding_to(below), gap_left, numbers[:, None] * weight, categories=sets)


def _first_margins(booster: Any, saved: dict[str, Any]) -> np.ndarray:
    """The margins before any tree, asked of a model of zeros, as releases read `base_score` differently."""
    boosting = saved["learner"]["gradient_booster"]
    stored = (plain := boosting.get("gbtree", boosting))["model"]
    tree = (first := stored["trees"][0]) | {"split_conditions": [0.0] * len(first["split_conditions"])}
    parameters = stored["gbtree_model_param"] | {"num_trees": "1"}
    only = {"trees": [tree], "tree_info": [0], "iteration_indptr": [0, 1], "gbtree_model_param": parameters}
    only |= {"weight_drop": [1.0]} if "weight_drop" in stored else {}
    learner = saved["learner"] | {"gradient_booster": plain | {"model": stored | only}}
    bare = type(booster)(model_file=bytearray(json.dumps(saved | {"learner": learner}).encode()))
    row = scipy.sparse.csr_matrix((1, booster.num_features()), dtype=np.float32)
    return bare.inplace_predict(row, predict_type="margin", validate_features=False).reshape(-1)


def _xgboost_categories(booster: Any) -> dict[int, Sequence[Any]]:
    """The categories of a DataFrame's columns, by position. In a matrix, they are codes already."""
    if "c" not in (booster.feature_types or ()) or not booster.feature_names:
        return {}
    if not hasattr(booster, "get_categories"):
        refuse("it does not know the categories of its columns.", "Fit it with XGBoost 3.1 or later.")
    if booster.get_categories().empty():
        refuse("it does not know the categories of its columns.", "Fit it on a DataFrame that has them.")
    by_column = booster.get_categories(export_to_arrow=True).to_arrow()
    for name, values in by_column:
        # It cuts their bytes by their lengths in characters.
        if isinstance(values, pa.StringArray) and not pc.all(pc.string_is_ascii(values)).as_py():
            fix = "Put an OrdinalEncoder before it, and name the categories in `feature_types`."
            refuse(f"XGBoost garbles the categories of {quote(name)}, which are not all ASCII.", fix)
    return {
        position: values.to_pylist() for position, (_, values) in enumerate(by_column) if values is not None
    }


def _encoded(table: Table, categories: Mapping[int, Sequence[Any]], place: Place) -> Table:
    """The table with pandas' codes in the columns that have `categories`. Any other value is a gap there."""
    if not categories:
        return table
    codes = []
    for listed in categories.values():
        values = np.array([*listed, np.nan], object)
        codes.append(Codes(values, np.append(np.arange(len(listed)), np.nan), np.nan, are_text(values)))
    others = [position for position in range(table.width) if position not in categories]
    parts = [table.take(list(categories)).encoded(codes, None, place), table.take(others)]
    return Table.joined(parts).take(np.argsort([*categories, *others]))


def lightgbm(model: Any, table: Table, place: Place) -> Answers:
    booster = model if is_booster(model) else model.booster_
    text, _, rest = booster.model_to_string().partition("\nend of trees\n")
    header, *stored = (
        dict(line.partition("=")[::2] for line in block.split("\n")) for block in text.split("\nTree=")
    )
    objective, *options = header.get("objective", "custom").split()
    is_classifier, given = hasattr(model, "predict_proba"), {} if model is booster else model.get_params()
    is_known = objective in _LIGHTGBM_LINKS and not (is_classifier and objective == "custom")
    place.require(
        (is_known, f"its `objective` is {objective}.", "Fit it with one of LightGBM's own."),
        (all(tree.get("is_linear") != "1" for tree in stored), "it has `linear_tree`.", _FIT_AGAIN),
        (not given.get("pred_early_stop"), "it has `pred_early_stop`.", "Turn that off with `set_params`."),
    )
    table = _encoded(table, _lightgbm_categories(booster, rest), place)
    groups = np.arange(len(stored)) % int(header["num_tree_per_iteration"])
    raw = summed(
        Trees([_lightgbm_tree(tree, table.is_sparse) for tree in stored], groups), table.numbers(), place
    )
    scores = raw / np.sum(groups == 0, dtype=float) if "average_output" in header else raw
    slope = next((float(option.partition(":")[2]) for option in options if "sigmoid" in option), 1.0)
    scores = scores * tf.abs(scores) if "sqrt" in options else _LIGHTGBM_LINKS[objective](slope * scores)
    if not (is_classifier or (model is booster and objective.startswith(("binary", "multiclass")))):
        return Answers(squeezed(scores))
    answers = Answers(best_of(scores, 0.5), np.arange(max(scores.shape[1], 2)), None, squeezed(scores))
    if model is booster:
        return answers
    probabilities = shares(scores) if scores.shape[1] == 1 else scores
    return dataclasses.replace(
        answers, classes=model.classes_, predict_proba=probabilities, decision_function=squeezed(raw)
    )


def _lightgbm_tree(saved: Mapping[str, str], is_sparse: bool) -> Tree:
    def numbers(key: str, dtype: type = int) -> np.ndarray:
        return np.array(saved.get(key, "").split(), dtype)

    leaves, flags, threshold = (
        numbers("leaf_value", float),
        numbers("decision_type"),
        numbers("threshold", float),
    )
    if not len(flags):
        return Tree.leaf(leaves)
    is_listed, takes_zeros, takes_nan = flags & 1 > 0, flags >> 2 == 1, flags >> 2 == 2
    # Without a rule for gaps, a node takes them for 0.
    gap_left = np.where(takes_zeros | takes_nan, flags & 2 > 0, threshold >= 0) & ~is_listed
    edges, bitsets, sets = numbers("cat_boundaries"), numbers("cat_threshold"), {}
    for node in np.flatnonzero(is_listed).tolist():
        listed = members_of(bitsets[edges[int(threshold[node])] : edges[int(threshold[node]) + 1]])
        sets[node] = [*listed, *[NEGATIVE_FRACTION] * (0 in listed)]
    if not is_sparse:  # It reads the numbers next to 0 as 0.
        beside_zero = np.where(threshold < 0, np.nextafter(-ZERO, -1), ZERO)
        threshold = np.where(abs(threshold) > ZERO, threshold, beside_zero)
    left, right = (np.where(x < 0, len(flags) + ~x, x) for x in map(numbers, ("left_child", "right_child")))

    def with_leaves(of_inner: np.ndarray, filler: int = 0) -> np.ndarray:
        return np.pad(of_inner, (0, len(leaves)), constant_values=filler)

    return Tree(
        with_leaves(left, -1),
        with_leaves(right),
        with_leaves(numbers("split_feature")),
        with_leaves(threshold),
        with_leaves(gap_left),
        np.pad(leaves, (len(flags), 0))[:, None],
        with_leaves(takes_zeros),
        sets,
    )


def _lightgbm_categories(booster: Any, parameters: str) -> dict[int, Sequence[Any]]:
    """The categories of a DataFrame's columns, by position. LightGBM stores them without their columns."""
    if not (categories := booster.pandas_categorical):
        return {}
    listed = re.search(r"^\[categorical_feature: ([\d,]+)\]$", parameters, re.MULTILINE)
    if len(columns := sorted(map(int, listed[1].split(","))) if listed else []) != len(categories):
        refuse(
            "its `categorical_feature` is not just the columns of pandas' type `category`.",
            "Name all of those there, also the ordered ones, and no others. Then fit again.",
        )
    return dict(zip(columns, categories, strict=True))
