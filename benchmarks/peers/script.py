"""The script that one would write by hand: pandas, TfidfVectorizer and a loop over tf.train.Example."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import StandardScaler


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
    table: pd.DataFrame, terms: int | None, vocabulary: list[str] | None = None
) -> tuple[Any, dict[str, np.ndarray], np.ndarray]:
    vectorizer = TfidfVectorizer(max_features=terms, vocabulary=vocabulary, dtype=np.float32)
    matrix = vectorizer.fit_transform(table["text"])
    matrix.sort_indices()
    numbers = {name: StandardScaler().fit_transform(table[[name]])[:, 0] for name in table.columns[2:]}
    is_integer = pd.api.types.is_integer_dtype(table["label"])
    return (
        matrix,
        numbers,
        table["label"].to_numpy() if is_integer else pd.factorize(table["label"], sort=True)[0],
    )


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--terms", type=int)
    parser.add_argument("--vocabulary", type=Path)
    given = parser.parse_args()
    table = pd.read_csv(given.data / "rows.csv", dtype={"text": str}, keep_default_na=False)
    vocabulary = given.vocabulary.read_text("utf-8").split() if given.vocabulary else None
    given.out.mkdir()
    write(given.out / "part.gz", serialize(*prepare(table, given.terms, vocabulary)))


if __name__ == "__main__":
    main()
