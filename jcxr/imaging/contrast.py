"""Stretches, equalises and matches grey levels."""

import numpy as np

from jcxr.imaging.morphology import dilate

# How far a chest film's tissue may rise above the 90th percentile of its middle, as a multiple of
# the range from the 5th to that one.
_BRIGHTEST_TISSUE = 0.65
_LABEL_EDGE = 2  # The pixels around a label over which resizing smears it.


def grey_range(image: np.ndarray, percent: float = 0) -> tuple[float, float]:
    """Returns the low and high grey levels that leave out `percent` of the pixels at each end.

    If those two are equal, it returns the minimum and the maximum.
    """
    if percent:
        low, high = np.percentile(image, [percent, 100 - percent])
        if low != high:
            return low, high
    return image.min(), image.max()


def dim_labels(image: np.ndarray, percent: float) -> np.ndarray:
    """Replaces labels that are far brighter than the film, so that they do not set its range.

    A film (H, W) is left as it is unless they would outlast clipping `percent` of its pixels.
    Otherwise it is cut off at the brightest of its other pixels but for that percentage.
    """
    height, width = image.shape
    middle = image[height // 5 : height - height // 5 : 2, width // 5 : width - width // 5 : 2]
    low, high = np.percentile(middle, [5, 90])
    is_label = image > high + _BRIGHTEST_TISSUE * (high - low)
    if low == high or is_label.mean() <= percent / 100:
        return image
    rest = image[~dilate(is_label, _LABEL_EDGE)]
    return np.minimum(image, np.float32(grey_range(rest, percent)[1])) if rest.size else image


def stretch(image: np.ndarray, percent: float = 0) -> np.ndarray:
    """Scales an image to float32 from 0 to 1, with `percent` of its pixels clipped at each end.

    A flat image gives zeros.
    """
    low, high = grey_range(image, percent)
    scaled = np.subtract(image, low, dtype=np.float32)
    scaled /= (float(high) - float(low)) or 1
    return np.clip(scaled, 0, 1, out=scaled)


def clahe(image: np.ndarray) -> np.ndarray:
    """Applies CLAHE to an image (H, W) from 0 to 1, in 8x8 tiles whose slope is at most 2.56."""
    from skimage.exposure import equalize_adapthist  # Most models need not wait for it.

    if not image.any():
        return image
    return equalize_adapthist(image, clip_limit=0.01).astype(np.float32)


def match_greys(image: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Applies the gain and offset that bring `image` nearest to `reference`, by least squares.

    The two have the same shape. The result is clipped to the range from 0 to 1.
    """
    centred = image - image.mean()
    offset = reference.mean()
    covariance = (centred * (reference - offset)).mean()
    variance = np.square(centred).mean()
    gain = covariance / (variance or 1)
    return np.clip(gain * centred + offset, 0, 1)
