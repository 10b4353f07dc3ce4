"""From the files of a source to batches of Arrow columns."""
