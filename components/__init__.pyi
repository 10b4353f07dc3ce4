from .datasets.convert import to_scipy, to_sparse_tensor
from .datasets.generator import from_generator
from .datasets.layers import AsVector, SparseDense, SparseDropout, keras_inputs
from .datasets.load import load_dataset, load_episodes
from .datasets.slices import from_tensor_slices
from .datasets.write import write_examples
from .embeddings.load import load_embeddings
from .records.means import load_means
from .records.vocabulary import load_vocabulary
from .text.vectorizer import Vectorizer

__all__ = [
    "AsVector",
    "SparseDense",
    "SparseDropout",
    "Vectorizer",
    "from_generator",
    "from_tensor_slices",
    "keras_inputs",
    "load_dataset",
    "load_embeddings",
    "load_episodes",
    "load_means",
    "load_vocabulary",
    "to_scipy",
    "to_sparse_tensor",
    "write_examples",
]
