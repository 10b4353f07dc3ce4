from .binding import as_gather_encoder
from .encoders import Encoder, identity, top_k
from .process import MeasuredProcess, build_encoded_mean_process, build_encoded_mean_process_from_model
from .quantizers import hadamard_quantization, uniform_quantization

__all__ = [
    "Encoder",
    "MeasuredProcess",
    "as_gather_encoder",
    "build_encoded_mean_process",
    "build_encoded_mean_process_from_model",
    "hadamard_quantization",
    "identity",
    "top_k",
    "uniform_quantization",
]
