"""False alarms: how often `apply` finds anything in a random half of a table, after a fit on the other."""

import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from sparsefx.components.records.output import read_manifest
from sparsefx.pipeline import apply, run
from sparsefx.pipeline.report.anomalies import find_anomalies

from .timing import row
from .workload import DATA

WORDS, PAIRS = {"kind": "text"}, {"kind": "text", "ngram_range": [1, 2]}
CATEGORY, NUMBER = {"kind": "category"}, {"kind": "dense", "missing": "median"}
TABLES = {
    "banking77/train.csv": (
        {
            "text": WORDS,
            "pairs": PAIRS | {"column": "text"},
            "pruned": PAIRS | {"column": "text", "min_df": 3},
        },
        "category",
    ),
    "wordnet/glosses.csv.gz": (
        {
            "gloss": WORDS | {"max_features": 30_000},
            "pos": CATEGORY,
            "n_lemmas": NUMBER,
            "n_pointers": NUMBER,
        },
        "lexfile",
    ),
    "tickets/hadoop_bugs.csv.gz": (
        {"Summary": PAIRS, "Description": WORDS | {"min_df": 2}, "Status": CATEGORY, "Resolution": CATEGORY}
        | {"version": CATEGORY | {"column": "Affects Version/s"}},
        "Priority",
    ),
    "taxi/trips.csv.gz": (
        {
            "company": CATEGORY | {"min_frequency": 5},
            "dropoff_census_tract": CATEGORY | {"hash_buckets": 4096},
        }
        | {
            "fare": NUMBER,
            "pickup_latitude": NUMBER,
            "trip_miles": {"kind": "bucket", "boundaries": [1, 3, 10]},
        },
        None,
    ),
}


def measure(quick: bool) -> Iterator[dict]:
    warnings.simplefilter("ignore")
    for name, (features, label) in list(TABLES.items())[2 * quick : 4 - quick]:
        table, halvings, days, alarms = pd.read_csv(DATA / name, dtype=str), 1 if quick else 4, 0, 0
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(halvings):
                half = table.sample(frac=0.5, random_state=seed)
                fitted = run({"input": half, "features": features, "label": label}, Path(folder, "fit")).out
                other = table.drop(half.index).sample(frac=1, random_state=seed)
                for day in (other, other[:100]):
                    out = apply(fitted, day, Path(folder, "day")).out
                    days, alarms = days + 1, alarms + bool(found := find_anomalies(read_manifest(str(out))))
                    for anomaly in found:
                        print(f"{name}, seed {seed}, {len(day):,} rows: {anomaly.text}")
        yield row(f"{name}: healthy days with a finding", "all of them", alarms, days, None, "days")
