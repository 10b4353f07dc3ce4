"""What data looks like: specs, their structures, and what is derived from them."""

from .lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(__name__, {".errors": ["SparsefxError"]})
