"""The stored forms: tf.Example shards, vocabularies and the output folder."""
