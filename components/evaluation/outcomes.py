"""A model's outputs beside the truth, gathered batch by batch into what the metrics need."""

import contextlib
import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
import scipy.special

from sparsefx.components.columns.column import Batch
from sparsefx.components.lazy import Tensors

from .metrics import Classification, Regression
from .truth import Truth

_READ_BYTES = 32 << 20


class RegressionRows:
    def __init__(self, truth: Truth) -> None:
        self._truth, self._true, self._answers = truth, list[np.ndarray](), list[np.ndarray]()

    def add(self, batch: Batch, outputs: Tensors) -> None:
        answers = outputs[f"{self._truth.target.prefix}scores"].numpy().astype(np.float64)
        self._answers.append(answers := answers.reshape(len(answers), -1))
        self._true.append(self._truth.numbers(batch, answers.shape[1]))

    def outcome(self, weights: np.ndarray) -> Regression:
        return Regression(np.concatenate(self._true), np.concatenate(self._answers), weights)


class ClassRows:
    def __init__(self, truth: Truth, stack: contextlib.ExitStack) -> None:
        """The scores go to a temporary file, which lasts until `stack` ends."""
        self._truth, self._target, self._rows = truth, truth.target, 0
        self._names = pa.array(truth.target.classes, pa.string()).cast(pa.binary())
        self._true, self._answers = list[np.ndarray](), list[np.ndarray]()
        """For each batch, the rows and the classes of its entries."""
        self._losses, self._confidence = list[np.ndarray](), list[np.ndarray]()
        self._file, self._parts = stack.enter_context(tempfile.TemporaryFile()), list[int]()  # noqa: SIM115
        """The file has each batch's scores, class by class, and `_parts` has each batch's number of rows."""

    def add(self, batch: Batch, outputs: Tensors) -> None:
        names = outputs[f"{self._target.prefix}label"].numpy()
        if self._target.multi_label:
            answers = (names != b"").nonzero()
        else:
            answers = np.arange(len(names)), pc.index_in(pa.array(names, pa.binary()), self._names).to_numpy()
        true = self._truth.classes(batch)
        for entries, (rows, ids) in ((self._true, true), (self._answers, answers)):
            entries.append(np.stack([rows + self._rows, ids]))
        self._rows += len(names)
        scores = outputs[f"{self._target.prefix}scores"].numpy().reshape(len(names), -1)
        is_second = scores.shape[1] == 1 and len(self._names) == 2
        if self._target.of_pairs or not (is_second or scores.shape[1] == len(self._names)):
            return
        is_each = is_second or self._target.multi_label
        tiny, scores = np.finfo(np.result_type(scores, np.float32)).eps, scores.astype(np.float64)
        if self._target.scores == "logits" and not is_each:
            scores = scipy.special.softmax(scores, axis=1)
        self._file.write(scores[:, self._ranked.start - is_second :].T.tobytes())
        self._parts.append(len(scores))
        if self._target.scores == "logits" and is_each:
            scores = scipy.special.expit(scores)
        scores = np.hstack([1 - scores, scores]) if is_second else scores
        add_up = self._target.multi_label or np.allclose(scores.sum(axis=1), 1, atol=0.01)
        if self._target.scores != "margins" and add_up and scores.min() >= 0 and scores.max() <= 1:
            self._add_probabilities(scores, tiny, *true)

    @property
    def _ranked(self) -> range:
        """The classes that count for `roc_auc`. Of two, that is the second."""
        return range(len(self._names) == 2 and not self._target.multi_label, len(self._names))

    def _add_probabilities(self, scores: np.ndarray, tiny: float, rows: np.ndarray, ids: np.ndarray) -> None:
        """A class that the model lacks has the probability 0. As in scikit-learn, that counts as `tiny`."""
        is_true, known = np.zeros(scores.shape, bool), ids < scores.shape[1]
        is_true[rows[known], ids[known]] = True
        right = (
            np.where(is_true, scores, 1 - scores)
            if self._target.multi_label
            else scores.sum(1, where=is_true)[:, None]
        )
        self._losses.append(-np.log(right.clip(tiny, 1 - tiny)).mean(axis=1))
        shown = np.arange(len(scores)), scores.argmax(axis=1) if self._ranked.start == 0 else 1
        self._confidence.append(np.stack([scores[shown], is_true[shown]], axis=1))

    def _scores(self) -> Iterator[tuple[int, np.ndarray]]:
        count, step = len(self._ranked) if self._parts else 0, max(_READ_BYTES // (8 * self._rows), 1)
        for first in range(0, count, step):
            block, start = np.empty((min(step, count - first), self._rows)), 0
            for rows in self._parts:
                self._file.seek(8 * (start * count + first * rows))
                part = np.frombuffer(self._file.read(8 * len(block) * rows))
                block[:, start : (start := start + rows)] = part.reshape(-1, rows)
            yield from zip(self._ranked[first:], block, strict=False)

    def outcome(self, weights: np.ndarray) -> Classification:
        def matrix(entries: list[np.ndarray]) -> scipy.sparse.csr_array:
            rows, ids = np.hstack(entries)
            shape = self._rows, len(self._truth.ids)
            return scipy.sparse.csr_array((np.ones(len(ids), bool), (rows, ids)), shape).astype(np.float32)

        are_probabilities = sum(map(len, self._losses)) == self._rows
        return Classification(
            names=list(self._truth.ids),
            truth=matrix(self._true),
            answers=matrix(self._answers),
            weights=weights,
            multi_label=self._target.multi_label,
            losses=np.concatenate(self._losses) if are_probabilities else np.full(self._rows, np.nan),
            scores=self._scores,
            confidence=np.concatenate(self._confidence) if are_probabilities else None,
        )
