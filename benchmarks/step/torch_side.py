"""Runs PyTorch's side: the same network, loss and optimiser, channels last."""

import functools
import sys
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

from benchmarks.parts.subjects import Subject, resident_bytes, serve
from benchmarks.torch_setting import autocast, compiled


def conv(before: int, after: int) -> nn.Module:
    """Returns a 3x3 convolution from `before` channels to `after`."""
    return nn.Conv2d(before, after, 3, padding=1)


def activation(width: int) -> nn.Module:
    """Returns batch norm followed by a ReLU."""
    return nn.Sequential(nn.BatchNorm2d(width), nn.ReLU(inplace=True))


class Encoder(nn.Module):
    """Maps features to those of one residual encoder block, and to its first layer's."""

    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        self.a, self.b = conv(before, width), conv(width, width)
        self.after_a, self.after_sum = activation(width), activation(width)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        first = self.a(x)
        edges = self.after_a(first)
        return self.after_sum(self.b(edges).add_(first)), edges


class Decoder(nn.Module):
    """Maps unpooled features and a skip connection to those of one residual decoder block."""

    def __init__(self, before: int, width: int) -> None:
        super().__init__()
        self.a, self.b, self.after_a = conv(before, before), conv(before, width), activation(before)
        self.inner = self.after_sum = nn.Identity()
        if before != width:
            self.inner = nn.Sequential(nn.Conv2d(before, width, 1), nn.BatchNorm2d(width))
            self.after_sum = activation(width)

    def forward(self, x: torch.Tensor, outer: torch.Tensor) -> torch.Tensor:
        first = self.a(x)
        return self.after_sum(self.b(self.after_a(first)).add_(self.inner(first)).add_(outer))


class XRayNet(nn.Module):
    """Maps images (N, 3, H, W) to rectified logits (N, outputs, H, W)."""

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        widths = [width << level for level in range(4)]
        self.encoders = nn.ModuleList(map(Encoder, [3, *widths], widths))
        self.decoders = nn.ModuleList(map(Decoder, widths, [width, *widths]))
        self.head = nn.Sequential(conv(width, outputs), activation(outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[tuple[torch.Tensor, torch.Tensor, torch.Size]] = []
        for encoder in self.encoders:
            y, edges = encoder(x)
            outer = x if skips else edges
            x, indices = functional.max_pool2d(y, 2, return_indices=True)
            skips.append((outer, indices, y.shape[2:]))
        for decoder in reversed(self.decoders):
            outer, indices, size = skips.pop()
            x = decoder(functional.max_unpool2d(x, indices, 2, output_size=size), outer)
        return self.head(x)


def repeating(once: Callable[[], object], device: str, parameters: int = 0) -> Subject:
    """Returns a function that repeats `once` and waits for the device, and the subject's facts."""

    def repeat(count: int) -> None:
        for _ in range(count):
            once()
        if device == "cuda":
            torch.cuda.synchronize()

    return repeat, {"parameters": parameters, "version": f"torch {torch.__version__}"}


def product(device: str, side: int) -> Subject:
    """Builds a large matrix product."""
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    x = torch.randn(side, side, dtype=dtype, device=device)
    return repeating(lambda: x @ x, device)


def step(device: str, width: int, batch_size: int, size: int) -> Subject:
    """Builds the training step, which copies one random batch from the host as jcxr's does."""
    network = XRayNet(width, 4).to(device, memory_format=torch.channels_last)
    adam = torch.optim.Adam(network.parameters(), 3e-4, eps=1e-6, fused=True)
    weights = torch.rand(4, device=device)
    shape, pinned = (batch_size, size, size), device == "cuda"
    films = torch.rand(shape, pin_memory=pinned)
    classes = torch.randint(4, shape, dtype=torch.uint8, pin_memory=pinned)

    @compiled
    def loss(films: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        images = films[:, None].expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        with autocast(device):
            return functional.cross_entropy(network(images), classes.long(), weights)

    def once() -> None:
        batch = [x.to(device, non_blocking=True) for x in (films, classes)]
        adam.zero_grad()
        loss(*batch).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 6, foreach=True)
        adam.step()

    return repeating(once, device, sum(x.numel() for x in network.parameters()))


def main(device: str) -> None:
    """Answers the benchmark's requests until standard input ends."""
    torch.backends.cudnn.benchmark = True
    builders = {
        "product": functools.partial(product, device),
        "step": functools.partial(step, device),
    }
    serve(builders, torch.cuda.max_memory_allocated if device == "cuda" else resident_bytes)


if __name__ == "__main__":
    main(*sys.argv[1:])
