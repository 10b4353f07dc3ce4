"""The two ways to run the steps in order: `direct` and `tfx`."""
