"""A wide-and-deep model of big tips on Chicago's taxi trips, tested on later trips than it was trained on.

python examples/wide_and_deep.py TRIPS.csv [WORK_FOLDER]
"""

import sys
import tempfile
from pathlib import Path

import keras
import tensorflow as tf

from sparsefx.components import FeatureEncoder, keras_inputs, load_dataset
from sparsefx.pipeline import run
from sparsefx.schemas import load_specs

ONE_HOT = {"output": "one_hot"}
WIDE = {
    "payment_type": {"kind": "category", "min_frequency": 5} | ONE_HOT,
    "fare_range": {"kind": "bucket", "column": "fare", "bins": 10} | ONE_HOT,
    "fare_and_payment": {"kind": "cross", "of": ["fare_range", "payment_type"], "hash_buckets": 1000}
    | ONE_HOT,
}
DEEP = {
    "company": {"kind": "category", "min_frequency": 5, "empty": "own"},
    "latitude": {"kind": "bucket", "column": "pickup_latitude", "bins": 8},
    "trip": {
        "kind": "dense",
        "column": ["fare", "trip_miles", "trip_seconds"],
        "missing": "median",
        "clip": [0, 3600],
        "scale": "log1p",
    },
    "start": {
        "kind": "datetime",
        "column": "trip_start_timestamp",
        "format": "unix",
        "parts": ["weekday", "hour"],
        "cyclic": True,
    },
}


def add_label(features):
    tips, fare = features.pop("tips"), features.pop("fare")
    return {**features, "big_tip": tf.cast(tips > 0.2 * fare, tf.int64)}


def main(trips, work):
    out = Path(work, "taxi")
    config = {
        "input": trips,
        "split_at": {"column": "trip_start_timestamp", "eval": "2016-01-01"},
        "features": WIDE | DEEP | {"tips": {"kind": "raw"}, "fare": {"kind": "raw"}},
        "preprocessing_fn": add_label,
        "label": "big_tip",
    }
    run(config, out)

    keras.utils.set_random_seed(0)
    specs = load_specs(out).features
    inputs = keras_inputs(specs)
    wide = [keras.layers.Dense(1)(inputs[name]) for name in WIDE]
    deep = FeatureEncoder({name: specs[name] for name in DEEP}, 16)({name: inputs[name] for name in DEEP})
    logit = keras.layers.add([*wide, keras.layers.Dense(1)(deep)])
    model = keras.Model(inputs, keras.activations.sigmoid(logit))
    model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["auc"])
    model.fit(load_dataset(out, batch_size=256, shuffle=True, seed=0), epochs=4, verbose=0)
    _, auc = model.evaluate(load_dataset(out, "eval", batch_size=256), verbose=0)
    print(f"AUC {auc:.3f} on the trips from 2016 on")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else scratch)
