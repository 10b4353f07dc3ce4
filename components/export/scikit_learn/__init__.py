"""Fitted scikit-learn pipelines as TensorFlow ops: a file a family, and `converters.py` to list them."""
