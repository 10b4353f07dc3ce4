from .encoded_mean import EncodedMean
from .to_examples import ToExamples
from .vectorize import Vectorize

__all__ = ["EncodedMean", "ToExamples", "Vectorize"]
