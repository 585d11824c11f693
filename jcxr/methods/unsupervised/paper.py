"""Finds lungs by oriented Gaussian derivatives and fuzzy c-means, as the paper does.

The paper is "Lung segmentation on standard and mobile chest radiographs using oriented Gaussian
derivatives filter". After its preprocessing it has three stages, named here with its symbols:

1. `estimate_outline` thresholds the derivatives in seven directions, which gives L_outline.
2. `fill_outline` adds the dark pixels within that outline's convex hull, which gives L_mask.
3. `refine_by_clusters` keeps some of the eight fuzzy c-means clusters within that mask.

docs/unsupervised.md lists what the paper leaves open, and how each point is decided.
"""

import cmath
import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from jcxr.imaging import filters, histograms, outlines
from jcxr.imaging.contrast import stretch
from jcxr.imaging.morphology import (
    binary_closing,
    dilate,
    erode,
    fill_holes,
    remove_small_components,
)
from jcxr.methods.unsupervised import rules
from jcxr.methods.unsupervised.stages import (
    WHITE,
    Lungs,
    StageFailure,
    StageSheet,
    otsu_threshold,
    select_lungs,
)

SIDE = 512  # The side in pixels of the square film that it takes.
DEGREES = (0, 30, 60, 90, 120, 150, 180)  # The directions of the derivatives.
SIGMA = 3  # Their scale, in pixels.
GAIN = WHITE * SIGMA * math.sqrt(2 * math.pi)  # An edge from black to white responds with WHITE.
CLUSTERS = 8
EMPHASIS = 1.5  # The weight of the detail that high-frequency emphasis adds.
EMPHASIS_SIGMA = 2  # The scale of that detail, in pixels.
SMALL_RADIUS = 1  # The radius of the 3x3 structuring element.
LARGE_RADIUS = 4  # The radius of the 9x9 structuring element.


def segment(image: np.ndarray, sheet: StageSheet) -> Lungs:
    """Finds the right and left lungs in a film (SIDE, SIDE) with grey levels from 0 to 1.

    Raises:
        GaveUp: if a stage is left with nothing that could be a lung.
    """
    outline = estimate_outline(image, sheet)
    estimate = fill_outline(image, outline, sheet)
    return refine_by_clusters(image, estimate, sheet)


def responses(image: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the film's Gaussian derivative in each direction of `DEGREES`.

        R_theta = GAIN * (-cos(theta) dG/dx + sin(theta) dG/dy) convolved with I

    At 0 degrees it is positive where the film brightens to the picture's left, and at 90 where
    it brightens downwards. Two filter passes serve all the directions.
    """
    dx, dy = filters.gradient(image * np.float32(GAIN), SIGMA)
    for degrees in DEGREES:
        direction = -cmath.rect(1, -math.radians(degrees))
        yield filters.steer(dx, dy, direction)


def estimate_outline(image: np.ndarray, sheet: StageSheet) -> np.ndarray:
    """Returns L_outline, the mask of the edges that may be a lung's.

        L_outline = union over theta of (R_theta > T_theta)

    T_theta is the last peak of that response's histogram, and a direction with no such peak adds
    nothing. The paper's `rules` clean each direction, and then the union.
    """
    outline = np.zeros(image.shape, bool)
    for degrees, response in zip(DEGREES, responses(image), strict=True):
        threshold = histograms.last_peak(response)
        if threshold is None:
            continue
        edges = response > threshold
        sheet[f"response at {degrees} degrees"] = edges
        outline |= rules.remove_components(edges, rules.is_noise)
    outline = rules.remove_components(outline, rules.is_stray)
    sheet["outline"] = outline
    if not outline.any():
        raise StageFailure("outline", "the rules left no edge that could be a lung's")
    return outline


def fill_outline(image: np.ndarray, outline: np.ndarray, sheet: StageSheet) -> np.ndarray:
    """Returns L_mask, the estimated mask of both lungs.

        I_th = blurred I_HFEF < its Otsu's threshold
        L_CH = convex hull of L_outline
        L_mask = (I_th and L_CH) or L_outline

    The mask is then dilated, filled and eroded, and loses its small connected components.
    """
    smooth = ndimage.gaussian_filter(_emphasise_detail(image), 10, radius=16)
    sheet["emphasised, smoothed"] = smooth
    dark = smooth < otsu_threshold(smooth)
    sheet["Otsu's dark part"] = dark
    within_hull = outlines.convex_hull(outline)
    sheet["convex hull"] = within_hull

    estimate = (dark & within_hull) | outline
    estimate = erode(fill_holes(dilate(estimate, SMALL_RADIUS)), SMALL_RADIUS)
    estimate = remove_small_components(estimate)
    sheet["estimated lungs"] = estimate
    return estimate


def _emphasise_detail(image: np.ndarray) -> np.ndarray:
    """Returns I_HFEF, the film after high-frequency emphasis and histogram equalisation.

    I_HFEF = equalise(I + EMPHASIS * (I - blurred I))
    """
    sharp = image + EMPHASIS * (image - ndimage.gaussian_filter(image, EMPHASIS_SIGMA))
    levels = (stretch(sharp) * 255).astype(np.uint8)
    cumulative = np.bincount(levels.ravel()).cumsum(dtype=np.float32) / levels.size
    return cumulative[levels]


def refine_by_clusters(image: np.ndarray, estimate: np.ndarray, sheet: StageSheet) -> Lungs:
    """Refines L_mask by fuzzy c-means of the grey levels within it, and parts the two lungs.

    The paper numbers its clusters from 1 for the darkest, which is what lies outside the estimate.
    Clusters 2 to 5 are the core of the lungs. Cluster 6, once eroded, and clusters 7 and 8 are
    added to that, except in the middle fifth of the columns.
    """
    levels = (image * np.float32(WHITE) + 0.5).astype(np.intp) * estimate
    if not levels.any():
        raise StageFailure("fuzzy c-means", "the estimated lungs are black")
    clusters = histograms.fuzzy_clusters(levels, CLUSTERS)  # These are numbered from 0.
    sheet["eight clusters"] = clusters

    core = fill_holes(binary_closing(estimate & (clusters <= 4), LARGE_RADIUS))
    sheet["clusters 2 to 5"] = core
    outer = erode(clusters == 5, SMALL_RADIUS) | (clusters > 5)
    side = len(image)
    outer[:, side * 2 // 5 : side * 3 // 5] = False
    sheet["clusters 6 to 8"] = outer

    both_lungs = binary_closing(core | outer, LARGE_RADIUS)
    return select_lungs(both_lungs, image, closing_radius=LARGE_RADIUS, stage="fuzzy c-means")
