"""From a CSV to a pushed model that predicts from raw text, with stock TFX components around ours.

    python examples/csv_to_pushed_model.py DATA.csv WORK_FOLDER

The CSV has the columns `text` and `category`. This file is also the Trainer's module.
"""

import os
import sys

CONFIG = {
    "features": {"words": {"kind": "text", "column": "text", "weighting": "tfidf"}},
    "label": "category",
}


def run_fn(args):
    """Trains on the transformed examples, and saves the model joined to the graph from raw text."""
    import keras
    import tensorflow as tf
    from tensorflow_transform import TFTransformOutput

    from sparsefx.components import keras_inputs
    from sparsefx.schemas import from_schema, parse_examples

    specs = from_schema(TFTransformOutput(args.transform_graph_path).transformed_metadata.schema)
    with tf.io.gfile.GFile(os.path.join(args.transform_graph_path, "vocabulary", "category.txt")) as file:
        classes = file.read().split("\n")[:-1]

    def parse(records):
        parsed = parse_examples(records, specs)
        return dict(parsed.features), parsed.labels.category

    records = tf.data.TFRecordDataset(tf.io.gfile.glob(args.train_files), "GZIP")
    inputs = keras_inputs(specs.features)
    model = keras.Model(inputs, keras.layers.Dense(len(classes), "softmax")(inputs["words"]))
    model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", jit_compile=False)
    batches = records.shuffle(100_000).repeat().batch(128).map(parse)
    model.fit(batches, steps_per_epoch=args.train_steps, shuffle=False, verbose=0)

    joined = tf.Module()
    joined.features = tf.saved_model.load(os.path.join(args.transform_graph_path, "serving"))
    joined.weights = [weight.value for weight in model.weights]

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "text")])
    def predict(text):
        scores = model(joined.features.transform({"text": text}))
        return {"category": tf.gather(classes, tf.argmax(scores, 1)), "scores": scores}

    tf.saved_model.save(joined, args.serving_model_dir, {"serving_default": predict})


def create_pipeline(data, work):
    from tfx import v1 as tfx

    from sparsefx.components.tfx import SparseExampleGen, SparseTransform, SpecGen

    config = CONFIG | {"input": data, "split": {"train": 0.8, "eval": 0.2}}
    example_gen = SparseExampleGen(config=config)
    examples = example_gen.outputs["examples"]
    spec_gen = SpecGen(config=config, examples=examples)
    schema = spec_gen.outputs["schema"]
    statistics = tfx.components.StatisticsGen(examples=examples, schema=schema)
    validator = tfx.components.ExampleValidator(statistics=statistics.outputs["statistics"], schema=schema)
    transform = SparseTransform(config=config, examples=examples, schema=schema)
    trainer = tfx.components.Trainer(
        run_fn="csv_to_pushed_model.run_fn",
        examples=transform.outputs["transformed_examples"],
        transform_graph=transform.outputs["transform_graph"],
        schema=schema,
        train_args=tfx.proto.TrainArgs(num_steps=400),
    )
    destination = tfx.proto.PushDestination(filesystem={"base_directory": os.path.join(work, "pushed")})
    pusher = tfx.components.Pusher(model=trainer.outputs["model"], push_destination=destination)
    return tfx.dsl.Pipeline(
        "csv_to_pushed_model",
        os.path.join(work, "artifacts"),
        tfx.orchestration.metadata.sqlite_metadata_connection_config(os.path.join(work, "metadata.sqlite")),
        components=[example_gen, spec_gen, statistics, validator, transform, trainer, pusher],
        # Left to choose, stock components would first try to download Beam's Prism runner.
        beam_pipeline_args=["--runner=FnApiRunner"],
    )


def main(data, work):
    import tensorflow as tf
    from tfx import v1 as tfx

    tfx.orchestration.LocalDagRunner().run(create_pipeline(os.path.abspath(data), os.path.abspath(work)))
    pushed = tf.saved_model.load(max(tf.io.gfile.glob(os.path.join(work, "pushed", "*"))))
    texts = ["My card has still not arrived", "What is the exchange rate?"]
    predicted = pushed.signatures["serving_default"](text=tf.constant(texts))["category"]
    for text, category in zip(texts, predicted.numpy(), strict=True):
        print(f"{text} -> {category.decode()}")


if __name__ == "__main__":
    main(*sys.argv[1:])
