"""The step between parsed records and a model, with specs checked on both of its sides."""

from typing import Any

import tensorflow as tf

from .errors import SparsefxValueError, quote, suggest
from .images import fit_images
from .spec import ExtendedTensorSpec
from .struct import TensorSpecStruct
from .structure import flat_specs
from .validation import validate_and_flatten

_PREDICTING = ("predict", "infer")
MODES = ("train", "eval", *_PREDICTING)


def _specs_by_mode(name: str) -> Any:
    """A property that gives the attribute `name` as a function of the mode, even if it holds plain specs."""

    def function(self: Any) -> Any:
        specs = getattr(self, name)
        return specs if callable(specs) else lambda mode: TensorSpecStruct(flat_specs(specs))

    return property(function, lambda self, specs: setattr(self, name, specs))


class Preprocessor:
    """The step between parsed records and a model, which checks its input and output against specs.

    By itself it passes features and labels through unchanged. A subclass overrides `_preprocess_fn`, and
    also the `get_in_…` methods if what it takes differs from what the model takes.

    Args:
        feature_spec: The model's features: a structure of specs, or a function from a mode to one.
        label_spec: The model's labels, if it has any, in either of those forms.
        model_feature_specification_fn: tensor2robot's name for `feature_spec`.
        model_label_specification_fn: tensor2robot's name for `label_spec`.

    Examples:
        >>> import tensorflow as tf
        >>> class Doubling(Preprocessor):
        ...     def _preprocess_fn(self, features, labels, mode):
        ...         return {"x": 2 * features.x}, labels
        >>> doubling = Doubling({"x": ExtendedTensorSpec([])})
        >>> features, _ = doubling.preprocess({"x": tf.ones([2])}, None, "train")
        >>> features.x.numpy().tolist()
        [2.0, 2.0]
    """

    def __init__(
        self,
        feature_spec: Any = None,
        label_spec: Any = None,
        *,
        model_feature_specification_fn: Any = None,
        model_label_specification_fn: Any = None,
    ) -> None:
        self._feature_spec = model_feature_specification_fn if feature_spec is None else feature_spec
        self._label_spec = model_label_specification_fn if label_spec is None else label_spec

    # A subclass may read or set any of these, as in tensor2robot.
    _model_feature_specification_fn = model_feature_specification_fn = _specs_by_mode("_feature_spec")
    _model_label_specification_fn = model_label_specification_fn = _specs_by_mode("_label_spec")

    def get_in_feature_specification(self, mode: str) -> TensorSpecStruct:
        """The specs of the features that `preprocess` takes.

        Args:
            mode: "train", "eval", or "predict" or its other name "infer".
        """
        return _for_mode(self._model_feature_specification_fn, mode)

    def get_in_label_specification(self, mode: str) -> TensorSpecStruct:
        """The specs of the labels that `preprocess` takes.

        Args:
            mode: "train", "eval", or "predict" or its other name "infer".
        """
        return _for_mode(self._model_label_specification_fn, mode)

    def get_out_feature_specification(self, mode: str) -> TensorSpecStruct:
        """The specs of the features that `preprocess` gives.

        Args:
            mode: "train", "eval", or "predict" or its other name "infer".
        """
        return _for_mode(self._model_feature_specification_fn, mode)

    def get_out_label_specification(self, mode: str) -> TensorSpecStruct:
        """The specs of the labels that `preprocess` gives.

        Args:
            mode: "train", "eval", or "predict" or its other name "infer".
        """
        return _for_mode(self._model_label_specification_fn, mode)

    def _preprocess_fn(self, features: TensorSpecStruct, labels: Any, mode: str) -> tuple[Any, Any]:
        return features, labels

    def preprocess(
        self, features: Any, labels: Any, mode: str, *, ignore_batch: bool = True
    ) -> tuple[TensorSpecStruct, TensorSpecStruct | None]:
        """Checks a batch, puts it through `_preprocess_fn`, and checks the result.

        Args:
            features: Tensors that meet `get_in_feature_specification(mode)`.
            labels: Tensors that meet `get_in_label_specification(mode)`. They may be None in predict mode,
                or if no label is required.
            mode: "train", "eval", or "predict" or its other name "infer".
            ignore_batch: Whether the tensors have a batch axis before those of their specs. Pass False
                for one row.

        Returns:
            The features and the labels as the model takes them, under flat keys.
        """
        _check_mode(mode)

        def checked(side: str, specs: Any, tensors: Any) -> Any:
            try:
                flat = validate_and_flatten(specs, tensors, ignore_batch)
            except SparsefxValueError as error:
                raise SparsefxValueError(f"{type(self).__name__}, {side}: {error}") from None
            return None if tensors is None else flat

        labelled = labels is not None or mode not in _PREDICTING
        features = checked("input features", self.get_in_feature_specification(mode), features)
        if labelled:
            labels = checked("input labels", self.get_in_label_specification(mode), labels)
        features, labels = self._preprocess_fn(features, labels, mode)
        features = checked("output features", self.get_out_feature_specification(mode), features)
        if labelled or labels is not None:
            labels = checked("output labels", self.get_out_label_specification(mode), labels)
        return features, labels


