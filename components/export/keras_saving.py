"""A Keras model as what follows the features of its output folder."""

from typing import Any

import keras

from sparsefx.components.datasets.encoder import fits_of
from sparsefx.components.lazy import Tensors
from sparsefx.components.records.manifest import fit_of
from sparsefx.components.records.output import Output
from sparsefx.schemas.errors import SparsefxValueError
from sparsefx.schemas.manifest import RAW_FIT

from .keras_call import KerasCall, ModelOutput
from .keras_targets import full_floats, heads_of
from .on_features import Model


def keras_model(model: keras.Model, as_features: bool, output: Output, graph: Any) -> Model:
    _check_fit(model, output)
    call = KerasCall(model, output.manifest.features, output.name)
    call.try_ids({name: entry.ids or 0 for name, entry in output.manifest.features.items()})
    if as_features and not isinstance(call.outputs, ModelOutput):
        raise SparsefxValueError("`as_features` is for a model with one output.\n  Export one of them.")
    heads = [] if as_features else heads_of(call, output, graph)

    def answer(features: Tensors) -> Tensors:
        results = call(features)
        if as_features:
            return {"features": full_floats(results)}
        return {name: tensor for head in heads for name, tensor in head.outputs(results).items()}

    return Model(call.used, [head.target for head in heads], answer, answer, weights=call.state)


def _check_fit(model: keras.Model, output: Output) -> None:
    manifest = output.manifest
    if not (others := fits_of(model) - {fit_of(manifest)}):
        return
    if RAW_FIT in others:
        raise SparsefxValueError(
            "The model was made from the specs of raw examples, and would be served transformed ones.\n"
            "  Make it from the specs of `transformed_examples`, and train it on those."
        )
    fix = (
        "This fit extends that one, so `extend_model` carries the model over. Train the result further."
        if others <= (manifest.extended_fits or {}).keys()
        else "Name the folder that it was trained on, or train it anew. To carry a model over with "
        "`extend_model`, fit with `extends`."
    )
    raise SparsefxValueError(
        f"The model was made for another fit than {output.name} has, so its inputs would mean something "
        f"else.\n  {fix}"
    )
