"""Implements the paper plainly, stage by stage, with the same choices as `unsupervised:paper`.

It has a kernel for each angle, clusters every pixel, and calls the libraries' general functions.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage
from skimage import exposure, filters, measure, morphology

from jcxr.imaging.contrast import stretch
from jcxr.imaging.geometry import coverage, resize
from jcxr.methods.unsupervised import paper, rules, stages


def segment(pixels: np.ndarray) -> np.ndarray:
    """Returns a boolean mask of both lungs, of the film's size."""
    image = stretch(resize(pixels, (paper.SIDE, paper.SIDE)), 1)
    image = 1 - image if stages.is_negative(image) else image
    body = largest(ndimage.binary_dilation(image > filters.threshold_otsu(image), square(16)))
    (box,) = ndimage.find_objects(body.astype(int))
    part, lungs = resize(image[box], image.shape), np.zeros(image.shape, bool)
    lungs[box] = coverage(refine(part, fill(part, outline(part))), image[box].shape) > 127
    return coverage(lungs, pixels.shape) > 127


def response(image: np.ndarray, degrees: float) -> np.ndarray:
    """Filters an image with the derivative of a Gaussian along one direction."""
    y, x = np.mgrid[-4 * paper.SIGMA : 4 * paper.SIGMA + 1, -4 * paper.SIGMA : 4 * paper.SIGMA + 1]
    along = -x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    bell = np.exp(-(x**2 + y**2) / (2 * paper.SIGMA**2))
    return ndimage.correlate(image * paper.GAIN, along / paper.SIGMA**2 * bell / bell.sum())


def threshold(values: np.ndarray) -> float:
    """Returns the histogram's last peak of 3 to 8 times the mean count past its mode, or inf."""
    values = np.rint(values)
    counts, edges = np.histogram(values, np.arange(values.min(), values.max() + 2))
    chosen = [
        edges[i]
        for i in range(counts.argmax() + 1, len(counts) - 1)
        if counts[i - 1] < counts[i] > counts[i + 1] and 3 <= counts[i] / counts.mean() <= 8
    ]
    return max(chosen, default=np.inf)


def outline(image: np.ndarray) -> np.ndarray:
    """Returns the edges of the lungs, from the responses at all angles."""
    responses = [response(image, degrees) for degrees in paper.DEGREES]
    edges = [clean(each > threshold(each), rules.is_noise) for each in responses]
    return clean(np.any(edges, axis=0), rules.is_stray)


def clean(mask: np.ndarray, rule: Callable[[rules.Components], np.ndarray]) -> np.ndarray:
    """Removes the connected components that `rule` rejects, as they are or mirrored."""
    labels = measure.label(mask)
    table = measure.regionprops_table(labels, properties=("label", "bbox", "area"))
    top, left, bottom, right = (table[f"bbox-{n}"] / len(mask) for n in range(4))
    components = rules.Components(top, bottom, left, right, table["area"] / mask.size)
    return np.isin(labels, table["label"][~(rule(components) | rule(components.mirrored()))])


def fill(image: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Returns rough lungs: the dark pixels within the convex hull of `edges`."""
    sharp = image + paper.EMPHASIS * (image - ndimage.gaussian_filter(image, paper.EMPHASIS_SIGMA))
    smooth = ndimage.gaussian_filter(exposure.equalize_hist(sharp), 10, radius=16)
    rough = (smooth < filters.threshold_otsu(smooth)) & morphology.convex_hull_image(edges) | edges
    rough = ndimage.binary_fill_holes(ndimage.binary_dilation(rough, square(paper.SMALL_RADIUS)))
    labels, _ = ndimage.label(ndimage.binary_erosion(rough, square(paper.SMALL_RADIUS)))
    areas = np.bincount(labels.ravel())[1:]
    return np.isin(labels, 1 + np.flatnonzero(areas >= 0.1 * areas.max()))


def fuzzy_c_means(levels: np.ndarray, clusters: int) -> tuple[np.ndarray, np.ndarray]:
    """Clusters grey levels (H, W), and returns the centres and memberships (clusters, H, W)."""
    values = levels.ravel().astype(float)
    centres = np.linspace(values.min(), values.max(), clusters)
    for _ in range(300):
        closeness = 1 / ((values - centres[:, None]) ** 2 + 1e-9)
        weights = (closeness / closeness.sum(0)) ** 2
        centres, before = weights @ values / weights.sum(1), centres
        if np.abs(centres - before).max() < 0.05:
            break
    closeness = 1 / ((values - centres[:, None]) ** 2 + 1e-9)
    return centres, (closeness / closeness.sum(0)).reshape(clusters, *levels.shape)


def refine(image: np.ndarray, rough: np.ndarray) -> np.ndarray:
    """Returns the two lungs, from the clusters of grey levels within the `rough` mask."""
    levels, wide = np.rint(image * stages.WHITE) * rough, square(paper.LARGE_RADIUS)
    clusters = fuzzy_c_means(levels, paper.CLUSTERS)[1].argmax(0)
    core = ndimage.binary_fill_holes(ndimage.binary_closing(rough & (clusters <= 4), wide))
    outer = ndimage.binary_erosion(clusters == 5, square(paper.SMALL_RADIUS)) | (clusters > 5)
    outer[:, len(outer) * 2 // 5 : len(outer) * 3 // 5] = False
    both, columns = ndimage.binary_closing(core | outer, wide), np.arange(len(image))
    middle = stages.midline(image)
    sides = both & (columns < middle), both & (columns > middle)
    weights = stages.midline_weights(middle, len(image))
    right, left = (ndimage.binary_closing(largest(side, weights), wide) for side in sides)
    return ndimage.binary_fill_holes(right) | ndimage.binary_fill_holes(left)


def largest(mask: np.ndarray, weights: np.ndarray | int = 1) -> np.ndarray:
    """Returns the connected component with the greatest sum of `weights`."""
    labels, _ = ndimage.label(mask)
    return labels == np.bincount(labels[mask], (weights * mask)[mask]).argmax()


def square(reach: int) -> np.ndarray:
    """Returns a square structuring element that reaches so many pixels from its centre."""
    return np.ones((2 * reach + 1,) * 2, bool)
