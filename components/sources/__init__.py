"""One file a format, each giving batches of Arrow columns."""
