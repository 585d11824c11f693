"""Runs PyTorch's side: transformers' DINOv2 with SDPA, under the same adapter and U-Net.

Its argument is the device. As on jcxr's side, films come from the host, and predictions go back.
"""

import functools
import os
import sys
from collections.abc import Callable, Collection

import torch
from torch import nn
from torch.nn import functional
from transformers import Dinov2Config, Dinov2Model

from benchmarks.parts.subjects import Subject, serve
from benchmarks.torch_setting import WORDS

WIDTH = 16
FEATURES = 384
TAPPED_BLOCKS = (3, 6, 9, 12)
LAST = torch.channels_last


def normed(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Module:
    """Returns a convolution, batch norm and a ReLU."""
    conv = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def double(before: int, after: int, stride: int = 1) -> nn.Module:
    """Returns two `normed` 3x3 convolutions."""
    return nn.Sequential(normed(before, after, stride=stride), normed(after, after))


class Head(nn.Module):
    """Maps films and the transformer's tokens to logits, as jcxr's adapter and U-Net do."""

    def __init__(self) -> None:
        super().__init__()
        widths = [WIDTH, 2 * WIDTH, 4 * WIDTH]
        self.levels = nn.ModuleList(map(double, [1, *widths], widths, [2] * 3))
        self.norm = nn.LayerNorm(FEATURES, 1e-6)
        self.tokens = normed(len(TAPPED_BLOCKS) * FEATURES, 16 * WIDTH, 1)
        self.nodes = nn.ModuleList(
            double(2 * WIDTH * stride + skip, WIDTH * stride)
            for stride, skip in zip((8, 4, 2, 1), (*widths[::-1], 0), strict=True)
        )
        self.logits = nn.Conv2d(WIDTH, 1, 1)

    def forward(self, films: torch.Tensor, tapped: list[torch.Tensor]) -> torch.Tensor:
        skips, x = [], 2 * films - 1
        for level in self.levels:
            x = level(x)
            skips.append(x)
        tokens = torch.cat([self.norm(each[:, 1:]) for each in tapped], -1)
        x = self.tokens(tokens.unflatten(1, (films.shape[2] // 16, -1)).permute(0, 3, 1, 2))
        for node in self.nodes:
            x = functional.interpolate(x, scale_factor=2)
            x = node(torch.cat([x, skips.pop()], 1) if skips else x)
        return self.logits(x)


class Network(nn.Module):
    """Maps films (N, 1, S, S), of a side that 16 divides, to probabilities of one structure."""

    def __init__(self) -> None:
        super().__init__()
        config = Dinov2Config(hidden_size=FEATURES, num_attention_heads=6, image_size=518)
        config._attn_implementation = "sdpa"
        model = Dinov2Model(config)
        self.embeddings, self.blocks = model.embeddings, model.encoder.layer
        self.embeddings.mask_token = None
        self.head = Head()
        self.mean = nn.Buffer(torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.std = nn.Buffer(torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def forward(self, films: torch.Tensor) -> torch.Tensor:
        side = films.shape[2] // 16 * 14
        resized = functional.interpolate(films, (side, side), mode="bilinear", antialias=True)
        x, tapped = self.embeddings((resized - self.mean) / self.std), []
        for number, block in enumerate(self.blocks, 1):
            x = block(x)
            if number in TAPPED_BLOCKS:
                tapped.append(x)
        return self.head(films, tapped).float().sigmoid()


def build(device: str, setting: Collection[str]) -> tuple[Network, torch.autocast]:
    """Returns the network with random weights, and the context in which to call it."""
    network = Network().to(device, memory_format=LAST)
    if "compiled" in setting and device == "cuda":
        # The blocks then share one program. The whole would not compile within the time limit.
        for part in (network.embeddings, *network.blocks, network.head):
            part.compile(dynamic=False)
    elif "compiled" in setting:
        network.compile(dynamic=False)
    return network, torch.autocast(device, torch.bfloat16, "bfloat16" in setting, False)


def graphed(work: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    """Records `work` as one CUDA graph, and returns a function that replays it."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return replay


def repeating(once: Callable[[], object], network: Network) -> Subject:
    """Returns a function that repeats `once` and waits, and the number of parameters."""

    def repeat(count: int) -> None:
        for _ in range(count):
            once()
        if network.mean.is_cuda:
            torch.cuda.synchronize()

    return repeat, {"parameters": sum(x.numel() for x in network.parameters())}


def step(device: str, setting: Collection[str], _: str, batch_size: int, size: int) -> Subject:
    """Builds the training step, on one random batch."""
    network, autocast = build(device, setting)
    options = {"eps": 1e-6, "weight_decay": 0.05, "fused": True, "capturable": "graphed" in setting}
    adam = torch.optim.AdamW(network.parameters(), 3e-4, **options)
    shape, pinned = (batch_size, 1, size, size), device == "cuda"
    host_films = torch.rand(shape, pin_memory=pinned)
    host_masks = torch.randint(256, shape, dtype=torch.uint8, pin_memory=pinned)
    films, masks = host_films.to(device), host_masks.to(device)

    def work() -> torch.Tensor:
        adam.zero_grad()
        with autocast:
            p = network(films)
        targets = masks / 255
        dice = (2 * (p * targets).sum((2, 3)) + 1) / ((p + targets).sum((2, 3)) + 1)
        loss = (1 - dice).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 6, foreach=True)
        adam.step()
        return loss.detach()

    run = graphed(work) if "graphed" in setting else work

    def once() -> None:
        films.copy_(host_films, non_blocking=True)
        masks.copy_(host_masks, non_blocking=True)
        run()

    return repeating(once, network)


def prediction(
    device: str, setting: Collection[str], _: str, batch_size: int, size: int
) -> Subject:
    """Builds one pass of a batch."""
    network, autocast = build(device, setting)
    network.eval()
    host_films = torch.rand(batch_size, 1, size, size)
    films = host_films.to(device)

    def work() -> torch.Tensor:
        with torch.no_grad(), autocast:
            return network(films)

    run = graphed(work) if "graphed" in setting else work

    def once() -> torch.Tensor:
        films.copy_(host_films)
        return run().cpu()

    return repeating(once, network)


def main(device: str) -> None:
    """Answers the benchmark's requests until standard input ends."""
    if device == "cuda":
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "3"  # Many compile at once.
        torch.backends.cudnn.benchmark = True
        torch.set_float32_matmul_precision("high")
    builders = {"step": step, "prediction": prediction}
    serve({kind: functools.partial(each, device, WORDS) for kind, each in builders.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
