"""Grey levels."""

import numpy as np


def limits(image: np.ndarray, percent: float = 0) -> tuple[float, float]:
    """The levels that leave out `percent` of the pixels at each end, unless they would be equal."""
    low, high = np.percentile(image, [percent, 100 - percent]) if percent else (0, 0)
    return (image.min(), image.max()) if low == high else (low, high)


def stretch(image: np.ndarray, percent: float = 0) -> np.ndarray:
    """Float32 from 0 to 1, with `percent` of the pixels clipped at each end. Flat gives zeros."""
    low, high = limits(image, percent)
    scaled = np.subtract(image, low, dtype=np.float32)
    scaled /= float(high) - float(low) or 1
    return np.clip(scaled, 0, 1, out=scaled)


def equalise(image: np.ndarray) -> np.ndarray:
    """CLAHE of an `image` from 0 to 1, in 8x8 tiles whose slope is at most 2.56."""
    from skimage.exposure import equalize_adapthist  # Most models need not wait for it.

    return equalize_adapthist(image, clip_limit=0.01).astype(np.float32) if image.any() else image


def match(image: np.ndarray, model: np.ndarray) -> np.ndarray:
    """`image` with the gain and the offset that bring it nearest to `model`, by least squares."""
    centred, level = image - image.mean(), model.mean()
    gain = (centred * (model - level)).mean() / (np.square(centred).mean() or 1)
    return np.clip(gain * centred + level, 0, 1)
