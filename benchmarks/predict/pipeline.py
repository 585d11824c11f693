"""Takes films to masks without jcxr.

    python -m benchmarks.predict.pipeline {torch,bare,MODEL.onnx} FILMS OUT
    python -m benchmarks.predict.pipeline MODEL.onnx    writes that model

`torch` runs TorchXRayVision's PSPNet, and the ONNX model is smp's U-Net on a ResNet-18. Both have
random weights. `bare` runs no network, so it takes the time of decoding and writing alone. All use
threads, and write as many masks as jcxr does.
"""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import Image

NAMES = ("left_lung", "right_lung", "left_clavicle", "right_clavicle", "heart", "lungs_with_heart")
ONNX_SIZE = 256

# Maps pixels (H, W) to boolean masks (H, W) of `NAMES`.
Segment = Callable[[np.ndarray], Sequence[np.ndarray]]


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
    path.write_bytes(imagecodecs.png_encode(np.negative(mask.view(np.uint8)), 1, **options))


def with_network(network: Callable[[np.ndarray], np.ndarray], size: int) -> Segment:
    """Wraps a `network`, from images (size, size) to logits of `NAMES`, in resizing both ways.

    Random weights draw noise, which is slow to encode. So each mask is kept to a box of about an
    organ's size, and only that box is enlarged.
    """

    def segment(pixels: np.ndarray) -> list[np.ndarray]:
        picture = Image.fromarray(pixels.astype(np.float32))
        small = np.asarray(picture.resize((size, size), Image.Resampling.BILINEAR, None, 3))
        masks = bare_segmenter(pixels)
        for mask, logits in zip(masks, network(small / small.max()), strict=True):
            box = organ_box(mask.shape)
            part = Image.fromarray(np.abs(logits[organ_box(logits.shape)]) + 1)
            height, width = mask[box].shape
            mask[box] = np.asarray(part.resize((width, height), Image.Resampling.BILINEAR)) > 0
        return masks

    return segment


def torch_segmenter() -> Segment:
    """Returns TorchXRayVision's PSPNet, which takes one film at a time."""
    import torch
    from torchxrayvision.baseline_models.chestx_det.ptsemseg.pspnet import pspnet

    from benchmarks.torch_setting import autocast, compiled

    network = compiled(pspnet(14).eval().to(memory_format=torch.channels_last))
    busy = threading.Lock()

    def logits(image: np.ndarray) -> np.ndarray:
        colours = torch.from_numpy(image)[None, None].repeat(1, 3, 1, 1)
        with busy, torch.inference_mode(), autocast():
            outputs = network(colours.contiguous(memory_format=torch.channels_last))
            return outputs[0, : len(NAMES)].float().numpy()

    return with_network(logits, 512)


def export_onnx(path: str) -> None:
    """Writes smp's U-Net on a ResNet-18 as an ONNX file."""
    import segmentation_models_pytorch as smp
    import torch

    network = smp.Unet("resnet18", encoder_weights=None, in_channels=1, classes=len(NAMES)).eval()
    torch.onnx.export(network, (torch.zeros(1, 1, ONNX_SIZE, ONNX_SIZE),), path, input_names=["x"])


def onnx_segmenter(path: str, films: int) -> Segment:
    """Returns a model under ONNX Runtime: on all cores for one film, else on one for each."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if films > 1 else 0
    session = onnxruntime.InferenceSession(path, options)
    return with_network(lambda x: session.run(None, {"x": x[None, None]})[0][0], ONNX_SIZE)


def organ_box(shape: tuple[int, ...]) -> tuple[slice, slice]:
    """Returns a box of an eighth of a picture."""
    height, width = shape
    return slice(height // 4, -height // 4), slice(width // 4, width // 2)


def bare_segmenter(pixels: np.ndarray) -> list[np.ndarray]:
    """Draws rectangles in place of a network's masks."""
    masks = [np.zeros(pixels.shape, bool) for _ in NAMES]
    for mask in masks:
        mask[organ_box(pixels.shape)] = True
    return masks


def main(kind: str, films: str, out: str) -> None:
    """Writes eight masks for each film in the folder `films`."""
    paths = sorted(Path(films).iterdir())
    segment: Segment = bare_segmenter
    if kind != "bare":
        segment = torch_segmenter() if kind == "torch" else onnx_segmenter(kind, len(paths))
    for name in (*NAMES, "lungs", "clavicles"):
        Path(out, name).mkdir(parents=True)

    def process(path: Path) -> None:
        masks = dict(zip(NAMES, segment(decode(path)), strict=True))
        for organ in ("lung", "clavicle"):
            masks[f"{organ}s"] = masks[f"left_{organ}"] | masks[f"right_{organ}"]
        for name, mask in masks.items():
            write(Path(out, name, f"{path.stem}.png"), mask)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(process, paths))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        export_onnx(sys.argv[1])
    else:
        main(*sys.argv[1:])
