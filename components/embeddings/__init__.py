"""Pretrained word vectors: their files, their table and its Keras layer."""
