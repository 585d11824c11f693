"""Makes images that are not frontal films out of ones that are, for a network to reject.

Only the heart is labelled, as absent. Its absence is enough to flag a film, and a network that
never learns to withhold lungs still segments them on the hardest true films.
"""

import numpy as np

from jcxr.data.examples import Example
from jcxr.imaging.geometry import resize


def make_negative_example(image: np.ndarray, rng: np.random.Generator) -> Example:
    """Turns a frontal image (S, S) into a mock lateral, a rotated film or an inverted one."""
    kind = rng.choice(["lateral", "rotated", "inverted"], p=[0.55, 0.35, 0.1])
    if kind == "lateral":
        image = _mock_lateral(image, rng)
    elif kind == "rotated":
        image = np.rot90(image, rng.choice([1, 2, 2, 3]))
    else:
        image = 1 - image
    return Example(image, {"heart": np.zeros(image.shape, np.uint8)})


def _mock_lateral(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Blends the two halves of the chest, so that no mediastinum separates the lungs.

    The spine of one half then runs down the back, and the heart of the other lies at the front.
    """
    side = len(image)
    width = round(side * rng.uniform(0.7, 1))
    fractions = rng.uniform([0, 0.5, 0.35, 0.85], [0.15, 0.65, 0.5, 1])
    column_ranges = np.rint(side * fractions).astype(int).reshape(2, 2)
    first, second = (resize(image[:, start:stop], (side, width)) for start, stop in column_ranges)
    weight = rng.uniform(0.3, 0.7)
    blend = weight * first + (1 - weight) * second
    left_padding = int(rng.integers(side - width + 1))
    return np.pad(blend, [(0, 0), (left_padding, side - width - left_padding)])
