"""Compares what opens today with the answers that a release stored beside its files."""

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from packaging.version import Version

from sparsefx.components import load_dataset
from tests.support import assert_close

needs_new_numpy = pytest.mark.skipif(Version(np.__version__) < Version("2"), reason="NumPy 2 pickled it")
needs_new_keras = pytest.mark.skipif(
    Version(keras.__version__) < Version("3.16"), reason="Keras 3.16 saved it"
)


def assert_tensors(tensors, expected):
    assert tensors.keys() == expected.keys()
    for name, tensor in tensors.items():
        dense = tf.sparse.to_dense(tensor) if isinstance(tensor, tf.SparseTensor) else tensor
        assert_close(dense.numpy(), expected[name])


def assert_split(out, split, expected):
    (batch,) = load_dataset(out, split, batch_size=100)
    features, *rest = batch if isinstance(batch, tuple) else (batch,)
    assert_tensors(features | dict(zip(["label", "weight"], rest, strict=False)), expected)


def assert_predictions(frame, expected):
    pd.testing.assert_frame_equal(frame, pd.DataFrame(expected), check_dtype=False, atol=1e-6)
