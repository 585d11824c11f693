"""Holds the decoders, which map any encoder's pyramid to the features that a head reads."""

from functools import partial

from jcxr.models.decoders.deeplab import DeepLab
from jcxr.models.decoders.fcn import FCN
from jcxr.models.decoders.linknet import LinkNet
from jcxr.models.decoders.nested import NestedUNet
from jcxr.models.decoders.unet import UNet

DECODERS = {
    "unet": UNet,
    "attention_unet": partial(UNet, gated=True),
    "unetpp": NestedUNet,
    "attention_unetpp": partial(NestedUNet, gated=True),
    "psp_attention_unetpp": partial(NestedUNet, gated=True, pooled=True),
    "linknet": LinkNet,
    "fcn": FCN,
    "deeplab": DeepLab,
}
