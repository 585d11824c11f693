"""Runs PyTorch's side: the same network, loss and optimiser, channels last."""

import argparse

import torch
from torch import nn
from torch.nn import functional

from benchmarks.step.worker import Workload, options, product_side, resident_bytes, serve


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


def product(args: argparse.Namespace) -> Workload:
    """Builds a large matrix product."""
    side = product_side(args)
    x = torch.randn(side, side, dtype=torch.bfloat16 if args.gpu else torch.float32)
    return lambda: x @ x, {"flops": 2 * side**3}


def training(args: argparse.Namespace) -> Workload:
    """Builds the training step, which copies one random batch from the host as jcxr's does."""
    network = XRayNet(args.width, 4).to(memory_format=torch.channels_last)
    adam = torch.optim.Adam(network.parameters(), 3e-4, eps=1e-6, fused=True)
    weights = torch.rand(4)
    shape = args.batch, args.size, args.size
    films = torch.rand(shape, device="cpu", pin_memory=args.gpu)
    classes = torch.randint(4, shape, dtype=torch.uint8, device="cpu", pin_memory=args.gpu)

    def loss(films: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        images = films[:, None].expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)
        with torch.autocast("cuda", torch.bfloat16, enabled=args.gpu):
            return functional.cross_entropy(network(images), classes.long(), weights)

    forward = torch.compile(loss, mode=args.compile) if args.compile else loss

    def step() -> None:
        batch = [x.to(weights.device, non_blocking=True) for x in (films, classes)]
        adam.zero_grad()
        forward(*batch).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 6, foreach=True)
        adam.step()

    return step, {"parameters": sum(x.numel() for x in network.parameters())}


def main() -> None:
    """Answers the benchmark's requests until standard input ends."""
    args = options()
    if args.gpu:
        torch.set_default_device("cuda")
        torch.backends.cudnn.benchmark = True
    step, facts = (product if args.product else training)(args)
    torch.set_default_device(None)

    def take_steps(count: int) -> None:
        for _ in range(count):
            step()
        if args.gpu:
            torch.cuda.synchronize()

    peak = torch.cuda.max_memory_allocated if args.gpu else resident_bytes
    serve(take_steps, peak, version=f"torch {torch.__version__}", **facts)


if __name__ == "__main__":
    main()
