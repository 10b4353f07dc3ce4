"""Text, scipy matrices and dense columns to tf.data datasets of sparse and dense tensors."""

__version__ = "0.1.0"
