"""`init`: from a look at the data to a commented config that runs as it is."""

from .writing import write_starter

__all__ = ["write_starter"]
