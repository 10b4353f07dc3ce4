"""The manifest of an output folder: what the folder holds, and the checksum of every file."""

from typing import Any

FORMAT_VERSION = 1

Manifest = dict[str, Any]
