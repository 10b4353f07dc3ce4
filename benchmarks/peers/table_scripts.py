"""A table's features as one would make them by hand: with a ColumnTransformer, polars or Keras' FeatureSpace.

A column's name starts with what it holds. FeatureSpace has no dates, medians, robust scale or rare values, so
pandas makes the parts and fills the gaps, the numbers get z-scores, and each value gets an id.
"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

BINS, LEAST, EVAL_FROM = 10, 5, "2024-01-01"
PARTS = ["year", "month", "day", "weekday", "hour"]


def read(path: Path) -> tuple[dict[str, "pd.DataFrame"], dict[str, list[str]]]:
    """The splits, and for each column of the file those that it became."""
    import pandas as pd

    table = pd.read_csv(path, engine="pyarrow")
    later, columns = table["time_0"] >= EVAL_FROM, {name: [name] for name in table.columns[:-1]}
    for name in table.filter(like="time").columns:
        times, columns[name] = table.pop(name).dt, [f"{name}_{part}" for part in PARTS]
        table[columns[name]] = np.column_stack([getattr(times, part) for part in PARTS])
    return {"train": table[~later], "eval": table[later]}, columns


def column_transformer(path: Path, out: Path) -> None:
    import scipy.sparse
    from sklearn.compose import ColumnTransformer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, RobustScaler, StandardScaler

    splits, columns = read(path)
    bins = KBinsDiscretizer(BINS, subsample=None)
    bins.set_params(**{key: "linear" for key in bins.get_params() if key == "quantile_method"})
    encoder = OneHotEncoder(min_frequency=LEAST, handle_unknown="infrequent_if_exist")
    steps = {
        "amount": make_pipeline(SimpleImputer(strategy="median"), RobustScaler()),
        "age": bins,
        "team": encoder,
        "user": encoder,
        "time": StandardScaler(),
    }
    transformer = ColumnTransformer([(name, steps[name.split("_")[0]], own) for name, own in columns.items()])
    for split, table in splits.items():
        matrix = transformer.fit_transform(table) if split == "train" else transformer.transform(table)
        scipy.sparse.save_npz(out / f"{split}.npz", matrix.astype(np.float32), compressed=False)
        np.save(out / f"{split}.npy", table["label"])


def polars(path: Path, out: Path) -> None:
    """It stores ids in place of one-hot rows, and keeps no fit."""
    import polars as pl

    table = pl.read_csv(path, schema_overrides={f"time_{i}": pl.Datetime for i in range(4)})
    is_later = pl.col("time_0") >= pl.lit(EVAL_FROM).str.to_datetime()
    train, columns = table.filter(~is_later), [pl.col("label")]
    for name in table.columns[:-1]:
        column, cells, kind = pl.col(name), train[name], name.split("_")[0]
        if kind == "amount":
            filled = cells.fill_null(median := cells.median())
            low, middle, high = (filled.quantile(share, "linear") for share in (0.25, 0.5, 0.75))
            columns.append(((column.fill_null(median) - middle) / (high - low)).cast(pl.Float32))
        elif kind == "age":
            edges = np.quantile(cells.to_numpy(), np.arange(1, BINS) / BINS)
            columns.append(pl.lit(pl.Series(edges)).search_sorted(column.cast(float), "right").alias(name))
        elif kind == "time":
            for part in PARTS:
                known = getattr(cells.dt, part)()
                scaled = (getattr(column.dt, part)() - known.mean()) / known.std(ddof=0)
                columns.append(scaled.cast(pl.Float32).alias(f"{name}_{part}"))
        else:
            values = cells.value_counts().filter(pl.col("count") >= LEAST)[name].sort()
            columns.append(column.cast(pl.Enum(values), strict=False).to_physical().fill_null(len(values)))
    train.select(columns).write_parquet(out / "train.parquet")
    table.filter(is_later).select(columns).write_parquet(out / "eval.parquet")


def feature_space(path: Path, out: Path) -> None:
    import tensorflow as tf
    from keras.utils import FeatureSpace

    def feature(name: str) -> object:
        if name.startswith("age"):
            return FeatureSpace.float_discretized(BINS, output_mode="int")
        if name.startswith(("team", "user")):
            return FeatureSpace.string_categorical(output_mode="int")
        return FeatureSpace.float_normalized()

    splits, columns = read(path)
    space = FeatureSpace({name: feature(name) for own in columns.values() for name in own}, "dict")
    medians = splits["train"].filter(like="amount").median()
    for split, table in splits.items():
        filled = table.fillna(medians)
        labels = filled.pop("label")
        batches = tf.data.Dataset.from_tensor_slices((dict(filled), labels)).batch(16_384).cache()
        if split == "train":
            space.adapt(batches.map(lambda features, _: features))
        batches.map(lambda features, label: (space(features), label), tf.data.AUTOTUNE).save(str(out / split))


if __name__ == "__main__":
    peer, folder = sys.argv[1], Path(sys.argv[2])
    (folder / peer).mkdir()
    scripts = {script.__name__: script for script in (column_transformer, polars, feature_space)}
    scripts[peer](folder / "rows.csv", folder / peer)
