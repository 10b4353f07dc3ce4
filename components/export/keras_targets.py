"""What a Keras model predicts, from the folder's label, the model's output and its loss."""

import dataclasses
import math
from typing import Any

import tensorflow as tf

from sparsefx.components.features.stored import stored_features
from sparsefx.components.lazy import Tensors
from sparsefx.components.records.output import Output
from sparsefx.components.runtime.graphs import refusing
from sparsefx.schemas.errors import SparsefxValueError, quote
from sparsefx.schemas.layouts import DenseLayout

from .description import Target
from .keras_call import KerasCall, ModelOutput
from .label_units import Unscale, class_names, class_type, unscaling
from .signatures import best_of, names_of


@dataclasses.dataclass(frozen=True)
class Head:
    target: Target
    key: str | int | None
    """The key or index of its tensor among the model's outputs, or None if there is only one."""
    threshold: float = 0.5
    unscale: Unscale | None = None

    def outputs(self, results: Any) -> Tensors:
        scores, target = full_floats(results if self.key is None else results[self.key]), self.target
        outputs = {f"{target.prefix}scores": self.unscale(scores) if self.unscale else scores}
        if target.classes is None:
            return outputs
        matrix = tf.reshape(scores, [-1, math.prod(scores.shape[1:])])
        chosen = matrix > self.threshold if target.multi_label else best_of(matrix, self.threshold)
        if len(target.classes) == 1 and not target.multi_label:
            chosen = tf.zeros_like(chosen)
        return outputs | {f"{target.prefix}label": names_of(chosen, target.classes)}


def full_floats(output: tf.Tensor) -> tf.Tensor:
    """Widens half floats, which NumPy and servers handle badly, and makes a NaN an error."""
    if not output.dtype.is_floating:
        return output
    output = tf.cast(output, tf.float32) if output.dtype.size < 4 else output
    return refusing(output, tf.math.is_nan(output), "the model gives NaN.")


def heads_of(call: KerasCall, folder: Output, graph: Any) -> list[Head]:
    """A head for each of the model's outputs. `graph` is the folder's transform graph."""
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
        unscale = unscaling(name, folder, graph) if labels else None
        target = _target(name, output, loss, call, folder, bool(unscale)) if labels else Target()
        prefix = f"{name}/" if len(names) > 1 else ""
        threshold = 0.5 if output.is_sigmoid or (loss.name and not loss.takes_margins) else 0
        target = dataclasses.replace(target, prefix=prefix, label=name if labels else None)
        if target.classes and not output.is_sigmoid and loss.takes_margins:
            target = dataclasses.replace(target, scores="margins" if "hinge" in loss.name else "logits")
        heads.append(Head(target, key, threshold, unscale))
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
        # Of Keras' losses, the sparse one has `from_logits` only in its config.
        options = loss.get_config() if "sparsecategorical" in name and hasattr(loss, "get_config") else {}
        return cls(name, getattr(loss, "from_logits", options.get("from_logits", False)) or "hinge" in name)

    @property
    def is_binary(self) -> bool:
        return self.name.startswith("binary") or self.name in ("hinge", "squaredhinge")


def _target(
    name: str, output: ModelOutput, loss: _Loss, call: KerasCall, folder: Output, is_scaled: bool
) -> Target:
    label = folder.manifest.labels[name]
    if None in output.form.shape:
        call.refuse(f"its output is {output.form}, whose size is not known")
    width, size = math.prod(filter(None, output.form.shape)), math.prod(filter(None, label.shape))
    layout = getattr(stored_features(folder.manifest).get(name), "layout", None)

    def require(fits: bool, has: str) -> None:
        if not fits:
            raise SparsefxValueError(
                f"The model does not fit {folder.name}: it gives {width:,} scores a row, and the label "
                f"{quote(name)} has {has}.\n  Size its last layer by the label's spec. If its outputs are no "
                "scores, as those of a tower, pass `as_features=True`."
            )

    def classes(count: int, **options: Any) -> Target:
        if names is None:
            return Target(classes=[str(i) for i in range(count)], class_type="int64", **options)
        return Target(classes=names, class_type=class_type(label, names), **options)

    names = class_names(name, folder)
    if is_scaled:
        require(width == size, f"{size:,} columns" if size > 1 else "one number")
        return Target()
    if label.sparse or size > 1:
        require(width == size, f"{size:,} columns")
        is_choice = "categorical" in loss.name and not label.sparse
        is_multi = loss.is_binary or (output.is_sigmoid and not loss.name) or names is not None
        return classes(size, multi_label=not is_choice) if is_choice or is_multi else Target()
    if names is not None:
        require(width == len(names) or (width, len(names)) == (1, 2), f"{len(names):,} classes")
        return classes(len(names))
    # A numeric label has classes if the model treats it so. Its range may be unknown if a function made it.
    is_measured = isinstance(layout, DenseLayout) and not label.ids
    low, high = layout.range if isinstance(layout, DenseLayout) and is_measured else (0, (label.ids or 1) - 1)
    if width > 1:
        is_ids = label.dtype == "int64" or "sparsecategorical" in loss.name
        fits = low >= 0 and (width == max(high + 1, 2) or not (is_measured or label.ids))
        require(is_ids and fits, f"numbers from {low:g} to {high:g}" if high else "one number")
        return classes(width)
    is_binary = loss.is_binary or (output.is_sigmoid and not loss.name and label.dtype == "int64")
    if not is_binary or low < -1 or high > 1:
        return Target()
    return Target(classes=["-1" if low < 0 else "0", "1"], class_type="int64")
