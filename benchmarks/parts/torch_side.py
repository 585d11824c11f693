"""Runs PyTorch's side: the libraries' own networks, channels last."""

from collections.abc import Callable

import segmentation_models_pytorch as smp
import torch
from torch import nn
from torchvision.models.segmentation.fcn import FCNHead

from benchmarks.parts.subjects import CONVOLUTIONS, Subject, serve
from benchmarks.torch_setting import autocast, compiled

LAST = torch.channels_last
GREY = {"encoder_weights": None, "in_channels": 1}


def repeating(once: Callable[[], object], module: nn.Module) -> Subject:
    """Returns a function that repeats `once`, and the number of parameters of `module`."""

    def repeat(count: int) -> None:
        for _ in range(count):
            once()

    return repeat, {"parameters": sum(x.numel() for x in module.parameters())}


def convolution(name: str, batch_size: int) -> Subject:
    """Builds one of `CONVOLUTIONS`, with its gradients."""
    side, channels, features, size, stride, dilation = CONVOLUTIONS[name]
    shape = size, stride, dilation * (size // 2), dilation, 1 if features else channels
    layer = nn.Conv2d(channels, features or channels, *shape, bias=False).to(memory_format=LAST)
    x = torch.rand(batch_size, channels, side, side).to(memory_format=LAST)
    x.requires_grad_(channels > 1)
    forward = compiled(layer)

    def once() -> None:
        with autocast():
            y = forward(x)
        torch.autograd.grad(y, [layer.weight, x][: 1 + x.requires_grad], y.detach())

    return repeating(once, layer)


class FCN(nn.Module):
    """Joins torchvision's FCN head to smp's encoder, as its own ResNet-18 cannot be dilated."""

    def __init__(self, encoder: str) -> None:
        super().__init__()
        self.encoder = smp.encoders.get_encoder(encoder, in_channels=1, output_stride=8)
        self.head = FCNHead(self.encoder.out_channels[-1], 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return nn.functional.interpolate(
            self.head(self.encoder(x)[-1]), x.shape[2:], mode="bilinear"
        )


def build(name: str, batch_size: int, size: int) -> tuple[nn.Module, torch.Tensor]:
    """Returns one of `NETWORKS` and random films. It has no dropout, which jcxr's networks lack."""
    encoder, decoder = name.split()
    if encoder == "plain":
        from monai.networks.nets import BasicUNet

        plain = {"act": "relu", "norm": "batch", "bias": False, "upsample": "nontrainable"}
        network = BasicUNet(2, 1, 1, (16, 32, 64, 128, 256, 16), **plain)
    elif decoder == "fcn":
        network = FCN(encoder)
    elif decoder == "deeplab":
        network = smp.DeepLabV3Plus(encoder, **GREY, decoder_atrous_rates=(6, 12, 18))
    else:
        network = smp.create_model(decoder, encoder, **GREY)
    for module in network.modules():
        if isinstance(module, nn.Dropout):
            module.p = 0
    films = torch.rand(batch_size, 1, size, size)
    return network.to(memory_format=LAST), films.to(memory_format=LAST)


def step(name: str, batch_size: int, size: int) -> Subject:
    """Builds the training step of one of `NETWORKS`, on one random batch."""
    network, films = build(name, batch_size, size)
    adam = torch.optim.AdamW(network.parameters(), 3e-4, eps=1e-6, weight_decay=0.05, fused=True)
    masks = torch.rand(batch_size, 1, size, size)
    forward = compiled(network)

    def once() -> None:
        adam.zero_grad()
        with autocast():
            p = forward(films).float().sigmoid()
        dice = (2 * (p * masks).sum((2, 3)) + 1) / ((p + masks).sum((2, 3)) + 1)
        (1 - dice).mean().backward()
        nn.utils.clip_grad_norm_(network.parameters(), 6, foreach=True)
        adam.step()

    return repeating(once, network)


def prediction(name: str, batch_size: int, size: int) -> Subject:
    """Builds one pass of a batch through one of `NETWORKS`."""
    network, films = build(name, batch_size, size)
    forward = compiled(network.eval())

    def once() -> torch.Tensor:
        with torch.inference_mode(), autocast():
            return forward(films).float().sigmoid()

    return repeating(once, network)


if __name__ == "__main__":
    serve({"convolution": convolution, "step": step, "prediction": prediction})
