"""scikit-learn's trees, forests and gradient boosting."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.base import is_classifier

from sparsefx.components.lazy import Tensor
from sparsefx.components.ops.trees import Tree, Trees, rounding_to
from sparsefx.components.runtime import private_apis

from .models import by_output, of_logits, squeezed
from .place import Answers, Place, refuse
from .table import FLOAT32_NOISE, Table
from .transformers import ordinal_encoder


def summed(trees: Trees, matrix: Tensor, place: Place) -> tf.Tensor:
    """The sums of the trees' leaves, `[rows, outputs]`. The trees have one group or one output."""
    place.notes.row_bytes += trees.row_bytes
    sums = trees.graph(matrix)
    return sums[0] if sums.shape[0] == 1 else tf.transpose(sums[:, :, 0])


def read_tree(model: Any, values: np.ndarray, takes_gaps: bool, columns: np.ndarray | None = None) -> Tree:
    """`columns` are those of the table that the tree was fitted on, if not all."""
    nodes = model.tree_
    column = nodes.feature if columns is None else columns[np.maximum(nodes.feature, 0)]
    gap_left = nodes.missing_go_to_left * takes_gaps
    return Tree(
        nodes.children_left, nodes.children_right, column, rounding_to(nodes.threshold), gap_left, values
    )


def input_of(tree: Any, table: Table, place: Place) -> tuple[Tensor, bool]:
    """The table's numbers, and whether they may have gaps. That depends on the tree and on the release."""
    takes_gaps = not table.is_sparse and private_apis.tree_takes_gaps(tree)
    return table.numbers() if takes_gaps else table.finite(str(place)), takes_gaps


def forest(model: Any, table: Table, place: Place) -> Answers | list[Answers]:
    """A forest, or a single tree."""
    members = [model] if hasattr(model, "tree_") else model.estimators_
    matrix, takes_gaps = input_of(members[0], table, place)
    trees = [read_tree(m, m.tree_.value.reshape(m.tree_.node_count, -1), takes_gaps) for m in members]
    means = summed(Trees(trees), matrix, place) / len(trees)
    if not is_classifier(model):
        return Answers(squeezed(means))
    return by_output(model, tf.split(means, model.n_outputs_, 1))


def gradient_boosting(model: Any, table: Table, place: Place) -> Answers:
    rounds = model.estimators_
    if model.init not in (None, "zero"):
        refuse("its `init` is an estimator.", "Leave `init` at its default, and fit again.")
    trees = [read_tree(m, model.learning_rate * m.tree_.value[:, 0], False) for m in rounds.reshape(-1)]
    raw = _boosted(private_apis.first_scores(model), trees, table.finite(str(place)), place)
    if not is_classifier(model):
        return Answers(raw[:, 0])
    answers = of_logits(model, raw, 2 if model.loss == "exponential" else 1)
    if raw.shape[1] > 1:
        return answers
    return dataclasses.replace(answers, predict=tf.cast(raw[:, 0] >= 0, tf.int64))


def histogram_boosting(model: Any, table: Table, place: Place) -> Answers:
    first, predictors, encoder = private_apis.histogram_trees(model)
    if not isinstance(model.loss, str):
        refuse("its `loss` is an object.", "Name one of scikit-learn's losses, and fit again.")
    place.notes.needs_dense |= table.is_sparse
    if encoder is not None:  # It moves the categories to the front.
        categories, others = (table.take(np.flatnonzero(model.is_categorical_ == is_so)) for is_so in (1, 0))
        table = Table.joined([ordinal_encoder(encoder, categories, place), others])

    def read(nodes: np.ndarray, bitsets: np.ndarray) -> Tree:
        is_inner, column, threshold = nodes["is_leaf"] == 0, nodes["feature_idx"], nodes["num_threshold"]
        listed = np.flatnonzero(is_inner & (nodes["is_categorical"] > 0)).tolist()
        return Tree(
            np.where(is_inner, nodes["left"].astype(int), -1),
            nodes["right"].astype(int),
            column,
            threshold * (1 + np.sign(threshold) * noise_in(table, column, place)),
            nodes["missing_go_to_left"],
            nodes["value"][:, None],
            categories={node: members_of(bitsets[nodes["bitset_idx"][node]]) for node in listed},
        )

    raw = _boosted(first, [read(*predictor) for predictor in predictors], table.numbers(), place)
    if is_classifier(model):
        return of_logits(model, raw)
    return Answers(tf.exp(raw[:, 0]) if model.loss in ("poisson", "gamma") else raw[:, 0])


def noise_in(table: Table, columns: np.ndarray, place: Place) -> np.ndarray:
    """Some columns' noise, for trees whose thresholds are training values that must keep their sides."""
    noise = np.asarray(table.noise(columns))
    if (noise >= FLOAT32_NOISE).any():
        place.notes.after_float32 = str(place)
    return noise


def members_of(bitset: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.unpackbits(bitset.astype("<u4").view(np.uint8), bitorder="little"))


def _boosted(first: np.ndarray, trees: Sequence[Tree], matrix: Tensor, place: Place) -> tf.Tensor:
    """Each round has a tree for each of the `first` scores."""
    trees = [*map(Tree.leaf, first), *trees]
    return summed(Trees(trees, np.arange(len(trees)) % len(first)), matrix, place)
