"""What a Keras model predicts, from the folder's label, the model's output and its loss."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from sparsefx.components.features.base import Tensors
from sparsefx.components.features.stored import stored_features
from sparsefx.components.records.output import Output
from sparsefx.components.records.vocabulary import FUNCTION_VOCABULARIES, vocabulary_of
from sparsefx.schemas.errors import quote
from sparsefx.schemas.layouts import DenseLayout

from .description import Target
from .keras_call import KerasCall, ModelOutput
from .labels import best_of, names_of


@dataclasses.dataclass(frozen=True)
class Head:
    target: Target
    key: str | int | None
    """Its place among the model's outputs, if there are several."""
    threshold: float = 0.5

    def outputs(self, results: Any) -> Tensors:
        scores, target = results if self.key is None else results[self.key], self.target
        # Mixed precision gives half floats, which NumPy and servers handle badly.
        scores = tf.cast(scores, tf.float32) if scores.dtype.is_floating and scores.dtype.size < 4 else scores
        outputs = {f"{target.prefix}scores": scores}
        if target.classes is None:
            return outputs
        matrix = tf.reshape(scores, [-1, math.prod(scores.shape[1:])])
        chosen = matrix > self.threshold if target.multi_label else best_of(matrix, self.threshold)
        if len(target.classes) == 1 and not target.multi_label:
            chosen = tf.zeros_like(chosen)
        return outputs | {f"{target.prefix}label": names_of(chosen, target.classes)}


def heads_of(call: KerasCall, folder: Output) -> list[Head]:
    labels, outputs, losses = list(folder.manifest.labels), call.outputs, getattr(call.model, "loss", None)
    keyed: dict[Any, Any] = {None: outputs}
    if not isinstance(outputs, ModelOutput):
        keyed = dict(outputs if isinstance(outputs, dict) else enumerate(outputs))
    if labels and len(keyed) == len(labels) == 1:
        names = labels
    elif isinstance(outputs, dict) and (not labels or set(outputs) <= set(labels)):
        names = list(outputs)
    elif not labels and len(keyed) == 1:
        names = [""]
    else:
        call.refuse(f"its outputs must be a dict by label, since the labels are {labels}")
    heads = []
    for name, (key, output) in zip(names, keyed.items(), strict=True):
        if not isinstance(output, ModelOutput):
            call.refuse("its outputs are nested")
        loss = _Loss.of(losses.get(key) if isinstance(losses, dict) else losses)
        target = _target(name, output, loss, call, folder) if labels else Target()
        prefix = f"{name}/" if len(names) > 1 else ""
        threshold = 0.5 if output.is_sigmoid or (loss.name and not loss.takes_margins) else 0
        heads.append(Head(dataclasses.replace(target, prefix=prefix), key, threshold))
    return heads


@dataclasses.dataclass(frozen=True)
class _Loss:
    name: str
    """In lower case and without underscores, and empty for a model that is not compiled."""
    takes_margins: bool

    @classmethod
    def of(cls, loss: Any) -> "_Loss":
        loss = loss[0] if isinstance(loss, list | tuple) and len(loss) == 1 else loss
        if loss is None or isinstance(loss, list | tuple):
            return cls("", False)
        name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
        name = {"bce": "binarycrossentropy"}.get(name.lower(), name.lower().replace("_", ""))
        return cls(name, getattr(loss, "from_logits", False) or "hinge" in name)

    @property
    def is_binary(self) -> bool:
        return self.name.startswith("binary") or self.name in ("hinge", "squaredhinge")


def _target(name: str, output: ModelOutput, loss: _Loss, call: KerasCall, folder: Output) -> Target:
    label = folder.manifest.labels[name]
    if None in output.form.shape:
        call.refuse(f"its output is {output.form}, whose size is not known")
    width, size = math.prod(filter(None, output.form.shape)), math.prod(filter(None, label.shape))
    classes, numbered = _class_names(name, folder), [str(i) for i in range(max(width, 2))]

    def require(fits: bool, has: str) -> None:
        if not fits:
            call.refuse(f"it gives {width:,} scores a row, and the label {quote(name)} has {has}")

    if label.sparse or size > 1:
        require(width == size, f"{size:,} columns")
        is_choice = "categorical" in loss.name and not label.sparse
        is_multi = loss.is_binary or (output.is_sigmoid and not loss.name) or classes is not None
        if not (is_choice or is_multi):
            return Target()
        return Target(classes=classes or numbered[:size], multi_label=not is_choice)
    if classes is not None:
        require(width == len(classes) or (width, len(classes)) == (1, 2), f"{len(classes):,} classes")
        return Target(classes=classes)
    # A label of numbers is classes if the model takes it so.
    layout = getattr(stored_features(folder.manifest).get(name), "layout", None)
    low, high = layout.range if isinstance(layout, DenseLayout) else (0, (label.ids or 1) - 1)
    if width > 1:
        is_ids = label.dtype == "int64" or "sparsecategorical" in loss.name
        require(
            is_ids and low >= 0 and high < width,
            f"numbers from {low:g} to {high:g}" if high else "one number",
        )
        return Target(classes=numbered)
    is_binary = loss.is_binary or (output.is_sigmoid and not loss.name and label.dtype == "int64")
    if not is_binary or low < -1 or high > 1:
        return Target()
    return Target(classes=["-1" if low < 0 else "0", "1"])


def _class_names(label: str, folder: Output) -> list[str] | None:
    paths = [f"{part}/{label}.txt" for part in ("vocabulary", f"transform_graph/{FUNCTION_VOCABULARIES}")]
    outdated = folder.manifest.labels[label].vocabulary_outdated
    return vocabulary_of(folder, label, None) if folder.manifest.checksums.keys() & paths[outdated:] else None
