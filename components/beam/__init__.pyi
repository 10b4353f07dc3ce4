from .encoded_mean import EncodedMean as EncodedMean
from .to_examples import ToExamples as ToExamples
from .vectorize import Vectorize as Vectorize
