"""From a CSV to a pushed model that predicts from raw text, with stock TFX components after ours.

    python examples/csv_to_pushed_model.py DATA.csv WORK_FOLDER

The CSV has the columns `text` and `category`. This file is also the Trainer's module.
"""

import os
import sys

CONFIG = {
    "split": {"train": 0.8, "eval": 0.2},
    "features": {"words": {"kind": "text", "column": "text", "weighting": "tfidf"}},
    "label": "category",
}


def run_fn(args):
    import keras

    from sparsefx.components import FeatureEncoder, load_dataset
    from sparsefx.pipeline import export_model
    from sparsefx.schemas import load_specs

    specs = load_specs(args.train_files)
    model = keras.Sequential(
        [FeatureEncoder(specs), keras.layers.Dense(specs.labels.category.ids, "softmax")]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    batches = load_dataset(args.train_files, batch_size=128, shuffle=True).repeat()
    model.fit(batches, steps_per_epoch=args.train_steps, shuffle=False, verbose=0)
    export_model(model, args.serving_model_dir, features=args.train_files)


def create_pipeline(data, work):
    from tfx import v1 as tfx

    from sparsefx.pipeline import create_components

    example_gen, spec_gen, transform = ours = create_components(CONFIG | {"input": data})
    schema = spec_gen.outputs["schema"]
    statistics = tfx.components.StatisticsGen(examples=example_gen.outputs["examples"], schema=schema)
    validator = tfx.components.ExampleValidator(statistics=statistics.outputs["statistics"], schema=schema)
    trainer = tfx.components.Trainer(
        run_fn="csv_to_pushed_model.run_fn",
        examples=transform.outputs["transformed_examples"],
        train_args=tfx.proto.TrainArgs(num_steps=300),
    )
    destination = tfx.proto.PushDestination(filesystem={"base_directory": os.path.join(work, "pushed")})
    pusher = tfx.components.Pusher(model=trainer.outputs["model"], push_destination=destination)
    return tfx.dsl.Pipeline(
        "csv_to_pushed_model",
        os.path.join(work, "artifacts"),
        tfx.orchestration.metadata.sqlite_metadata_connection_config(os.path.join(work, "metadata.sqlite")),
        components=[*ours, statistics, validator, trainer, pusher],
        # Left to choose, stock components would first try to download Beam's Prism runner.
        beam_pipeline_args=["--runner=FnApiRunner"],
    )


def main(data, work):
    from tfx import v1 as tfx

    from sparsefx.pipeline import predict

    tfx.orchestration.LocalDagRunner().run(create_pipeline(os.path.abspath(data), os.path.abspath(work)))
    pushed = os.path.join(work, "pushed", max(os.listdir(os.path.join(work, "pushed"))))
    texts = ["My card has still not arrived", "What is the exchange rate?"]
    for text, category in zip(texts, predict(pushed, texts)["label"], strict=True):
        print(f"{text} -> {category}")


if __name__ == "__main__":
    main(*sys.argv[1:])
