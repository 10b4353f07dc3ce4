from .components import EpisodeGen, MeanGen, SparseExampleGen, SparseTransform, SpecGen

__all__ = ["EpisodeGen", "MeanGen", "SparseExampleGen", "SparseTransform", "SpecGen"]
