import numpy as np

from jcxr.imaging.borders import inside_borders
from jcxr.imaging.preprocessing import Preprocessing, mask_to_film_grid

FILM = np.random.default_rng(0).uniform(0.3, 0.6, (100, 120)).astype(np.float32)


def test_a_white_frame_round_a_black_one_with_a_marker():
    framed = np.pad(np.pad(FILM, [(0, 30), (7, 0)]), 11, constant_values=1)
    framed[120:126, 40:46] = 1
    assert inside_borders(framed) == (slice(11, 111), slice(18, 138))
    preprocessing = Preprocessing(32, 0.5, trim_borders=True)
    images = [preprocessing.image(x, preprocessing.region(x)) for x in (FILM, framed)]
    np.testing.assert_array_equal(*images)
    back = mask_to_film_grid(np.ones((32, 32), np.float32), inside_borders(framed), framed.shape)
    assert back[11:111, 18:138].all()
    assert back.sum() == FILM.size


def test_a_noisy_border_as_a_scanner_leaves():
    framed = np.random.default_rng(1).normal(0.95, 0.01, (140, 160)).astype(np.float32)
    framed[20:120, 20:140] = FILM
    framed[5, ::3] = 0  # A scratch.
    assert inside_borders(framed) == (slice(20, 120), slice(20, 140))


def test_a_film_without_borders_a_blank_and_a_sliver_stay_whole():
    for pixels in (FILM, 0 * FILM, FILM[:1], np.pad(FILM[:3, :3], 20)):
        assert pixels[inside_borders(pixels)].shape == pixels.shape
