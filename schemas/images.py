"""Encoded images to pixels, inside a TensorFlow graph."""

import tensorflow as tf

from .errors import SparsefxValueError
from .spec import ExtendedTensorSpec


@tf.autograph.experimental.do_not_convert
def decode_images(encoded: tf.Tensor, spec: ExtendedTensorSpec, as_shown: bool = False) -> tf.Tensor:
    """Decodes a tensor of JPEG or PNG strings. The result has three more axes: height, width and channels.

    For a float spec the pixels are resized to its shape and scaled to 0..1. For uint8 they are only
    decoded, so another size is an error. An empty string, which stands for no image, gives zeros.
    `as_shown`, for a float32 spec of a fixed size, gives the pixels that a viewer shows on white.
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
        if as_shown:
            return tf.ensure_shape(_as_shown(data, *pixels), pixels)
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


def _as_shown(data: tf.Tensor, height: int, width: int, channels: int) -> tf.Tensor:
    """Decodes an image upright, on white unless there are 4 channels, and resized with antialiasing."""

    def decoded(count: int) -> tf.Tensor:
        return tf.cast(tf.io.decode_image(data, channels=count, expand_animations=False), tf.float32)

    def with_alpha() -> tf.Tensor:
        rgba = decoded(4)
        if channels == 4:
            return rgba
        return 255 - (255 - (rgba[..., :3] if channels == 3 else decoded(1))) * (rgba[..., 3:] / 255)

    def opaque() -> tf.Tensor:
        # Asked for 4 channels, TensorFlow makes an opaque PNG of few colours all but transparent.
        return tf.pad(decoded(min(channels, 3)), [[0, 0], [0, 0], [0, channels // 4]], constant_values=255)

    # A PNG has transparency by its colour type, or by a chunk before its pixels.
    is_png = tf.strings.substr(data, 0, 4) == b"\x89PNG"
    has_channel = tf.reduce_any(tf.io.decode_raw(data, tf.uint8, fixed_length=26)[25] == [4, 6])
    has_chunk = tf.size(_around(_around(data, b"IDAT")[0], b"tRNS")) > 1
    image = tf.cond(is_png & (has_channel | has_chunk), with_alpha, opaque)
    # From 5 on, EXIF's orientations swap rows and columns. Each four then mirror no axis, x, both, and y.
    turn = _orientation(data, tf.where(is_png, b"eXIf", b"Exif\0\0")) - 1
    image = tf.image.resize(image, tf.where(turn < 4, [height, width], [width, height]), antialias=True)
    image = tf.transpose(image, tf.where(turn < 4, [0, 1, 2], [1, 0, 2]))
    mirrored = tf.where(tf.gather([[False, False], [False, True], [True, True], [True, False]], turn % 4))
    return tf.clip_by_value(tf.reverse(image, mirrored[:, 0]) / 255, 0, 1)


def _around(data: tf.Tensor, mark: tf.Tensor | bytes) -> tf.Tensor:
    """The bytes before and after the first `mark`. Without a `mark`, all the bytes are one part."""
    return tf.raw_ops.StringSplitV2(input=data[None], sep=mark, maxsplit=1).values


def _orientation(data: tf.Tensor, mark: tf.Tensor) -> tf.Tensor:
    """The EXIF orientation, 1 to 8, which no op reads: tag 274 in the TIFF block that follows `mark`."""
    block = _around(data, mark)[-1]
    head = tf.strings.substr(block, 0, 4)
    codes = tf.io.decode_raw(block, tf.uint8, fixed_length=1 << 16)
    is_big_endian = head == b"MM\0*"

    def short_at(places: tf.Tensor) -> tf.Tensor:
        first, second = (tf.cast(tf.gather(codes, (places + n) % (1 << 16)), tf.int32) for n in (0, 1))
        return tf.where(is_big_endian, 256 * first + second, first + 256 * second)

    start = short_at(tf.where(is_big_endian, 6, 4))
    entries = start + 2 + 12 * tf.range(tf.where(is_big_endian | (head == b"II*\0"), short_at(start), 0))
    values = short_at(entries + 8)
    return tf.maximum(tf.reduce_max(tf.where((short_at(entries) == 274) & (values <= 8), values, 1)), 1)


@tf.autograph.experimental.do_not_convert
def fit_images(images: tf.Tensor, spec: ExtendedTensorSpec) -> tf.Tensor:
    """Resizes uint8 images (bilinear) to the spec's size and casts them to its dtype. Leading axes stay."""
    size = spec.shape[-3:-1]
    if size.is_fully_defined() and images.shape[-3:-1] != size:
        shape, static = tf.shape(images), images.shape
        resized = tf.image.resize(tf.reshape(images, tf.concat([[-1], shape[-3:]], 0)), size.as_list())
        images = tf.reshape(resized, tf.concat([shape[:-3], size.as_list(), shape[-1:]], 0))
        images.set_shape(static[:-3].concatenate(size).concatenate(static[-1:]))
    values = tf.cast(images, tf.float32)
    return tf.cast(values / 255 if spec.dtype.is_floating else tf.round(values), spec.dtype)
