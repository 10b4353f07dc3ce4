"""tf.data from disk and from memory."""
