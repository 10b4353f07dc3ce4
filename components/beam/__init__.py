"""PTransforms and a CombineFn for users' own Beam pipelines."""

from sparsefx.schemas.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {".vectorize": ["Vectorize"], ".to_examples": ["ToExamples"], ".encoded_mean": ["EncodedMean"]},
)
