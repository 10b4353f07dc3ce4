from .errors import SparsefxError, SparsefxWarning
from .inference import infer_specs
from .meta import TrainValPair, create_maml_feature_spec, create_maml_label_spec, create_meta_spec
from .parsing import parse_examples, to_feature_spec
from .preprocessor import ImagePreprocessor, Preprocessor
from .random_data import make_random_numpy, make_random_tensors
from .spec import ExtendedTensorSpec
from .stored import load_specs
from .struct import TensorSpecStruct
from .structure import (
    copy_tensorspec,
    filter_required_flat_tensor_spec,
    flatten_spec_structure,
    pack_flat_sequence_to_spec_structure,
)
from .tfmd import from_schema, to_schema
from .validation import (
    assert_equal,
    assert_required,
    assert_valid_spec_structure,
    pad_or_clip_tensor_to_spec_shape,
    validate_and_flatten,
    validate_and_pack,
)

__all__ = [
    "ExtendedTensorSpec",
    "ImagePreprocessor",
    "Preprocessor",
    "SparsefxError",
    "SparsefxWarning",
    "TensorSpecStruct",
    "TrainValPair",
    "assert_equal",
    "assert_required",
    "assert_valid_spec_structure",
    "copy_tensorspec",
    "create_maml_feature_spec",
    "create_maml_label_spec",
    "create_meta_spec",
    "filter_required_flat_tensor_spec",
    "flatten_spec_structure",
    "from_schema",
    "infer_specs",
    "load_specs",
    "make_random_numpy",
    "make_random_tensors",
    "pack_flat_sequence_to_spec_structure",
    "pad_or_clip_tensor_to_spec_shape",
    "parse_examples",
    "to_feature_spec",
    "to_schema",
    "validate_and_flatten",
    "validate_and_pack",
]
