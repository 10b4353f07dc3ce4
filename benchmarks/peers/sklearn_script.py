"""What one would write without TensorFlow: pandas, a ColumnTransformer and `save_npz`.

It gives no tf.Examples, schema, graph, served model or report, and holds all rows in memory.
"""

import numpy as np
import scipy.sparse
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import LabelEncoder, StandardScaler

from .arguments import parse, read_splits


def main() -> None:
    given = parse()
    splits = read_splits(given)
    vectorizer = TfidfVectorizer(max_features=given.terms, vocabulary=given.vocabulary, dtype=np.float32)
    steps = [("words", vectorizer, "text"), ("numbers", StandardScaler(), list(splits["train"].columns[2:]))]
    transformer = ColumnTransformer(steps, sparse_threshold=1)
    classes = LabelEncoder().fit(np.concatenate([table["label"].unique() for table in splits.values()]))
    for split, table in splits.items():
        matrix = transformer.fit_transform(table) if split == "train" else transformer.transform(table)
        scipy.sparse.save_npz(given.out / f"{split}.npz", matrix.astype(np.float32))
        np.save(given.out / f"{split}.npy", classes.transform(table["label"]))


if __name__ == "__main__":
    main()
