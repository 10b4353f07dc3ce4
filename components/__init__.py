"""What is done to data: reading, vectorizing, storing, and loading it as tf.data."""

from sparsefx.schemas.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".datasets.load": ["load_dataset", "load_episodes"],
        ".datasets.slices": ["from_tensor_slices"],
        ".datasets.generator": ["from_generator"],
        ".datasets.convert": ["to_sparse_tensor", "to_scipy"],
        ".datasets.write": ["write_examples"],
        ".datasets.layers": ["keras_inputs", "AsVector", "SparseDense", "SparseDropout"],
        ".embeddings.load": ["load_embeddings"],
        ".records.means": ["load_means"],
        ".records.vocabulary": ["load_vocabulary"],
        ".text.vectorizer": ["Vectorizer"],
    },
)
