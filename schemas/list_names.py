"""The names that tf.Transform gives a sparse feature's lists in a tf.Example, without TensorFlow."""


def sparse_list_names(name: str, rank: int = 1) -> list[str]:
    """The names of the lists of indices, one for each axis of a row, and then of the list of values."""
    return [*(f"{name}$sparse_indices_{axis}" for axis in range(rank)), f"{name}$sparse_values"]


def feature_of_values(list_name: str) -> str:
    """The sparse feature whose values a list holds. Any other list is a feature by itself."""
    return list_name.removesuffix(sparse_list_names("")[-1])
