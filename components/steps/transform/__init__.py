"""Transform: raw tf.Examples to final ones, with the graph and serving/."""
