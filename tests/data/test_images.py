"""Images keep their content, whatever their depth, transparency and orientation."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, features
from support import cli, make_config, predict, summary, train

from mlpcls.config.schema import ReadOptions
from mlpcls.data.load import load_file
from mlpcls.data.open_tables import open_new_table
from mlpcls.data.reading import images
from mlpcls.data.reading.columns import ImageFormat
from mlpcls.errors import InputError

PIXELS = np.random.default_rng(0).integers(200, size=(20, 6, 4), dtype=np.uint8)
EXIF_ORIENTATION = 0x0112


def write(arrays, suffix="png", **options):
    """Write the arrays in the order in which they are read: half in each of two classes."""
    for i, array in enumerate(arrays):
        folder = Path("d", "ab"[2 * i // len(arrays)])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(folder / f"{i:02}.{suffix}", **options)


def load(**options):
    return load_file(make_config("d").dataset, **options)


def pixels(**options):
    data = load(**options)
    return data.columns["image"].reshape(-1, *data.formats["image"].shape)


@pytest.mark.parametrize(
    ("arrays", "suffix"),
    [
        (PIXELS.astype(np.float32) / 400, "tif"),
        (PIXELS.astype(np.float32) * 1e4 - 5e5, "tif"),
        (PIXELS.astype(np.uint16), "png"),
        (PIXELS.astype(np.uint16) * 20, "tif"),
        (PIXELS.astype(np.int32) * 1000 - 999, "tif"),
    ],
)
def test_deep_images_keep_their_values(arrays, suffix):
    write(arrays, suffix)
    np.testing.assert_array_equal(pixels(), arrays)


def test_a_model_of_16_bit_images_scales_them_and_converts_other_depths():
    arrays = PIXELS.astype(np.uint16)
    arrays[10:] += 257
    write(arrays)
    run = train("d", "recipes=1", "folds=2", "epochs=20")
    assert summary(run)["test"]["accuracy"] == 1
    cli("evaluate", run)

    Path("new").mkdir()
    Image.new("L", (4, 6), 1).save("new/8.png")
    Image.fromarray(np.full((6, 4), 257, np.uint16)).save("new/16.png")
    of_16_bits, of_8_bits = predict(run, "new")
    assert of_16_bits["p_b"] == of_8_bits["p_b"]


@pytest.mark.parametrize(
    ("inks", "background"), [([0], 255), ([255], 0), ([230, 250], 0), ([0, 255], 128)]
)
def test_strokes_on_a_transparent_background_stay_visible(inks, background):
    is_stroke = PIXELS > 100
    ink = np.resize(inks, (len(PIXELS), 1, 1))
    grey_and_opacity = [np.broadcast_to(ink, PIXELS.shape), 255 * is_stroke]
    write(np.stack(grey_and_opacity, axis=-1).astype(np.uint8))
    np.testing.assert_array_equal(pixels(), np.where(is_stroke, ink, background))
    assert load().formats["image"].image.background == background


def test_a_model_of_opaque_images_chooses_a_background_for_each_new_one():
    fmt = ImageFormat("file", 2, 1, is_colour=False, white=255)
    for ink in (0, 255):
        Image.fromarray(np.array([[[ink, 255], [ink, 0]]], np.uint8)).save("new.png")
        assert images.read_image(Path("new.png"), fmt).tolist() == [[ink, 255 - ink]]


def test_small_images_are_turned_upright():
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6  # to be turned clockwise
    write(PIXELS, exif=exif)
    np.testing.assert_array_equal(pixels(), np.rot90(PIXELS, -1, axes=(1, 2)))
    Image.fromarray(PIXELS[0]).save("d/a/upright.jpg")
    assert pixels().shape == (21, 32, 32)


@pytest.mark.skipif("avif" not in features.get_supported(), reason="needs a Pillow with AVIF")
def test_avif_files_are_read():
    write(PIXELS, "avif", quality=100)
    np.testing.assert_allclose(pixels().reshape(20, 6, 4, -1)[..., 0], PIXELS, atol=3)


def test_inputs_that_are_all_the_same_are_an_error():
    write(np.broadcast_to(PIXELS[0], PIXELS.shape))
    np.savez("a.npz", X=np.zeros((20, 3, 3)), y=np.arange(20) % 2)
    for source in ("d", "a.npz"):
        with pytest.raises(InputError, match="all 20 rows have the same"):
            load_file(make_config(source).dataset)


def test_mostly_unreadable_files_are_an_error():
    write(PIXELS)
    for file in sorted(Path("d").rglob("*.png"))[1:]:
        file.write_text("<html>Not found</html>")
    with pytest.raises(InputError, match=r"19 files that can't be .* a/01\.png"):
        load()


def test_a_model_of_an_earlier_reader_gets_8_bits():
    write(PIXELS.astype(np.uint16) * 256)
    data = load()
    fmt = dataclasses.replace(data.formats["image"], version=3, image=None)
    table = open_new_table(Path("d"), ReadOptions(), data.layout, "label", {"image": fmt}, {})
    np.testing.assert_array_equal(next(table.chunks)["image"].to_numpy(), PIXELS)
