"""Tests that a mask reads the same however it was saved, and that label maps are refused."""

import matplotlib.image
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from jcxr import InputError
from jcxr.io.masks import read_mask, write_mask
from tests.support import box, make_dataset, save


def palette(indices, *colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette([value for colour in colours for value in colour])
    return image


def channels(*planes):
    return Image.fromarray(np.dstack(np.broadcast_arrays(*planes)).astype(np.uint8))


def grey_edged(m):
    outer_edge = ndimage.binary_dilation(m) & ~m
    inner_edge = m & ~ndimage.binary_erosion(m)
    return Image.fromarray((255 * m + 90 * outer_edge - 80 * inner_edge).astype(np.uint8))


FORMS = {
    "0/1": lambda m: Image.fromarray(m.astype(np.uint8)),
    "0/255": lambda m: Image.fromarray(m * np.uint8(255)),
    "16-bit 0/1": lambda m: Image.fromarray(m.astype(np.uint16)),
    "16-bit": lambda m: Image.fromarray(m * np.uint16(65535)),
    "1-bit": Image.fromarray,
    "grey-edged": grey_edged,
    "grey-edged palette": lambda m: grey_edged(m).quantize(),
    "dark red palette": lambda m: palette(m, (0, 0, 0), (128, 0, 0)),
    "coloured background": lambda m: palette(m, (68, 1, 84), (253, 231, 37)),
    "white background": lambda m: palette(m, (255, 255, 255), (0, 0, 0)),
    "all-black palette": lambda m: palette(m, (0, 0, 0), (0, 0, 0)),
    "white is index 0": lambda m: palette(~m, (255, 255, 255), (0, 0, 0)),
    "blue": lambda m: channels(0, 0, 200 * m),
    "opaque alpha": lambda m: channels(255 * m, 255 * m, 255 * m, 255),
    "grey and alpha": lambda m: channels(255 * m, 255),
    "white, cut by alpha": lambda m: channels(255, 255, 255, 255 * m),
    "black, cut by alpha": lambda m: channels(0, 0, 0, 255 * m),
    "see-through red": lambda m: channels(255 * m, 0, 0, 100 * m),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mask", [box(5, 20, 8, 30), box(0, 0, 0, 0)], ids=["marked", "empty"])
def test_every_form_reads_the_same(form, mask, tmp_path):
    FORMS[form](mask).save(tmp_path / "mask.png")
    np.testing.assert_array_equal(read_mask(str(tmp_path / "mask.png")), mask)


@pytest.mark.parametrize("levels", [(1, 2), (128, 255)])
def test_a_label_map_is_refused(levels, tmp_path):
    labels = levels[0] * box(2, 12, 2, 12) + levels[1] * box(15, 30, 15, 30)
    with pytest.raises(InputError, match="several labels"):
        read_mask(str(save(tmp_path / "mask.png", labels.astype(np.uint8))))


def test_written_as_0_and_255(tmp_path):
    write_mask(tmp_path / "new" / "mask.png", box(1, 3, 1, 3))
    np.testing.assert_array_equal(Image.open(tmp_path / "new" / "mask.png"), 255 * box(1, 3, 1, 3))


FIRST, SECOND = box(2, 20, 2, 20), box(24, 27, 24, 30)


@pytest.mark.parametrize(
    "image",
    [
        palette(FIRST + 2 * SECOND, (0, 0, 0), (255, 0, 0), (0, 255, 0)),
        palette(FIRST + 2 * SECOND, (68, 1, 84), (33, 145, 140), (253, 231, 37)),
        channels(255 * FIRST, 0, 255 * SECOND),
        channels(255 * (FIRST | SECOND), 255 * SECOND, 255 * SECOND),
        channels(255 * FIRST, 255 * box(25, 26, 2, 30), 0),
        channels(255, 255 * SECOND, 0, 128 * (FIRST | SECOND)),
        channels(255 * FIRST + 128 * SECOND, 0, 0),
        Image.fromarray(np.uint8(2 * FIRST + box(25, 26, 2, 30))),
        Image.fromarray(np.uint8(255 * FIRST + 250 * SECOND)),
    ],
)
def test_a_second_colour_or_level_is_refused_however_small(image, tmp_path):
    image.save(tmp_path / "mask.png")
    with pytest.raises(InputError, match="several labels or colours"):
        read_mask(str(tmp_path / "mask.png"))


@pytest.mark.parametrize("mask", [FIRST, FIRST & False], ids=["marked", "empty"])
def test_black_on_white_is_refused(mask, tmp_path):
    matplotlib.image.imsave(tmp_path / "mask.png", mask, cmap="binary")
    with pytest.raises(InputError, match="background that is not black"):
        read_mask(str(tmp_path / "mask.png"))


def test_check_faults_a_mask_that_is_white_all_over(tmp_path, jcxr_cli):
    save(make_dataset(tmp_path) / "masks/nodule/c0.png", np.full((32, 32), 255, np.uint8))
    assert "nodule/c0.png is marked all round" in jcxr_cli("check", tmp_path).err


def test_jpeg_keeps_one_colour_apart_from_two(tmp_path):
    first, second = box(9, 41, 9, 41, (96, 96)), box(60, 81, 51, 90, (96, 96))
    channels(255 * first, 0, 0).save(tmp_path / "one.jpg", quality=90)
    assert (read_mask(str(tmp_path / "one.jpg")) != first).sum() < 0.05 * first.sum()
    channels(255 * first, 255 * second, 0).save(tmp_path / "two.jpg", quality=90)
    with pytest.raises(InputError, match="several labels or colours"):
        read_mask(str(tmp_path / "two.jpg"))


@pytest.mark.parametrize("mode", ["RGBA", "RGB", "L"])
@pytest.mark.parametrize("colours", ["viridis", "jet", "coolwarm"])
@pytest.mark.parametrize("mask", [FIRST, FIRST & False], ids=["marked", "empty"])
def test_a_colour_map_is_refused_for_its_background(mask, colours, mode, tmp_path):
    path = tmp_path / "mask.png"
    matplotlib.image.imsave(path, mask, cmap=colours)
    Image.open(path).convert(mode).save(path)
    with pytest.raises(InputError, match="background that is not black"):
        read_mask(str(path))
