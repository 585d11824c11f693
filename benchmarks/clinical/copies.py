"""Spoils a film as archives do. None of this shares code with the faults that training simulates.

Each function takes pixels (H, W) from 0 to 1, the true masks and a generator, and returns pixels.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from jcxr.imaging.geometry import resize
from jcxr.imaging.morphology import bounding_box
from jcxr.imaging.structures import Masks

Spoil = Callable[[np.ndarray, Masks, np.random.Generator], np.ndarray]


def cut(pixels: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Crops away from 5% to 35% of the chest, at one side or at its base."""
    rows, columns = bounding_box(masks["lungs"])
    share, edge = rng.uniform(0.05, 0.35), rng.integers(3)
    if edge == 0:
        return pixels[: rows.stop - round(share * (rows.stop - rows.start))]
    lost = round(share * (columns.stop - columns.start))
    return pixels[:, columns.start + lost :] if edge == 1 else pixels[:, : columns.stop - lost]


def cut_and_padded(pixels: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Crops as `cut` does, and adds a black, white or grainy border."""
    inner = cut(pixels, masks, rng)
    border = len(pixels) // 6
    padded = np.pad(inner, border, constant_values=rng.integers(2))
    padded += rng.choice([0, 0.03]) * rng.standard_normal(padded.shape)
    padded[border:-border, border:-border] = inner
    return padded


def tilted(pixels: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Rotates by 10 to 40 degrees either way, on a canvas of the same size or a larger one."""
    degrees = rng.choice([-1, 1]) * rng.uniform(10, 40)
    return ndimage.rotate(pixels, degrees, reshape=bool(rng.integers(2)), order=1)


def covered(pixels: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Lays a plain box, of 20% to 50% of the chest's width and height, on some point of it."""
    centres = np.argwhere(masks["lungs"] | masks["heart"])
    centre = centres[rng.integers(len(centres))]
    radii = rng.uniform(0.1, 0.25, 2) * masks["lungs"][bounding_box(masks["lungs"])].shape
    (top, left), (bottom, right) = np.maximum([centre - radii, centre + radii], 0).astype(int)
    copy = pixels.copy()
    copy[top:bottom, left:right] = rng.choice([0, np.median(pixels), pixels.max()])
    return copy


def with_effusion(pixels: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Fills the lowest 25% to 60% of one lung or both with the heart's grey level."""
    lungs = masks[rng.choice(["left_lung", "right_lung", "lungs"])]
    rows, _ = bounding_box(lungs)
    level = rows.stop - rng.uniform(0.25, 0.6) * (rows.stop - rows.start)
    fluid = lungs & (np.arange(len(pixels))[:, None] > level)
    reach = len(pixels) // 50
    opacity = ndimage.gaussian_filter(1.0 * ndimage.binary_dilation(fluid, iterations=reach), reach)
    return pixels + opacity * (np.median(pixels[masks["heart"]]) - pixels)


def dim_and_labelled(pixels: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Dims the film to between 10% and 60%, and puts a white label of 1% to 3% in a corner."""
    dim = np.rint(255 * rng.uniform(0.1, 0.6) * pixels) / 255
    height, width = (len(pixels) * rng.uniform([0.07, 0.15], [0.1, 0.3])).astype(int)
    dim[:: rng.choice([-1, 1]), :: rng.choice([-1, 1])][4 : 4 + height, 4 : 4 + width] = 1
    return dim


def thumbnail(pixels: np.ndarray, masks: Masks, rng: np.random.Generator) -> np.ndarray:
    """Shrinks the film to between 48 and 160 pixels."""
    side = int(rng.integers(48, 161))
    return resize(pixels, (side, side))


def without_text(pixels: np.ndarray, lungs: np.ndarray) -> np.ndarray:
    """Blacks out all that lies beside or above `lungs` by over 5% of the film, where words are."""
    rows, _ = bounding_box(lungs)
    is_far = ndimage.distance_transform_edt(~lungs) > 0.05 * len(pixels)
    columns = np.flatnonzero(lungs.any(0)) if lungs.any() else np.arange(pixels.shape[1])
    middle = np.percentile(columns, [30, 70]).astype(int)
    is_far[rows.start :, middle[0] : middle[1]] = False
    is_far[rows.stop - len(pixels) // 10 :, columns[0] : columns[-1]] = False
    return np.where(is_far, 0, pixels)


SPOILS: dict[str, Spoil] = {
    "cut": cut,
    "cut, then padded": cut_and_padded,
    "tilted": tilted,
    "partly covered": covered,
    "with an effusion": with_effusion,
    "dim, with a white label": dim_and_labelled,
    "thumbnail": thumbnail,
}
