"""Wrappers that apply a preprocessor of rows to episodes, in either layout of the meta specs."""

from typing import Any

from .batch_axes import multi_batch_apply
from .errors import SparsefxTypeError, SparsefxValueError, quote
from .meta import create_maml_feature_spec, create_maml_label_spec, create_meta_spec
from .preprocessor import Preprocessor
from .spec import ExtendedTensorSpec, batch_axis
from .struct import TensorSpecStruct
from .structure import flat_specs


class _Lifted(Preprocessor):
    def __init__(self, base: Preprocessor) -> None:
        if not isinstance(base, Preprocessor):
            raise SparsefxTypeError(f"the base is a {type(base).__name__}.\n  Pass a Preprocessor of rows.")
        super().__init__(self.get_out_feature_specification, self.get_out_label_specification)
        self.base_preprocessor = base

    def _by_base(self, features: Any, labels: Any, mode: str) -> tuple[Any, Any]:
        """Puts one half of an episode, or of a batch of episodes, through the base as one batch of rows."""
        specs = _of_rows(self.base_preprocessor.get_in_feature_specification(mode))
        ranks = (
            (len(features[key].shape), spec.shape.rank) for key, spec in specs.items() if key in features
        )
        axes = next((given - of_row for given, of_row in ranks if of_row is not None), 2)
        return multi_batch_apply(self.base_preprocessor.preprocess, axes, features, labels, mode)


class MetaPreprocessor(_Lifted):
    """Puts each row of an episode's `train` and `val` through a preprocessor of rows.

    Its specs are `create_meta_spec` of the specs of `base`. `val_mode` passes unchanged.

    Args:
        base: The preprocessor of rows.
        num_train_samples_per_task: The number of rows in `train`, or -1 for any number.
        num_val_samples_per_task: The number of rows in `val`, or -1 for any number.

    Examples:
        >>> rows = ImagePreprocessor({"image": ExtendedTensorSpec([8, 8, 3])}, source_resolution=(20, 30))
        >>> episodes = MetaPreprocessor(rows, 4, 1)
        >>> stored = make_random_tensors(episodes.get_in_feature_specification("predict"))
        >>> episodes.preprocess(stored, None, "predict")[0].train.image.shape
        TensorShape([2, 4, 8, 8, 3])
    """

    def __init__(
        self, base: Preprocessor, num_train_samples_per_task: int, num_val_samples_per_task: int
    ) -> None:
        super().__init__(base)
        for samples in (num_train_samples_per_task, num_val_samples_per_task):
            if not batch_axis(samples):
                raise SparsefxValueError(
                    f"a half has {quote(samples)} samples.\n  Give 1 or more, or -1 for any."
                )
        self.num_train_samples_per_task = num_train_samples_per_task
        self.num_val_samples_per_task = num_val_samples_per_task

    def _meta(self, specs: Any, spec_type: str) -> TensorSpecStruct:
        samples = self.num_train_samples_per_task, self.num_val_samples_per_task
        return create_meta_spec(_of_rows(specs), spec_type, *samples)

    def get_in_feature_specification(self, mode: str) -> TensorSpecStruct:
        return self._meta(self.base_preprocessor.get_in_feature_specification(mode), "features")

    def get_in_label_specification(self, mode: str) -> TensorSpecStruct:
        return self._meta(self.base_preprocessor.get_in_label_specification(mode), "labels")

    def get_out_feature_specification(self, mode: str) -> TensorSpecStruct:
        return self._meta(self.base_preprocessor.get_out_feature_specification(mode), "features")

    def get_out_label_specification(self, mode: str) -> TensorSpecStruct:
        return self._meta(self.base_preprocessor.get_out_label_specification(mode), "labels")

    def _preprocess_fn(self, features: TensorSpecStruct, labels: Any, mode: str) -> tuple[Any, Any]:
        for half in ("train", "val"):
            given = labels.get(half) if labels else None
            features[half], new_labels = self._by_base(features[half], given, mode)
            if labels and new_labels is not None:
                labels[half] = new_labels
        return features, labels


class MAMLPreprocessor(_Lifted):
    """Puts each of an episode's `condition` and `inference` rows through a preprocessor of rows.

    Its specs are `create_maml_feature_spec` and `create_maml_label_spec` of the specs of `base`.

    Args:
        base: The preprocessor of rows.

    Examples:
        >>> rows = Preprocessor({"x": ExtendedTensorSpec([3])}, {"y": ExtendedTensorSpec([])})
        >>> episodes = MAMLPreprocessor(rows)
        >>> list(episodes.get_in_feature_specification("train"))
        ['condition/features/x', 'condition/labels/y', 'inference/features/x']
    """

    def get_in_feature_specification(self, mode: str) -> TensorSpecStruct:
        base = self.base_preprocessor
        features, labels = base.get_in_feature_specification(mode), base.get_in_label_specification(mode)
        return create_maml_feature_spec(_of_rows(features), _of_rows(labels))

    def get_in_label_specification(self, mode: str) -> TensorSpecStruct:
        return create_maml_label_spec(_of_rows(self.base_preprocessor.get_in_label_specification(mode)))

    def get_out_feature_specification(self, mode: str) -> TensorSpecStruct:
        base = self.base_preprocessor
        features, labels = base.get_out_feature_specification(mode), base.get_out_label_specification(mode)
        return create_maml_feature_spec(_of_rows(features), _of_rows(labels))

    def get_out_label_specification(self, mode: str) -> TensorSpecStruct:
        return create_maml_label_spec(_of_rows(self.base_preprocessor.get_out_label_specification(mode)))

    def _preprocess_fn(self, features: TensorSpecStruct, labels: Any, mode: str) -> tuple[Any, Any]:
        condition = features["condition"]
        condition["features"], new_labels = self._by_base(
            condition["features"], condition.get("labels"), mode
        )
        if new_labels is not None:
            condition["labels"] = new_labels
        features["inference/features"], labels = self._by_base(features["inference/features"], labels, mode)
        return features, labels


def _of_rows(specs: Any) -> dict[str, ExtendedTensorSpec]:
    """Flat specs in which a sequence's steps are an ordinary axis, so that the samples come before it."""
    return {
        key: ExtendedTensorSpec.from_spec(spec, shape=spec.tensor_shape, is_sequence=False)
        for key, spec in flat_specs(specs).items()
    }
