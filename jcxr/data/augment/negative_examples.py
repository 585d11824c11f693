"""Pictures that are made from a frontal film and are none, so that a network learns to refuse them.

Only the heart is labelled, as absent. Its absence is enough to flag a film, and a network that
never learns to withhold lungs still draws them on the hardest true films.
"""

import numpy as np

from jcxr.data.examples import Example
from jcxr.imaging.geometry import resize


def decoy(image: np.ndarray, rng: np.random.Generator) -> Example:
    kind = rng.choice(["lateral", "turned", "negative"], p=[0.55, 0.35, 0.1])
    if kind == "lateral":
        image = _like_a_lateral(image, rng)
    else:
        image = np.rot90(image, rng.choice([1, 2, 2, 3])) if kind == "turned" else 1 - image
    return Example(image, {"heart": np.zeros(image.shape, np.uint8)})


def _like_a_lateral(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The two halves of the chest laid over each other, so that no mediastinum parts the lungs.

    The spine of one half then runs down the back, and the heart of the other lies at the front.
    """
    side = len(image)
    width = round(side * rng.uniform(0.7, 1))
    cuts = np.rint(side * rng.uniform([0, 0.5, 0.35, 0.85], [0.15, 0.65, 0.5, 1])).astype(int)
    halves = [resize(image[:, a:b], (side, width)) for a, b in cuts.reshape(2, 2)]
    share, margin = rng.uniform(0.3, 0.7), int(rng.integers(side - width + 1))
    return np.pad(
        share * halves[0] + (1 - share) * halves[1], [(0, 0), (margin, side - width - margin)]
    )
