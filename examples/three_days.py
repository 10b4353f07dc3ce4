"""A TFX pipeline that runs each day on the last two days' rows, with ids that last.

    python examples/three_days.py WORK_FOLDER

It makes up a span of rows for each of three days. Stock components read them, train, evaluate and push. This
file is also the Trainer's module.
"""

import os
import random
import sys
from pathlib import Path

CONFIG = {"features": {"text": {"kind": "text", "weighting": "tfidf"}}, "label": "priority"}
DAYS = [("outage", "typo"), ("crash", "colour"), ("breach", "wording")]
"""Each day's word for an urgent ticket, and for another."""


def write_day(folder, day):
    draw, path = random.Random(day), Path(folder, f"day-{day}", "rows.csv")
    tickets = draw.choices([*zip(DAYS[day], ["urgent", "low"], strict=True)], k=300)
    rows = [f"{n},{word} in {draw.choice(['login', 'search'])},{y}" for n, (word, y) in enumerate(tickets)]
    path.parent.mkdir(parents=True)
    path.write_text("\n".join(["id,text,priority", *rows]))


def run_fn(args):
    import keras

    from sparsefx.components import FeatureEncoder, load_dataset
    from sparsefx.pipeline import export_model
    from sparsefx.schemas import load_specs

    model = keras.Sequential([FeatureEncoder(load_specs(args.train_files)), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.03), "binary_crossentropy")
    model.fit(load_dataset(args.train_files, batch_size=32, shuffle=True), epochs=3, shuffle=False, verbose=0)
    export_model(model, args.serving_model_dir, features=args.train_files)


def evaluation():
    """The exported model takes the stock ExampleGen's records as they are."""
    import tensorflow_model_analysis as tfma

    model = tfma.ModelSpec(
        model_type=tfma.TF_GENERIC,
        signature_name="evaluation_examples",
        label_key="priority",
        prediction_key="scores",
    )
    least = tfma.MetricThreshold(value_threshold=tfma.GenericValueThreshold(lower_bound={"value": 0.9}))
    metrics = tfma.MetricsSpec(metrics=[tfma.MetricConfig(class_name="BinaryAccuracy", threshold=least)])
    return tfma.EvalConfig(model_specs=[model], metrics_specs=[metrics], slicing_specs=[tfma.SlicingSpec()])


def create_pipeline(work):
    from tfx import v1 as tfx

    from sparsefx.components.tfx import Vocabulary
    from sparsefx.pipeline import create_components

    spans = tfx.proto.Input(splits=[tfx.proto.Input.Split(name="all", pattern="day-{SPAN}/*")])
    today = tfx.components.CsvExampleGen(os.path.join(work, "data"), spans)
    window = tfx.dsl.Resolver(
        tfx.dsl.experimental.SpanRangeStrategy,
        {"range_config": tfx.proto.RangeConfig(rolling_range=tfx.proto.RollingRange(num_spans=2))},
        # The node's own output channel would hold today's span alone.
        examples=tfx.dsl.Channel(tfx.types.standard_artifacts.Examples, producer_component_id=today.id),
    ).with_id("window")
    window.add_upstream_node(today)
    # On the first day it logs that it found nothing, and the run goes on.
    earlier = tfx.dsl.Resolver(
        tfx.dsl.experimental.LatestArtifactStrategy, vocabulary=tfx.dsl.Channel(type=Vocabulary)
    ).with_id("earlier")
    ours = create_components(
        CONFIG, examples=window.outputs["examples"], extends=earlier.outputs["vocabulary"]
    )
    trainer = tfx.components.Trainer(
        examples=ours[-1].outputs["transformed_examples"], run_fn="three_days.run_fn"
    )
    model = trainer.outputs["model"]
    evaluator = tfx.components.Evaluator(today.outputs["examples"], model, eval_config=evaluation())
    destination = tfx.proto.PushDestination(filesystem={"base_directory": os.path.join(work, "pushed")})
    pusher = tfx.components.Pusher(model, evaluator.outputs["blessing"], push_destination=destination)
    return tfx.dsl.Pipeline(
        "three_days",
        os.path.join(work, "artifacts"),
        tfx.orchestration.metadata.sqlite_metadata_connection_config(os.path.join(work, "metadata.sqlite")),
        components=[today, window, earlier, *ours, trainer, evaluator, pusher],
        # Left to choose, stock components would first try to download Beam's Prism runner.
        beam_pipeline_args=["--runner=FnApiRunner"],
    )


def main(work):
    from tfx import v1 as tfx

    from sparsefx.components import load_vocabulary

    for day in range(len(DAYS)):
        write_day(os.path.join(work, "data"), day)
        tfx.orchestration.LocalDagRunner().run(create_pipeline(work))
        vocabulary = max(Path(work).glob("artifacts/SparseExampleGen/vocabulary/*/"), key=os.path.getmtime)
        terms, pushed = load_vocabulary(vocabulary, "text"), os.listdir(os.path.join(work, "pushed"))
        print(f"day {day}: {len(pushed)} pushed; terms: {' '.join(terms)}")


if __name__ == "__main__":
    main(os.path.abspath(sys.argv[1]))
