"""Encoded images to pixels, inside a TensorFlow graph."""

import tensorflow as tf

from .errors import SparsefxValueError
from .spec import ExtendedTensorSpec


@tf.autograph.experimental.do_not_convert
def decode_images(encoded: tf.Tensor, spec: ExtendedTensorSpec) -> tf.Tensor:
    """JPEG or PNG strings of any shape, as that shape followed by the spec's height, width and channels.

    For a float spec the pixels are resized to its shape and scaled to 0..1. For uint8 they are only
    decoded, so another size is an error. An empty string, which stands for no image, gives zeros.
    """
    pixels = spec.shape[-3:]
    if (
        pixels.rank != 3
        or pixels[2] not in (1, 3, 4)
        or not (spec.dtype.is_floating or spec.dtype == tf.uint8)
    ):
        raise SparsefxValueError(
            f"{spec!r} cannot hold an image.\n"
            "  Use uint8 or float32, and end the shape with height, width and 1, 3 or 4 channels."
        )

    def decode(data: tf.Tensor) -> tf.Tensor:
        image = tf.io.decode_image(data, channels=pixels[2], expand_animations=False)
        return tf.ensure_shape(image if spec.dtype == tf.uint8 else fit_images(image, spec), pixels)

    def decode_or_blank(data: tf.Tensor) -> tf.Tensor:
        blank = [size or 0 for size in pixels]
        return tf.cond(tf.strings.length(data) > 0, lambda: decode(data), lambda: tf.zeros(blank, spec.dtype))

    encoded = tf.convert_to_tensor(encoded, tf.string)
    images = tf.map_fn(
        decode_or_blank, tf.reshape(encoded, [-1]), fn_output_signature=tf.TensorSpec(pixels, spec.dtype)
    )
    sizes = pixels.as_list() if pixels.is_fully_defined() else tf.shape(images)[1:]
    images = tf.reshape(images, tf.concat([tf.shape(encoded), sizes], axis=0))
    return tf.ensure_shape(images, encoded.shape.concatenate(pixels))


@tf.autograph.experimental.do_not_convert
def fit_images(images: tf.Tensor, spec: ExtendedTensorSpec) -> tf.Tensor:
    """uint8 images, under any leading axes, at the spec's size (bilinear) and in its dtype."""
    size = spec.shape[-3:-1]
    if size.is_fully_defined() and images.shape[-3:-1] != size:
        shape, static = tf.shape(images), images.shape
        resized = tf.image.resize(tf.reshape(images, tf.concat([[-1], shape[-3:]], 0)), size.as_list())
        images = tf.reshape(resized, tf.concat([shape[:-3], size.as_list(), shape[-1:]], 0))
        images.set_shape(static[:-3].concatenate(size).concatenate(static[-1:]))
    values = tf.cast(images, tf.float32)
    return tf.cast(values / 255 if spec.dtype.is_floating else tf.round(values), spec.dtype)
