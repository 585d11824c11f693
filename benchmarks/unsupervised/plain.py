"""The paper read plainly, stage by stage, with the same choices as `unsupervised:paper`.

It has a kernel for each angle, clusters every pixel, and calls the libraries' general functions.
"""

import numpy as np
from scipy import ndimage
from skimage import exposure, filters, measure, morphology

from jcxr.imaging.contrast import stretch
from jcxr.imaging.geometry import coverage, resize
from jcxr.methods.unsupervised import paper, rules, stages


def segment(pixels):
    image = stretch(resize(pixels, (paper.SIDE, paper.SIDE)), 1)
    image = 1 - image if stages.is_negative(image) else image
    body = largest(ndimage.binary_dilation(image > filters.threshold_otsu(image), square(16)))
    (box,) = ndimage.find_objects(body.astype(int))
    part, lungs = resize(image[box], image.shape), np.zeros(image.shape, bool)
    lungs[box] = coverage(refine(part, fill(part, outline(part))), image[box].shape) > 127
    return coverage(lungs, pixels.shape) > 127


def response(image, degrees):
    y, x = np.mgrid[-4 * paper.SIGMA : 4 * paper.SIGMA + 1, -4 * paper.SIGMA : 4 * paper.SIGMA + 1]
    along = -x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))
    bell = np.exp(-(x**2 + y**2) / (2 * paper.SIGMA**2))
    return ndimage.correlate(image * paper.GAIN, along / paper.SIGMA**2 * bell / bell.sum())


def threshold(values):
    values = np.rint(values)
    counts, edges = np.histogram(values, np.arange(values.min(), values.max() + 2))
    chosen = [
        edges[i]
        for i in range(counts.argmax() + 1, len(counts) - 1)
        if counts[i - 1] < counts[i] > counts[i + 1] and 3 <= counts[i] / counts.mean() <= 8
    ]
    return max(chosen, default=np.inf)


def outline(image):
    responses = [response(image, degrees) for degrees in paper.DEGREES]
    edges = [clean(each > threshold(each), rules.noise) for each in responses]
    return clean(np.any(edges, axis=0), rules.strays)


def clean(mask, rule):
    labels = measure.label(mask)
    facts = measure.regionprops_table(labels, properties=("label", "bbox", "area"))
    ends = (facts[f"bbox-{n}"] / len(mask) for n in (0, 2, 1, 3))
    pieces = rules.Pieces(*ends, facts["area"] / mask.size)
    return np.isin(labels, facts["label"][~(rule(pieces) | rule(pieces.mirrored()))])


def fill(image, edges):
    sharp = image + paper.EMPHASIS * (image - ndimage.gaussian_filter(image, paper.EMPHASIS_SIGMA))
    smooth = ndimage.gaussian_filter(exposure.equalize_hist(sharp), 10, radius=16)
    rough = (smooth < filters.threshold_otsu(smooth)) & morphology.convex_hull_image(edges) | edges
    rough = ndimage.binary_fill_holes(ndimage.binary_dilation(rough, square(paper.NARROW)))
    labels, _ = ndimage.label(ndimage.binary_erosion(rough, square(paper.NARROW)))
    areas = np.bincount(labels.ravel())[1:]
    return np.isin(labels, 1 + np.flatnonzero(areas >= 0.1 * areas.max()))


def fuzzy_c_means(levels, clusters):
    """The centres, and each pixel's memberships."""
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


def refine(image, rough):
    levels, wide = np.rint(image * stages.WHITE) * rough, square(paper.WIDE)
    clusters = fuzzy_c_means(levels, paper.CLUSTERS)[1].argmax(0)
    core = ndimage.binary_fill_holes(ndimage.binary_closing(rough & (clusters <= 4), wide))
    outer = ndimage.binary_erosion(clusters == 5, square(paper.NARROW)) | (clusters > 5)
    outer[:, len(outer) * 2 // 5 : len(outer) * 3 // 5] = False
    both, columns = ndimage.binary_closing(core | outer, wide), np.arange(len(image))
    middle = stages.midline(image)
    sides = both & (columns < middle), both & (columns > middle)
    weights = stages.nearness(middle, len(image))
    right, left = (ndimage.binary_closing(largest(side, weights), wide) for side in sides)
    return ndimage.binary_fill_holes(right) | ndimage.binary_fill_holes(left)


def largest(mask, weights=1):
    labels, _ = ndimage.label(mask)
    return labels == np.bincount(labels[mask], (weights * mask)[mask]).argmax()


def square(reach):
    return np.ones((2 * reach + 1,) * 2, bool)
