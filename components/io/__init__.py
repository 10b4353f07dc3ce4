"""Bytes: paths and stores, checksums, unpacking, decoding and TFRecord framing."""
