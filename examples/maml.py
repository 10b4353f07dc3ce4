"""First-order MAML on sparse 5-way 5-shot episodes, scored on intents that training never saw.

python examples/maml.py BANKING77_FOLDER [WORK_FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

from sparsefx.components import SparseDense, load_episodes, load_vocabulary
from sparsefx.pipeline import run

WAYS, INNER_STEPS, INNER_RATE, OUTER_RATE = 5, 5, 5.0, 0.3


def main(data, work):
    out = Path(work, "maml")
    config = {
        "input": [str(Path(data, "train.csv")), str(Path(data, "test.csv"))],
        "split": {"train": 0.7, "unseen": 0.3},
        "split_by": "category",
        "features": {"words": {"kind": "text", "column": "text", "weighting": "tfidf"}},
        "label": "category",
        "episodes": {
            "task": "category",
            "ways": WAYS,
            "train_samples": 5,
            "val_samples": 5,
            "count": {"train": 1000, "unseen": 200},
        },
    }
    run(config, out)

    keras.utils.set_random_seed(0)
    words = keras.Input([len(load_vocabulary(out, "words"))], sparse=True)
    embed = SparseDense(64, use_bias=False, kernel_initializer=keras.initializers.RandomNormal(stddev=0.125))
    # The ways are numbered anew in each episode, so the head always starts at zero, and at chance.
    head = keras.layers.Dense(WAYS, use_bias=False, kernel_initializer="zeros")
    model = keras.Model(words, head(embed(words)))

    def score(weights, words, labels):
        """The loss's gradients and the accuracy, with `weights` in place of the model's own."""
        with tf.GradientTape() as tape:
            tape.watch(weights)
            logits, _ = model.stateless_call(weights, [], words)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        accuracy = tf.reduce_mean(tf.cast(tf.argmax(logits, axis=1) == labels, tf.float32))
        return tape.gradient(loss, weights), accuracy

    @tf.function
    def episode(features, labels, steps, learn=False):
        """Adapts on the train half, and gives the accuracy on the val half."""
        weights = [tf.convert_to_tensor(weight) for weight in model.trainable_weights]
        for _ in range(steps):
            gradients, _ = score(weights, features["train/words"], labels["train/category"])
            weights = [w - INNER_RATE * g for w, g in zip(weights, gradients, strict=True)]
        gradients, accuracy = score(weights, features["val/words"], labels["val/category"])
        if learn:  # First order: the gradient at the adapted weights moves the initial embedding.
            embed.kernel.assign_sub(OUTER_RATE * gradients[0])
        return accuracy

    def report(name, steps):
        accuracy = np.mean([episode(*halves, steps) for halves in load_episodes(out, "unseen")])
        print(f"{name}: accuracy {accuracy:.3f} on unseen intents")

    report("random start, after adapting", INNER_STEPS)
    for features, labels in load_episodes(out):
        episode(features, labels, INNER_STEPS, learn=True)
    report("learned start, before adapting", 0)
    report("learned start, after adapting", INNER_STEPS)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], sys.argv[2] if len(sys.argv) == 3 else temporary)
