"""Grey levels."""

import numpy as np


def stretch(image: np.ndarray, percent: float = 0) -> np.ndarray:
    """Float32 from 0 to 1, with `percent` of the pixels clipped at each end. Flat gives zeros."""
    low, high = np.percentile(image, [percent, 100 - percent]) if percent else (0, 0)
    if low == high:
        low, high = image.min(), image.max()
    scaled = np.subtract(image, low, dtype=np.float32)
    scaled /= float(high) - float(low) or 1
    return np.clip(scaled, 0, 1, out=scaled)
