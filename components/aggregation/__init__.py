"""Weighted means of dense and sparse tensors, which travel encoded."""

from sparsefx.schemas.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".binding": ["as_gather_encoder"],
        ".encoders": ["Encoder", "identity", "top_k"],
        ".process": [
            "MeasuredProcess",
            "build_encoded_mean_process",
            "build_encoded_mean_process_from_model",
        ],
        ".quantizers": ["hadamard_quantization", "uniform_quantization"],
    },
)
