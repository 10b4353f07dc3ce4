"""A fitted pipeline as a SavedModel."""

import dataclasses
from typing import Any

from sparsefx.components.columns.gaps import PANDAS_GAPS
from sparsefx.components.export.checking import check_same, check_sample
from sparsefx.components.export.description import DESCRIPTION, FORMAT_VERSION, Description
from sparsefx.components.export.exported import ExportedModel
from sparsefx.components.export.feeds import UNKNOWN
from sparsefx.components.export.signatures import name_arguments, save, signatures, traced
from sparsefx.components.io import files
from sparsefx.components.lazy import Tensors

from .converters import converters
from .heads import Heads
from .place import Place, Refusal
from .request import Request
from .table import Table


def export_pipeline(estimator: Any, folder: str, sample: Any) -> None:
    root = Place(converters(), estimator)
    try:
        request = Request.of(root, sample)
    except Refusal as refusal:
        root.refuse_after(refusal, Table)
    # A run on no rows finds the columns' types before anything is traced.
    heads = Heads.of(result := root.convert(request.table(None)), root)
    heads.outputs(result)
    files.write_json(files.join(folder, DESCRIPTION), _save(root, request, heads, folder))
    if sample is not None:
        _, answers = check_sample(ExportedModel(folder, folder), sample)
        check_same(answers, [heads.original(estimator, sample)])


def _save(root: Place, request: Request, heads: Heads, folder: str) -> Description:
    forms = {name: request.forms[name] for name in request.names if name in request.forms}
    words = root.notes.words
    inputs = name_arguments(forms)

    def with_unknown(columns: Tensors) -> Tensors:
        outputs = heads.outputs((place := root.anew()).convert(request.table(columns)))
        return {**outputs, **{UNKNOWN + name: rows for name, rows in place.notes.unknown.items()}}

    shared = traced(with_unknown, forms, exact=True)
    predict = traced(lambda columns: {k: x for k, x in shared(columns).items() if UNKNOWN not in k}, forms)
    save(folder, signatures(predict, inputs, (), heads.targets), predict=predict, with_unknown=shared)
    positions = {name: position for position, name in enumerate(request.names) if name in forms}
    has_spaces = any(word.startswith(" ") for texts in (forms, *words.values()) for word in texts)
    return Description(
        format_version=FORMAT_VERSION,
        inputs=inputs,
        targets=heads.targets,
        positions=positions if request.is_positional else None,
        read={"keep_spaces": True} if has_spaces else {},
        gap_words={name: [x for x in PANDAS_GAPS if x not in known] for name, known in words.items()},
        row_bytes=root.notes.row_bytes,
        form_matters_to=_sensitive_step(root, request),
    )


def _sensitive_step(root: Place, request: Request) -> str | None:
    """A step, if any, that would read the request's matrix otherwise in its other form, dense or sparse."""
    if not request.matrix or not root.notes.forms:
        return None
    other = dataclasses.replace(request.matrix, sparse=not request.matrix.sparse)
    (place := root.anew()).convert(Request(request.names, other).table(None))
    return root.notes.step_with_other_form(place.notes)
