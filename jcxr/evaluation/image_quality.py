"""How near one picture is to another. Grey levels run from 0 to 1."""

import numpy as np

LEAST_SIDE = 7


def psnr_ssim(picture: np.ndarray, target: np.ndarray) -> dict[str, float]:
    """PSNR in decibels, at most 100, and SSIM over windows of 7x7."""
    from skimage.metrics import structural_similarity  # Masks need not wait for it.

    error = np.square(picture - target).mean(dtype=float)
    return {
        "psnr": float(-10 * np.log10(max(error, 1e-10))),
        "ssim": float(structural_similarity(picture, target, data_range=1)),
    }
