"""The `sparsefx` command."""

from .commands import cli, main

__all__ = ["cli", "main"]
