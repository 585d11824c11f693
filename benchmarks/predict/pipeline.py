"""Takes films to masks without jcxr.

    python pipeline.py {torch,bare} FILMS OUT

`torch` runs TorchXRayVision's PSPNet with random weights. `bare` runs no network, so it takes the
time of decoding and writing alone. Both use threads, and write masks as jcxr does.
"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

NAMES = ("left_lung", "right_lung", "heart")

# Maps pixels (H, W) to boolean masks (3, H, W) of `NAMES`.
Segment = Callable[[np.ndarray], np.ndarray]


def decode(path: Path) -> np.ndarray:
    """Returns the stored pixels of a DICOM or a PNG."""
    if path.suffix == ".dcm":
        import pydicom

        return pydicom.dcmread(path).pixel_array
    return np.asarray(Image.open(path))


def write(path: Path, mask: np.ndarray) -> None:
    """Writes a boolean mask as a PNG, with jcxr's settings."""
    options: dict[str, Any] = {
        "filter": imagecodecs.PNG.FILTER.NONE,
        "strategy": imagecodecs.PNG.STRATEGY.RLE,
    }
    path.write_bytes(imagecodecs.png_encode(mask.view(np.uint8) * np.uint8(255), 1, **options))


def torch_segmenter() -> Segment:
    """Returns TorchXRayVision's PSPNet, which takes one film at a time."""
    import torch
    from torch.nn.functional import interpolate
    from torchxrayvision.baseline_models.chestx_det.ptsemseg.pspnet import pspnet

    network = pspnet(14).eval().to(memory_format=torch.channels_last)
    busy = threading.Lock()

    @torch.inference_mode()
    def segment(pixels: np.ndarray) -> np.ndarray:
        film = torch.from_numpy(pixels.astype(np.float32))[None, None]
        small = interpolate(film, (512, 512), mode="bilinear", antialias=True)
        small = (small / small.max()).repeat(1, 3, 1, 1)
        with busy:
            logits = network(small.contiguous(memory_format=torch.channels_last))
        planes = interpolate(logits[:, [4, 5, 8]].contiguous(), pixels.shape, mode="bilinear")
        return (planes[0] > 0).numpy()

    return segment


def bare_segmenter() -> Segment:
    """Returns a function that draws three rectangles in place of a network's masks."""

    def segment(pixels: np.ndarray) -> np.ndarray:
        masks, (height, width) = np.zeros((3, *pixels.shape), bool), pixels.shape
        for index, mask in enumerate(masks):
            mask[height // 5 : -height // 5, index * width // 3 :][:, : width // 4] = True
        return masks

    return segment


def main(kind: str, films: str, out: str) -> None:
    """Writes four masks for each film in the folder `films`."""
    segment = {"torch": torch_segmenter, "bare": bare_segmenter}[kind]()
    for name in (*NAMES, "lungs"):
        Path(out, name).mkdir(parents=True)

    def process(path: Path) -> None:
        masks = dict(zip(NAMES, segment(decode(path)), strict=True))
        for name, mask in (masks | {"lungs": masks["left_lung"] | masks["right_lung"]}).items():
            write(Path(out, name, f"{path.stem}.png"), mask)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(process, sorted(Path(films).iterdir())))


if __name__ == "__main__":
    main(*sys.argv[1:])
