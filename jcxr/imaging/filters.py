"""Computes first derivatives of a Gaussian in any direction."""

import numpy as np
from scipy import ndimage


def gradient(image: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray]:
    """Returns the Gaussian derivatives of `image` (H, W) along x and y, at `sigma` pixels."""
    dx = ndimage.gaussian_filter(image, sigma, order=(0, 1))
    dy = ndimage.gaussian_filter(image, sigma, order=(1, 0))
    return dx, dy


def steer(dx: np.ndarray, dy: np.ndarray, direction: complex | np.ndarray) -> np.ndarray:
    """Returns the derivative along a direction (Freeman and Adelson, 1991).

        d_theta = cos(theta) dx + sin(theta) dy

    Args:
        dx: the derivative along x, from `gradient`.
        dy: the derivative along y, which points down.
        direction: cos(theta) + i sin(theta), or an array of them that broadcasts with `dx`.
    """
    return direction.real * dx + direction.imag * dy
