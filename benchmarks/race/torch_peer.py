"""Runs the PyTorch peers of the race: MONAI's U-Net, and smp's on an ImageNet ResNet-18.

    python -m benchmarks.race.torch_peer monai COURSE.json OUT --steps 1600 --seed 0

It trains unless OUT holds weights, then writes masks for the films to be scored. Films stay in
memory and a batch is augmented in one call, which is faster than either library's own loader.
"""

import argparse
import json
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from benchmarks.torch_setting import autocast, compiled

SIZE, BATCH = 256, 4
RATES = {"monai": 0.004, "smp": 0.001}  # The best on the validation films.
DEGREES, SHIFT, ZOOM = 10, 0.08, 0.15


def make_network(name: str, outputs: int) -> torch.nn.Module:
    """Returns the U-Net of the peer "monai" or "smp"."""
    if name == "monai":
        from monai.networks.nets import UNet

        return UNet(2, 1, outputs, (16, 32, 64, 128, 256), (2,) * 4, num_res_units=2, norm="batch")
    import segmentation_models_pytorch as smp

    return smp.Unet("tu-resnet18.a1_in1k", encoder_weights=True, in_channels=1, classes=outputs)


def read(path: str) -> np.ndarray:
    """Reads a film or a mask as float32 (SIZE, SIZE), from 0 to 1."""
    small = Image.open(path).convert("L").resize((SIZE, SIZE), Image.Resampling.BILINEAR)
    return np.asarray(small, np.float32) / 255


def read_films(films: list[dict[str, Any]], structures: list[str]) -> torch.Tensor:
    """Returns (N, 1 + structures, SIZE, SIZE): each film from 0 to 1, then its soft masks."""

    def planes(film: dict[str, Any]) -> np.ndarray:
        image = read(film["image"])
        masks = [read(film["masks"][name]) for name in structures]
        return np.stack([(image - image.min()) / np.ptp(image), *masks])

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return torch.from_numpy(np.stack(list(pool.map(planes, films))))


def random_affine(batch: torch.Tensor) -> torch.Tensor:
    """Rotates, zooms and shifts each film of a batch at random, with its masks."""
    angle, zoom, x, y = 2 * torch.rand(4, len(batch), device=batch.device) - 1
    angle, zoom = angle * math.radians(DEGREES), (zoom * ZOOM).exp()
    cos, sin = zoom * angle.cos(), zoom * angle.sin()
    matrices = torch.stack([cos, -sin, 2 * SHIFT * x, sin, cos, 2 * SHIFT * y], 1).view(-1, 2, 3)
    grid = functional.affine_grid(matrices, batch.shape, align_corners=False)
    return functional.grid_sample(batch, grid, align_corners=False)


def logits(network: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor) -> torch.Tensor:
    """Runs the network on images from 0 to 1, which are centred first."""
    centred = (images - 0.5).mul(4).contiguous(memory_format=torch.channels_last)
    with autocast(images.device.type):
        return network(centred).float()


def dice_and_cross_entropy(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Returns the sum of the Dice loss and the binary cross-entropy of logits."""
    p = outputs.sigmoid()
    dice = (2 * (p * targets).sum((2, 3)) + 1e-5) / ((p + targets).sum((2, 3)) + 1e-5)
    return functional.binary_cross_entropy_with_logits(outputs, targets) + 1 - dice.mean()


def train(network: torch.nn.Module, films: torch.Tensor, steps: int, rate: float) -> None:
    """Trains with AdamW, on one cycle of the learning rate that peaks at `rate`."""
    adamw = torch.optim.AdamW(network.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(adamw, rate, total_steps=steps)
    epochs = [torch.randperm(len(films)) for _ in range(math.ceil(steps * BATCH / len(films)))]
    forward = compiled(network)
    for chosen in torch.cat(epochs).split(BATCH)[:steps]:
        batch = random_affine(films[chosen])
        adamw.zero_grad()
        dice_and_cross_entropy(logits(forward, batch[:, :1]), batch[:, 1:]).backward()
        adamw.step()
        schedule.step()


@torch.inference_mode()
def predict(
    network: torch.nn.Module,
    films: list[dict[str, Any]],
    structures: list[str],
    out: Path,
    device: str,
) -> None:
    """Writes each film's masks into `out/masks`, at the film's own size."""
    network.eval()
    batches = read_films(films, []).to(device).split(BATCH)
    outputs = (one for batch in batches for one in logits(network, batch).sigmoid())
    for film, output in zip(films, outputs, strict=True):
        shape = Image.open(film["image"]).size[::-1]
        masks = functional.interpolate(output[None], shape, mode="bilinear")[0] > 0.5
        for name, mask in zip(structures, masks.cpu().numpy(), strict=True):
            path = out / "masks" / name / f"{film['id']}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(mask).save(path, compress_level=1)


def main() -> None:
    """Trains or loads the network, and predicts the films to be scored."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=RATES)
    parser.add_argument("course", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--steps", type=int, default=1600)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rate", type=float, help="the highest learning rate of the cycle")
    args = parser.parse_args()
    course = json.loads(args.course.read_text())
    structures, weights = course["structures"], args.out / "weights.pt"
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.manual_seed(args.seed)
    network = make_network(args.peer, len(structures)).to(device, memory_format=torch.channels_last)
    if weights.exists():
        network.load_state_dict(torch.load(weights))
    else:
        films = read_films(course["train"], structures).to(device)
        train(network, films, args.steps, args.rate or RATES[args.peer])
        args.out.mkdir(parents=True, exist_ok=True)
        torch.save(network.state_dict(), weights)
    predict(network, course["scored"], structures, args.out, device)


if __name__ == "__main__":
    main()
