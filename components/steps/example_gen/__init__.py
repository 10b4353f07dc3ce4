"""ExampleGen: files to raw tf.Examples."""
