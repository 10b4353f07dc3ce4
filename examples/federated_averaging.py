"""Federated averaging of an intent classifier, with the clients' updates sent whole and in 8 bits.

python examples/federated_averaging.py BANKING77_FOLDER [WORK_FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import keras

from sparsefx.components import SparseDense, keras_inputs, load_dataset, load_vocabulary
from sparsefx.components.aggregation import (
    build_encoded_mean_process_from_model,
    identity,
    uniform_quantization,
)
from sparsefx.pipeline import run
from sparsefx.schemas import load_specs

CLIENTS, ROUNDS = 10, 10


def main(data, work):
    out = Path(work, "federated")
    config = {
        "input": {"train": str(Path(data, "train.csv")), "test": str(Path(data, "test.csv"))},
        "features": {"words": {"kind": "text", "column": "text", "weighting": "tfidf"}},
        "label": "category",
    }
    run(config, out)
    batches = list(load_dataset(out, batch_size=64, shuffle=True, seed=0))
    clients = [batches[client::CLIENTS] for client in range(CLIENTS)]
    sizes = [sum(len(labels) for _, labels in client) for client in clients]

    def model_fn():
        inputs = keras_inputs(load_specs(out))
        scores = SparseDense(len(load_vocabulary(out, "category")), kernel_initializer="zeros")
        model = keras.Model(inputs, scores(inputs["words"]))
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.SGD(60.0), loss, metrics=["accuracy"])
        return model

    def update(model, server, client):
        """What one epoch on a client's rows adds to the server's weights."""
        model.set_weights(server)
        for features, labels in client:
            model.train_on_batch(features, labels)
        return [new - old for new, old in zip(model.get_weights(), server, strict=True)]

    for name, encoder in {"identity": identity(), "8 bits": uniform_quantization(8)}.items():
        process = build_encoded_mean_process_from_model(model_fn, lambda weight, chosen=encoder: chosen)
        model, state, sent = model_fn(), process.initialize(), 0
        server = model.get_weights()
        for _ in range(ROUNDS):
            state, mean, measured = process.next(state, [update(model, server, c) for c in clients], sizes)
            server = [old + change.numpy() for old, change in zip(server, mean, strict=True)]
            sent += measured["bytes_after"]
        model.set_weights(server)
        _, accuracy = model.evaluate(load_dataset(out, "test", batch_size=1024), verbose=0)
        print(f"{name}: accuracy {accuracy:.3f}, {sent:,} bytes sent")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], sys.argv[2] if len(sys.argv) == 3 else temporary)