class ImagePreprocessor(Preprocessor):
    """Takes images as uint8 at the source's resolution, and gives them as the model's specs have them.

    An image is a feature whose key is `image`, or that has a JPEG or PNG `data_format`. The
    source's pixels of `image` are passed on as `original_image`, which is therefore not parsed.

    Args:
        feature_spec: The model's features: a structure of specs, or a function from a mode to one.
        label_spec: The model's labels, if it has any, in either of those forms.
        source_resolution: The height and width of the stored images.

    Examples:
        >>> specs = {"image": ExtendedTensorSpec([8, 8, 3])}
        >>> preprocessor = ImagePreprocessor(specs, source_resolution=(20, 30))
        >>> stored = make_random_tensors(preprocessor.get_in_feature_specification("train"))
        >>> features, _ = preprocessor.preprocess(stored, None, "train")
        >>> features.image.shape, features.original_image.shape
        (TensorShape([2, 8, 8, 3]), TensorShape([2, 20, 30, 3]))
    """

    def __init__(
        self, feature_spec: Any, label_spec: Any = None, source_resolution: tuple[int, int] = (220, 300)
    ) -> None:
        super().__init__(feature_spec, label_spec)
        if tf.TensorShape(source_resolution).rank != 2:
            raise SparsefxValueError(
                f"source_resolution is {quote(source_resolution)}.\n  Pass (height, width)."
            )
        self._source_resolution = tuple(source_resolution)

    def _images(self, mode: str) -> dict[str, ExtendedTensorSpec]:
        return {
            key: spec
            for key, spec in _for_mode(self._model_feature_specification_fn, mode).items()
            if _last(key) != "original_image"
            and (spec.is_image or _last(key) == "image")
            and (spec.shape.rank or 0) >= 3
        }

    def _at_source(self, spec: ExtendedTensorSpec) -> ExtendedTensorSpec:
        shape = [*spec.shape[:-3], *self._source_resolution, spec.shape[-1]]
        return ExtendedTensorSpec.from_spec(spec, shape=shape, dtype=tf.uint8)

    def get_in_feature_specification(self, mode: str) -> TensorSpecStruct:
        specs = _for_mode(self._model_feature_specification_fn, mode)
        for key, spec in self._images(mode).items():
            specs[key] = self._at_source(spec)
            if (original := _original(key)) and original in specs:
                specs[original] = ExtendedTensorSpec.from_spec(specs[original], is_optional=True)
                if mode not in _PREDICTING:
                    del specs[original]
        return specs

    def get_out_feature_specification(self, mode: str) -> TensorSpecStruct:
        specs = _for_mode(self._model_feature_specification_fn, mode)
        for key, spec in self._images(mode).items():
            if (original := _original(key)) and original not in specs:
                specs[original] = ExtendedTensorSpec.from_spec(self._at_source(spec), name=original)
        return specs

    def _preprocess_fn(self, features: TensorSpecStruct, labels: Any, mode: str) -> tuple[Any, Any]:
        wanted = self.get_out_feature_specification(mode)
        for key, spec in self._images(mode).items():
            if key in features:
                source = tf.convert_to_tensor(features[key])
                features[key] = fit_images(source, spec)
                if original := _original(key):
                    features[original] = fit_images(source, wanted[original])
        return features, labels


def _last(key: str) -> str:
    return key.rpartition("/")[2]


def _original(key: str) -> str | None:
    return key.removesuffix("image") + "original_image" if _last(key) == "image" else None


def _check_mode(mode: str) -> None:
    if mode not in MODES:
        raise SparsefxValueError(f"unknown mode {quote(mode)}. {suggest(mode, MODES)}")


def _for_mode(specs: Any, mode: str) -> TensorSpecStruct:
    _check_mode(mode)
    return TensorSpecStruct(flat_specs(specs(mode)))
