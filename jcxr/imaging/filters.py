"""Gaussian derivatives in any direction. A direction is the complex number x + iy, y downwards."""

import numpy as np
from scipy import ndimage


def gradient(image: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """The slopes across and down, from which `steer` gives all others."""
    across, down = (ndimage.gaussian_filter(image, sigma, order) for order in ((0, 1), (1, 0)))
    return across, down


def steer(across: np.ndarray, down: np.ndarray, direction: complex | np.ndarray) -> np.ndarray:
    """The slope along a unit `direction` (Freeman and Adelson, 1991)."""
    return direction.real * across + direction.imag * down
