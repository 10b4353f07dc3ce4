"""Tokenizing, counting and weighting as scikit-learn does, on batches and in a graph."""
