"""A fitted pipeline as a SavedModel."""

from typing import Any

import numpy as np
import scipy.sparse
import tensorflow as tf

from sparsefx.components.columns.gaps import PANDAS_GAPS
from sparsefx.components.export.checking import check_same, check_sample
from sparsefx.components.export.description import DESCRIPTION, FORMAT_VERSION, Description, Target
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.export.feeds import UNKNOWN
from sparsefx.components.export.signatures import name_arguments, names_of, save, signatures, traced
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensors

from .converters import converters
from .place import Answers, Place
from .request import Request
from .table import Table

_SCORES = ("predict_proba", "decision_function", "predict")


def export_pipeline(estimator: Any, folder: str, sample: Any) -> None:
    description = _save(estimator, folder, sample)
    files.write_json(files.join(folder, DESCRIPTION), description)
    if sample is not None:
        _, answers = check_sample(ExportedModel(folder, folder), sample)
        check_same(answers, _original_outputs(estimator, sample, description))


def _save(estimator: Any, folder: str, sample: Any) -> Description:
    root = Place(converters(), estimator)
    request = Request.of(root, None if sample is None else scipy.sparse.issparse(sample))
    # A run on no rows finds the columns' types before anything is traced.
    result = root.convert(request.table(None))
    _outputs(result, root)
    forms = {name: request.forms[name] for name in request.names if name in request.forms}
    inputs = name_arguments(forms)

    def with_unknown(columns: Tensors) -> Tensors:
        outputs = _outputs(root.convert(request.table(columns)), root)
        return {**outputs, **{UNKNOWN + name: rows for name, rows in root.unknown.items()}}

    shared = traced(with_unknown, forms, exact=True)
    predict = traced(lambda columns: {k: x for k, x in shared(columns).items() if UNKNOWN not in k}, forms)
    targets = [] if isinstance(result, Table) else [_target(result)]
    save(folder, signatures(predict, inputs, (), targets), predict=predict, with_unknown=shared)
    positions = {name: at for at, name in enumerate(request.names) if name in forms}
    has_spaces = any(word.startswith(" ") for words in (forms, *root.words.values()) for word in words)
    return Description(
        format_version=FORMAT_VERSION,
        inputs=inputs,
        targets=targets,
        positions=positions if request.is_positional else None,
        read={"keep_spaces": True} if has_spaces else {},
        gap_words={name: [x for x in PANDAS_GAPS if x not in words] for name, words in root.words.items()},
    )


def _target(answers: Answers) -> Target:
    if answers.classes is None:
        return Target()
    # Classes in an array of objects show their type once NumPy looks at them again.
    kind = np.array(answers.classes.tolist()).dtype.kind
    return Target(
        classes=[str(name) for name in answers.classes],
        multi_label=answers.predict.dtype == tf.bool,
        class_type={"i": "int64", "u": "uint64", "f": "double", "b": "bool"}.get(kind, "string"),
    )


def _outputs(result: Table | Answers, root: Place) -> Tensors:
    if isinstance(result, Table):
        if not result.width:
            root.refuse("it gives no columns.", "Keep at least one.")
        return {"features": result.numbers()}
    scores = next(found for name in _SCORES if (found := getattr(result, name)) is not None)
    outputs = {"scores": tf.debugging.check_numerics(scores, "the scores are not finite")}
    if (classes := _target(result).classes) is None:
        return outputs
    if len(classes) < 2:
        root.refuse("it was fitted on one class.", "Fit it on two or more.")
    return outputs | {"label": names_of(result.predict, classes)}


def _original_outputs(estimator: Any, sample: Any, description: Description) -> dict[str, Any]:
    """What the exported model must give for `sample`."""
    if not description.targets:
        return {"features": estimator.transform(sample)}
    (target,) = description.targets
    outputs = {
        "scores": getattr(estimator, next(name for name in _SCORES if hasattr(estimator, name)))(sample)
    }
    if target.classes is None:
        return outputs
    chosen = estimator.predict(sample)
    if not target.multi_label:
        return outputs | {"label": np.array([str(name) for name in chosen], object)}
    chosen = chosen.toarray() if scipy.sparse.issparse(chosen) else chosen
    return outputs | {"label": np.where(chosen > 0, np.array(target.classes, object), "")}
