"""Holds the encoders, which map films (N, H, W, 1) to a feature pyramid for any decoder."""

from functools import partial

from jcxr.models.encoders.densenet import DenseNet
from jcxr.models.encoders.dinov2 import DINOV2, Dinov2
from jcxr.models.encoders.plain import Plain
from jcxr.models.encoders.resnet import ResNet

ENCODERS = {
    "plain": Plain,
    "residual": partial(Plain, residual=True),
    "resnet18": partial(ResNet, blocks=(2, 2, 2, 2), bottleneck=False),
    "resnet50": partial(ResNet, blocks=(3, 4, 6, 3), bottleneck=True),
    "densenet121": partial(DenseNet, blocks=(6, 12, 24, 16)),
    DINOV2: Dinov2,
}
