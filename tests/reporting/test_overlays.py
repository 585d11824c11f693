import base64
import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageColor

from jcxr import InputError
from jcxr.evaluation.ctr import measure
from jcxr.imaging.structures import with_unions
from jcxr.io.film import Film
from jcxr.reporting import overlays
from jcxr.reporting.gallery import Extremes
from tests.support import box, chest


def decode(uri):
    return Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))


def draw_chest(zoom, **options):
    """Draws `chest()`, enlarged `zoom` times, on a black film."""
    block = np.ones((zoom, zoom), bool)
    masks = with_unions({name: np.kron(mask, block) for name, mask in chest().items()})
    film = Film(np.zeros(masks["heart"].shape, np.float32))
    return overlays.draw_prediction(film, masks, measure(masks), {}, **options)


def test_tp_fn_and_fp_have_their_own_colours():
    uri = overlays.errors_uri(None, predicted=box(0, 16, 8, 24), truth=box(0, 16, 0, 16))
    image = decode(uri).resize((32, 32))
    by_column = {
        4: (overlays.FALSE_NEGATIVE, 0.85),
        12: (overlays.TRUE_POSITIVE, 0.4),
        20: (overlays.FALSE_POSITIVE, 0.85),
        28: ("black", 1),
    }
    for x, (colour, opacity) in by_column.items():
        expected = opacity * np.array(ImageColor.getrgb(colour))
        assert image.getpixel((x, 8)) == pytest.approx(expected, abs=6)


@pytest.mark.parametrize(("zoom", "line_width"), [(2, 1), (14, 2), (42, 6)])
def test_a_prediction_has_the_films_size_and_lines_that_grow_with_it(zoom, line_width):
    image = draw_chest(zoom)
    assert (image.mode, image.size) == ("RGB", (32 * zoom, 32 * zoom))
    pixels = np.asarray(image)
    across_one_lung = pixels[8 * zoom, : 16 * zoom]
    assert (across_one_lung.max(-1) > 100).sum() == 2 * line_width
    down_the_middle = pixels[:, 16 * zoom]
    is_width_line = (down_the_middle == ImageColor.getrgb(overlays.PREDICTED)).all(-1)
    assert is_width_line.sum() == 2 * line_width


def test_heat_shows_where_the_mask_is_empty():
    heat = {"lesion": np.float32(box(0, 8, 0, 8))}
    image = overlays.draw_prediction(None, {"lesion": box(0, 0, 0, 0)}, None, heat)
    assert image.getpixel((4, 4))[0] == 130
    assert image.getpixel((20, 20)) == (0, 0, 0)


def test_the_longest_side_keeps_the_aspect_ratio():
    pixels = np.linspace(0, 1, 600, dtype=np.float32).reshape(30, 20)
    assert overlays.draw_prediction(Film(pixels), {}, None, {}, longest_side=60).size == (40, 60)
    assert overlays.draw_side_by_side([pixels, pixels]).size == (40, 30)
    assert overlays.draw_side_by_side([pixels, pixels], longest_side=15).size == (20, 15)
    assert decode(overlays.side_by_side_uri([pixels, pixels])).height == 448


@pytest.mark.parametrize("longest_side", [0, -5, 2.5, "512"])
def test_a_wrong_longest_side_is_refused(longest_side):
    with pytest.raises(InputError, match="whole number of pixels"):
        draw_chest(1, longest_side=longest_side)


def test_importing_overlays_loads_nothing_heavy():
    script = "import sys, jcxr.reporting.overlays; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "jinja2", "jax"} & set(modules)


def test_the_extremes_of_a_stream_are_kept_and_few_are_drawn():
    extremes, drawn = Extremes(), []
    for score in np.random.default_rng(0).permutation(1000):
        extremes.offer(score, "id", "", lambda: drawn.append(1))
    assert [thumbnail.score for thumbnail in extremes.worst] == [0, 1, 2]
    assert [thumbnail.score for thumbnail in extremes.best] == [999, 998, 997]
    assert len(drawn) < 60
