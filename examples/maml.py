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
from sparsefx.schemas import MAMLPreprocessor, Preprocessor, load_specs

WAYS, INNER_STEPS, INNER_RATE, OUTER_RATE = 5, 5, 5.0, 0.3


class WordDropout(Preprocessor):
    """Written for a batch of rows. It hides a tenth of the words in training."""

    def _preprocess_fn(self, features, labels, mode):
        if mode == "train":
            kept = tf.random.uniform(tf.shape(features.words.values)) >= 0.1
            features.words = features.words.with_values(features.words.values * tf.cast(kept, tf.float32))
        return features, labels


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

    specs = load_specs(out)
    preprocessor = MAMLPreprocessor(WordDropout(specs.features, specs.labels))

    def episodes(split, mode):
        batches = load_episodes(out, split, batch_size=50, layout="maml")
        return batches.map(lambda features, labels: preprocessor.preprocess(features, labels, mode))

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
        """Adapts on the condition rows, and gives the accuracy on the inference rows."""
        weights = [tf.convert_to_tensor(weight) for weight in model.trainable_weights]
        for _ in range(steps):
            gradients, _ = score(
                weights, features.condition.features.words, features.condition.labels.category
            )
            weights = [w - INNER_RATE * g for w, g in zip(weights, gradients, strict=True)]
        gradients, accuracy = score(weights, features.inference.features.words, labels.category)
        if learn:  # First order: the gradient at the adapted weights moves the initial embedding.
            embed.kernel.assign_sub(OUTER_RATE * gradients[0])
        return accuracy

    def report(name, steps):
        accuracy = np.mean([episode(*halves, steps) for halves in episodes("unseen", "eval").unbatch()])
        print(f"{name}: accuracy {accuracy:.3f} on unseen intents")

    report("random start, after adapting", INNER_STEPS)
    for features, labels in episodes("train", "train").unbatch():
        episode(features, labels, INNER_STEPS, learn=True)
    report("learned start, before adapting", 0)
    report("learned start, after adapting", INNER_STEPS)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], sys.argv[2] if len(sys.argv) == 3 else temporary)
