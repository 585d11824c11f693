"""The paper's method, on a film of 512 pixels. docs/unsupervised.md lists what it leaves open."""

import cmath
import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from jcxr.imaging import filters, histograms, outlines
from jcxr.imaging.contrast import stretch
from jcxr.imaging.morphology import closed, dilated, eroded, filled, remove_small_components
from jcxr.methods.unsupervised import rules
from jcxr.methods.unsupervised.stages import WHITE, GaveUp, Lungs, Sheet, otsu, two_lungs

SIDE = 512
DEGREES = (0, 30, 60, 90, 120, 150, 180)
SIGMA = 3
GAIN = WHITE * SIGMA * math.sqrt(2 * math.pi)  # An edge from black to white responds with WHITE.
CLUSTERS = 8
EMPHASIS, EMPHASIS_SIGMA = 1.5, 2
NARROW, WIDE = 1, 4  # The reach of the two squares of morphology.


def segment(image: np.ndarray, sheet: Sheet) -> Lungs:
    outline = find_outline(image, sheet)
    return refine(image, fill(image, outline, sheet), sheet)


def responses(image: np.ndarray) -> Iterator[np.ndarray]:
    """For each of `DEGREES`. At 0 the film brightens to the picture's left, and at 90 downwards."""
    across, down = filters.gradient(image * np.float32(GAIN), SIGMA)
    return (filters.steer(across, down, -cmath.rect(1, -math.radians(d))) for d in DEGREES)


def find_outline(image: np.ndarray, sheet: Sheet) -> np.ndarray:
    outline = np.zeros(image.shape, bool)
    for degrees, response in zip(DEGREES, responses(image), strict=True):
        if (threshold := histograms.last_peak(response)) is not None:
            sheet[f"response at {degrees} degrees"] = edges = response > threshold
            outline |= rules.without(edges, rules.noise)
    sheet["outline"] = outline = rules.without(outline, rules.strays)
    if not outline.any():
        raise GaveUp("outline", "the rules left no edge that could be a lung's")
    return outline


def fill(image: np.ndarray, outline: np.ndarray, sheet: Sheet) -> np.ndarray:
    sharp = image + EMPHASIS * (image - ndimage.gaussian_filter(image, EMPHASIS_SIGMA))
    levels = (stretch(sharp) * 255).astype(np.uint8)
    ranks = np.bincount(levels.ravel()).cumsum(dtype=np.float32) / levels.size
    sheet["emphasised, smoothed"] = smooth = ndimage.gaussian_filter(ranks[levels], 10, radius=16)
    sheet["Otsu's dark part"] = dark = smooth < otsu(smooth)
    sheet["convex hull"] = hull = outlines.hull(outline)
    rough = eroded(filled(dilated(dark & hull | outline, NARROW)), NARROW)
    sheet["estimated lungs"] = rough = remove_small_components(rough)
    return rough


def refine(image: np.ndarray, rough: np.ndarray, sheet: Sheet) -> Lungs:
    levels = (image * np.float32(WHITE) + 0.5).astype(np.intp) * rough
    if not levels.any():
        raise GaveUp("fuzzy c-means", "the estimated lungs are black")
    sheet["eight clusters"] = clusters = histograms.fuzzy_clusters(levels, CLUSTERS)
    # The paper counts from 1, and its first cluster is what lies outside the estimate.
    sheet["clusters 2 to 5"] = core = filled(closed(rough & (clusters <= 4), WIDE))
    outer = eroded(clusters == 5, NARROW) | (clusters > 5)
    outer[:, len(outer) * 2 // 5 : len(outer) * 3 // 5] = False
    sheet["clusters 6 to 8"] = outer
    return two_lungs(closed(core | outer, WIDE), image, WIDE, "fuzzy c-means")
