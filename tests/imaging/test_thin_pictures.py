"""A long thin picture takes no more memory than its pixels call for."""

import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import jcxr
from jcxr.imaging import geometry
from jcxr.imaging.borders import inside_borders
from tests.support import picture, save

# Pillow's memory is hidden from tracemalloc, and `ru_maxrss` would start from this process's.
THERE_AND_BACK = """
import re
from pathlib import Path

import numpy as np

from jcxr.imaging import geometry, preprocessing

def peak_megabytes():
    return int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) // 1024

before = peak_megabytes()
for shape in (1, 500_000), (500_000, 1), (16, 200_000), (200_000, 16):
    pixels = np.random.default_rng(0).random(shape, np.float32)
    steps = preprocessing.Preprocessing(512, trim_borders=True)
    region = steps.region(pixels)
    image = steps.image(pixels, region)
    preprocessing.to_film_grid(image, region, shape)
    geometry.coverage(preprocessing.mask_to_film_grid(image - 0.5, region, shape), (512, 512))
print(peak_megabytes() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads its peak memory in /proc")
def test_the_way_to_a_networks_grid_and_back_takes_little_memory():
    megabytes = subprocess.check_output([sys.executable, "-c", THERE_AND_BACK], text=True)
    assert int(megabytes) < 150


def test_resizing_the_height_first_gives_the_same_picture():
    plane = picture(0, (64, 64)) / np.float32(255) - np.float32(0.7)
    expected = np.asarray(Image.fromarray(plane).resize((3000, 12), Image.Resampling.BILINEAR))
    np.testing.assert_allclose(geometry.resize(plane, (12, 3000)), expected, atol=0.01)
    mask = geometry.positive_runs(plane, (12, 3000)).draw((12, 3000))
    clear = np.abs(expected) > 1e-5
    assert mask.any()
    np.testing.assert_array_equal(mask[clear], expected[clear] > 0)


def test_borders_are_found_along_a_long_picture():
    strip = np.random.default_rng(0).uniform(0.3, 0.6, (9000, 100)).astype(np.float32)
    framed = np.pad(strip, [(4095, 70), (0, 0)])
    assert inside_borders(framed) == (slice(4095, 13095), slice(0, 100))


def test_a_side_past_the_limit_is_refused(tmp_path):
    path = save(tmp_path / "line.png", np.arange(65_536).astype(np.uint8)[None])
    with pytest.raises(jcxr.InputError, match="65,535 on a side"):
        jcxr.read(path)
