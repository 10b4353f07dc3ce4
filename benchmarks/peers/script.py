"""The script that one would write by hand: pandas, TfidfVectorizer and a loop over tf.train.Example."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler

from .arguments import parse, read_splits


def serialize(matrix: Any, numbers: dict[str, np.ndarray], labels: np.ndarray) -> Iterator[bytes]:
    # Filling one message in place, from lists, is much quicker than nesting constructors.
    edges, columns = matrix.indptr.tolist(), {name: values.tolist() for name, values in numbers.items()}
    for row, label in enumerate(labels.tolist()):
        example = tf.train.Example()
        feature, entries = example.features.feature, slice(edges[row], edges[row + 1])
        feature["words$sparse_indices_0"].int64_list.value.extend(matrix.indices[entries].tolist())
        feature["words$sparse_values"].float_list.value.extend(matrix.data[entries].tolist())
        for name, values in columns.items():
            feature[name].float_list.value.append(values[row])
        feature["label"].int64_list.value.append(label)
        yield example.SerializeToString()


def write(path: Path, records: Iterator[bytes]) -> None:
    with tf.io.TFRecordWriter(str(path), tf.io.TFRecordOptions("GZIP", compression_level=1)) as writer:
        for record in records:
            writer.write(record)


def prepare(
    splits: dict[str, pd.DataFrame], terms: int | None, vocabulary: list[str] | None = None
) -> Iterator[tuple[Any, dict[str, np.ndarray], np.ndarray]]:
    """Each split's words, numbers and labels. `train` comes first."""
    vectorizer = TfidfVectorizer(max_features=terms, vocabulary=vocabulary, dtype=np.float32)
    scalers = {name: StandardScaler().fit(splits["train"][[name]]) for name in splits["train"].columns[2:]}
    classes = pd.Index(np.unique(np.concatenate([table["label"].unique() for table in splits.values()])))
    for split, table in splits.items():
        matrix = (vectorizer.fit_transform if split == "train" else vectorizer.transform)(table["text"])
        matrix.sort_indices()
        numbers = {name: scaler.transform(table[[name]])[:, 0] for name, scaler in scalers.items()}
        is_integer = pd.api.types.is_integer_dtype(table["label"])
        yield (
            matrix,
            numbers,
            table["label"].to_numpy() if is_integer else classes.get_indexer(table["label"]),
        )


def main() -> None:
    given = parse()
    splits = read_splits(given)
    for split, prepared in zip(splits, prepare(splits, given.terms, given.vocabulary), strict=True):
        write(given.out / f"{split}.gz", serialize(*prepared))


if __name__ == "__main__":
    main()
