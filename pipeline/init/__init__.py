"""`init`: from a look at the data to a commented config that runs as it is."""

from .writing import write_config

__all__ = ["write_config"]
