"""Measures how close an image is to its target, for bone suppression."""

import numpy as np

MIN_SIDE = 7  # The side of SSIM's window, in pixels. A smaller image cannot be scored.


def psnr_ssim(picture: np.ndarray, target: np.ndarray) -> dict[str, float]:
    """Returns the "psnr" and the "ssim" of two (H, W) images whose grey levels run from 0 to 1.

    PSNR is -10 log10(mean squared error) in decibels, and at most 100. SSIM is the structural
    similarity of Wang et al. (2004), over 7x7 windows.
    """
    from skimage.metrics import structural_similarity  # Slow to import, and unused for masks.

    squared_error = np.square(picture - target).mean(dtype=float)
    return {
        "psnr": float(-10 * np.log10(max(squared_error, 1e-10))),
        "ssim": float(structural_similarity(picture, target, data_range=1)),
    }
