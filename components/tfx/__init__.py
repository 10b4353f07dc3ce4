"""The steps as TFX components."""

from sparsefx.schemas.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__, {".components": ["SparseExampleGen", "SpecGen", "SparseTransform", "EpisodeGen", "MeanGen"]}
)
