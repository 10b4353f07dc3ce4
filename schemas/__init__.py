"""What data looks like: specs, their structures, and what is derived from them."""

from .lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".errors": ["SparsefxError", "SparsefxWarning"],
        ".inference": ["infer_specs"],
        ".meta": ["TrainValPair", "create_maml_feature_spec", "create_maml_label_spec", "create_meta_spec"],
        ".parsing": ["parse_examples", "to_feature_spec"],
        ".preprocessor": ["ImagePreprocessor", "Preprocessor"],
        ".random_data": ["make_random_numpy", "make_random_tensors"],
        ".spec": ["ExtendedTensorSpec"],
        ".stored": ["load_specs"],
        ".struct": ["TensorSpecStruct"],
        ".structure": [
            "copy_tensorspec",
            "filter_required_flat_tensor_spec",
            "flatten_spec_structure",
            "pack_flat_sequence_to_spec_structure",
        ],
        ".tfmd": ["from_schema", "to_schema"],
        ".validation": [
            "assert_equal",
            "assert_required",
            "assert_valid_spec_structure",
            "pad_or_clip_tensor_to_spec_shape",
            "validate_and_flatten",
            "validate_and_pack",
        ],
    },
)
