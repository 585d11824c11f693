import base64
import io

import numpy as np
import pytest
from PIL import Image, ImageColor

from jcxr.reporting import overlays
from jcxr.reporting.gallery import Extremes
from tests.support import box


def test_hits_misses_and_false_marks_have_their_own_colours():
    uri = overlays.errors(None, predicted=box(0, 16, 8, 24), truth=box(0, 16, 0, 16))
    picture = Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2]))).resize((32, 32))
    places = {4: (overlays.MISS, 0.85), 12: (overlays.HIT, 0.4), 20: (overlays.FALSE_MARK, 0.85)}
    for x, (colour, opacity) in (places | {28: ("black", 1)}).items():
        expected = opacity * np.array(ImageColor.getrgb(colour))
        assert picture.getpixel((x, 8)) == pytest.approx(expected, abs=6)


def test_the_extremes_of_a_stream_are_kept_and_few_are_drawn():
    extremes, drawn = Extremes(), []
    for merit in np.random.default_rng(0).permutation(1000):
        extremes.offer(merit, "id", "", lambda: drawn.append(1))
    assert [picture.merit for picture in extremes.worst] == [0, 1, 2]
    assert [picture.merit for picture in extremes.best] == [999, 998, 997]
    assert len(drawn) < 60
