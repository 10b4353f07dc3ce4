"""Images as a viewer shows them. The oracle is Pillow."""

import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from sparsefx.components.features.image import image_size
from sparsefx.pipeline import run
from sparsefx.schemas.images import decode_images
from sparsefx.schemas.spec import ExtendedTensorSpec
from tests.support import read_all

NOISE = np.random.default_rng(0).integers(0, 256, (3, 4, 4), np.uint8)
PICTURE = Image.fromarray(NOISE).resize((32, 24), Image.Resampling.NEAREST)


def saved(image, kind, orientation=None, endian="<", **options):
    if orientation is not None:
        options["exif"] = exif = Image.Exif()
        exif.endian, exif[271], exif[274] = endian, "camera", orientation
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def shown(data, height, width, channels):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    image = image.convert("RGB" if channels == 3 else "L").resize((width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(image) / 255


TURNED = [
    saved(PICTURE.convert("RGB"), kind, way, endian, subsampling=0)
    for kind, endian in [("JPEG", "<"), ("JPEG", ">"), ("PNG", ">")]
    for way in [None, *range(10)]
]
CLEAR = [
    *(saved(PICTURE.convert(mode), "PNG") for mode in ("RGBA", "LA", "L", "1")),
    *(saved(PICTURE.convert(mode).quantize(n), "PNG") for mode in ("RGBA", "RGB") for n in (4, 256)),
    saved(PICTURE.convert("RGB"), "PNG", transparency=tuple(NOISE[0, 0, :3].tolist())),
    saved(PICTURE.convert("L"), "PNG", transparency=PICTURE.convert("L").getpixel((0, 0))),
]


@pytest.mark.parametrize("shape", [(6, 10, 3), (40, 40, 3)])
def test_every_orientation_and_form_of_transparency(shape):
    found = decode_images(TURNED + CLEAR, ExtendedTensorSpec(shape, "float32"), as_shown=True)
    for number, data in enumerate(TURNED + CLEAR):
        np.testing.assert_allclose(found[number], shown(data, *shape), atol=0.025, err_msg=str(number))


def test_four_channels_keep_the_transparency():
    found = decode_images(CLEAR, ExtendedTensorSpec((24, 32, 4), "float32"), as_shown=True)
    expected = [np.asarray(Image.open(io.BytesIO(data)).convert("RGBA")) / 255 for data in CLEAR]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_size_of_a_photo_is_that_of_the_upright_one():
    assert [image_size(saved(PICTURE.convert("L"), "JPEG", way)) for way in (3, 6)] == [(24, 32), (32, 24)]


def test_stored_and_served_alike_and_an_older_fit_keeps_its_meaning(tmp_path):
    lines, shapes = np.full((512, 512), 255, np.uint8), np.zeros((64, 64, 4), np.uint8)
    lines[1::4], shapes[:16, :, 3] = 0, 255
    images = [saved(Image.fromarray(pixels), "PNG") for pixels in (lines, shapes)]
    images.append(saved(PICTURE.convert("L"), "JPEG", 3))
    config = {"input": {"x": images}, "features": {"x": {"kind": "image", "shape": [64, 64, 1]}}}
    run(config, out := tmp_path / "out")
    stored = read_all(out)["x"]
    np.testing.assert_allclose(stored, [shown(data, 64, 64, 1) for data in images], atol=0.02)
    np.testing.assert_allclose(stored[:2].mean(axis=(1, 2, 3)), 0.75, atol=0.005)
    np.testing.assert_array_equal(tf.saved_model.load(out / "serving").transform({"x": images})["x"], stored)

    manifest = json.loads((out / "manifest.json").read_text())
    del manifest["layouts"]["x"]["as_shown"]
    (out / "manifest.json").write_text(json.dumps(manifest))
    run(config | {"extends": out}, tmp_path / "next")
    assert read_all(tmp_path / "next")["x"][:2].mean(axis=(1, 2, 3)).tolist() == [1, 0]
